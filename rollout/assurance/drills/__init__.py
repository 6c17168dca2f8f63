"""Drills: tests of a contract's guardrails that can go red. They run in a scratch database and send nothing."""
