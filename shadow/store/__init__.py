"""The store: SQLite or PostgreSQL, and the records kept in it.

`database` opens transactions, `sql` runs statements in them, and `records` writes and loads the six kinds of record.
"""
