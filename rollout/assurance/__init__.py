"""Drills, suites, bias tests and judges: running them, and what their results allow."""
