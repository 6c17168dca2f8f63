"""Carries out grants. It holds the credentials for writes, and knows Greenroom only by its API.

Start with `dispatcher`, which takes one grant from its redemption to its receipt. `tools` makes a write over HTTP.
For each rollout, a `pool` of threads takes grants from a `backlog`, which `sources` fills.
"""

from consumers.dispatcher.dispatcher import Dispatcher, Tool, WriteResult

__all__ = ["Dispatcher", "Tool", "WriteResult"]
