"""The running parts, wired together: the Kafka tap, the agents, the schedule and the HTTP server.

Start at `server`, which is `greenroom serve`. A `supervisor` runs each rollout on a replica. What a contract or a
deployment may not need (Kafka, agents, single sign-on, exporters, the console) is imported only where it does.
"""
