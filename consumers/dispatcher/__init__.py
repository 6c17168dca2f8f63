"""Carries out grants. It holds the credentials for writes, and knows Greenroom only by its API.

Start with `dispatcher`, which takes one grant from its redemption to its receipt. `sources` finds the grants, `tools`
makes a write over HTTP, and `replies` decides what the answer says of it.
"""

from consumers.dispatcher.dispatcher import Dispatcher, Tool, WriteResult

__all__ = ["Dispatcher", "Tool", "WriteResult"]
