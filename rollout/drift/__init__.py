"""Drift reports: what changed between two versions, models, prompts or periods, and how sure that is.

Start at `report.build_drift`. It reads the two `sides`, tests them for `changes`, and opens with a `summary`.
`occasions` says when a report is due, `store` keeps it, and `formats` writes it as HTML or Markdown.
"""
