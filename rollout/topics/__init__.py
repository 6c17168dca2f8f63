"""The topics of a stored rollout: those that its tasks were given, and those that were found in their requests.

`finding.update_topics` keeps the found ones up to date, and `store` joins either kind to a query.
"""
