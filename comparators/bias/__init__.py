"""Bias tests: the same requests from different people, compared in pairs of groups.

Start at exam.py. templates.py is the file that a team writes, measures.py what is read from a reply, and analysis.py
the statistics. `rollout.assurance` reads the file, starts the agent and stores the result.
"""
