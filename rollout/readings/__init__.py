"""Reworded replies that wait for a person to say whether they mean the same. Start at `queue`."""
