"""How much may the agent do? The contract, the ladder, and the service that runs them.

Start at `pipeline.ingest`. Every command, route and page reaches a rollout through the class in `rollout.py`.
"""

from _greenroom import PACKAGES, import_own

import_own(*PACKAGES)
