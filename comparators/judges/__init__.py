"""Judges: yes-or-no checks on a reply, answered by code, by a team's own function or by a model.

Start at judge.py. samples.py and model_readings.py bring the answers into comparisons, and calibration.py holds a
judge to people's labels. What a calibration allows is decided in `rollout.assurance.certificates`.
"""
