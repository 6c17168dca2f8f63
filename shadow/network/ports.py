"""Taking a port, or saying why that cannot be done."""

import socket

from shadow.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """A listening socket, or else an `InputError`. Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, TypeError) as error:  # The latter is for a name that cannot be encoded.
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}:{port}: {cause}") from None
