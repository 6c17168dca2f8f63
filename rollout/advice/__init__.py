"""Advice: what can be automated today, what to fix first, and what that is worth. It moves nothing on the ladder.

Start at `report.build_advice`. It reads the `traffic` and the `bars` that the gates set, tries many `candidates`, and
keeps those that have `proofs`. `automation`, `faults`, `worth` and `curves` each make one part of the `model`.
"""
