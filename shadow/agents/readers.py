"""Going."""

from shadow.agents.process import environment

__all__ = ["environment"]
