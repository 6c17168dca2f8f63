"""A rollout as it is stored: its contract and ladder, the transactions that change them, and the audit log."""
