"""Drift reports: what changed between two versions, models, prompts or periods, and how sure that is."""
