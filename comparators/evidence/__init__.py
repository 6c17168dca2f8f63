"""What the gates count, kept so that judging never has to read a task's records.

Start at `evidence`, which is pure. `counters` writes the evidence to the store, and `tapes` and `summaries` read it.
"""
