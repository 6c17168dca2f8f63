"""Whether a person sent the draft as it was, and what an edit changed. Start at `comparison.compare_text`."""
