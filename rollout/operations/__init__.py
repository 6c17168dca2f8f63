"""What people ask of Greenroom, each as one function from a typed request to a typed answer.

A route of the API and a command with `--db` call the same function, and a command with `--url` calls its route. Start
at `operation`. Each other module has the operations of one subject, so that a command imports only its own.
"""
