"""How do records come and go? This package turns bytes into a `batches.Batch`, and delivers what a rollout sends.

Records come from `kafka` and `files`, and `mapping` makes them of a team's own events. Those that cannot be used
become `dead_letters`. Messages leave through the `outbox`, and the `dispatcher` carries out grants.
"""
