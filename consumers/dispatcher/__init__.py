"""Carries out grants. It holds the credentials for writes, and knows Greenroom only by its API.

Start with `dispatcher`, which takes one grant from its redemption to its receipt. `sources` finds the grants, and
`tools` makes a write over HTTP.
"""

from consumers.dispatcher.dispatcher import Dispatcher, Tool, WriteResult

__all__ = ["Dispatcher", "Tool", "WriteResult"]
