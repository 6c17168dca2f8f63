"""Talking to other servers: one way to set up a client, to choose a proxy and to try again."""
