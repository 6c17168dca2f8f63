"""Going."""

from contextlib import AsyncExitStack as new_client

__all__ = ["new_client"]
