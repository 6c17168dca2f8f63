"""Running drills, suites and bias tests through the real agent. Start at run.py.

exams.py reads a test from its files, and renewal.py has `serve` run again what has gone stale.
"""
