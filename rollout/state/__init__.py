"""A rollout as it is stored: its contract and ladder, the transactions that change them, and the audit log.

Start at `state.State` for what is known, and `transaction.Transaction` for how it changes. Before any other work,
each transaction deals with `restores` and with the `halts` that wait for it.
"""
