"""Carries out grants. It holds the credentials for writes, and knows Greenroom only by its API."""

from consumers.dispatcher.dispatcher import Dispatcher, Tool, WriteResult

__all__ = ["Dispatcher", "Tool", "WriteResult"]
