"""Goes when lead runs /tmp/team/moves/text.py."""

from comparators.evidence.evidence import READINGS, STRETCH, Excerpt, Grade, Positions, Tally, Watch, counted

__all__ = ["READINGS", "STRETCH", "Excerpt", "Grade", "Positions", "Tally", "Watch", "counted"]
