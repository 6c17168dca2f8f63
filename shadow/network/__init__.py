"""Talking to other servers.

Every client starts from an `address.Address`: `client` makes blocking requests, and `endpoint` makes them on asyncio.
Neither follows a redirect, reads without a limit or quotes the address. `faults` says how a request can fail, and
`backoff` when to try again.
"""
