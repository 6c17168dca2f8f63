"""Bringing a rollout's found topics up to date."""

from rollout.rollout import Rollout


def update_topics(rollout: Rollout) -> None:
    """Sort the tasks that have come into the stored topics, and look for new ones among those that fit none."""
