"""Suites: known cases that go through the agent and are graded against their references.

Start at exam.py, which runs a suite of either kind. Each kind has three files: what a case is (scenario.py,
question.py), how one reply is graded (`…_grades.py`), and its metrics and gaps (`…_exam.py`).
`rollout.assurance` reads the files, starts the agent and stores the result.
"""
