"""What the gates count, kept so that judging never reads a task. `counters` writes it, and `tapes` reads it."""
