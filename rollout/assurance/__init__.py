"""Drills, suites, bias tests and judges: running them, storing their results, and what those allow.

- runs/run.py runs a drill, a suite or a bias test, and results.py stores it.
- requirements.py says whether a stored result still meets what a stage `requires`.
- certificates.py is where a judge is certified.
- standings.py gathers all that for the console and the API.
- cases.py makes a suite's case of a task that went wrong.

How a reply is graded is in `comparators.suites`, `comparators.bias` and `comparators.judges`. Drills are in drills/.
"""
