"""Drills: tests of a contract's guardrails that can go red. They run in a scratch database and send nothing.

Start at drill.py. scenes.py makes a call that breaks one guardrail, and trials.py sees what admission makes of it.
"""
