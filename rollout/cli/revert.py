"""MOVING"""

from rollout.cli.orders import revert as revert
