"""Running drills, suites and bias tests through the real agent. Start at run.py."""
