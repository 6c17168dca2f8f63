"""A batch of records, from its arrival to the counters. Start at `ingest.ingest`, which tells the whole story."""
