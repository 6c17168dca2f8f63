"""The only way from an agent to its tools: reads are forwarded, and everything else is only recorded."""

from shadow.gateway.errors import ToolFailure
from shadow.gateway.reads import Reads
from shadow.gateway.session import Session
from shadow.gateway.tools import Gateway, ToolDescription

__all__ = ["Gateway", "Reads", "Session", "ToolDescription", "ToolFailure"]
