"""The tests: `sequential` for gates, which are looked at all the time, and `significance` for a single look."""
