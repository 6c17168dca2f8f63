"""Keeping a Python agent's process from touching anything but its gateway.

`sandbox` is what the service sets up, and `lockdown` what the worker then does to itself. `landlock` limits its
files, `seccomp` its system calls, and `switchboard` its connections.
"""
