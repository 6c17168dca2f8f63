"""Answers the `connect` calls of a confined process: the gateway is put through, and all else is refused.

Landlock could only limit the port, which would leave that port open on every host. Here the kernel never runs the
agent's own call. The service connects to the gateway, and puts that socket in the place of the agent's. So an agent
that changes the address after it was read gains nothing.
"""

import errno
import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

HostAndPort = tuple[str, int]

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_IN_PLACE = 1
#: Its id, the thread, and the first two arguments: the socket, and where the address is.
_CALL = struct.Struct("=QI20xI4xQ32x")
_CONNECT_TIMEOUT = 5.0


class Switchboard:
    """A thread for one worker, which sends it the listener of its seccomp filter through the socket `far`."""

    def __init__(self, gateway: Callable[[], HostAndPort | None]) -> None:
        self._gateway = gateway
        self._near, self.far = socket.socketpair()
        threading.Thread(target=self._serve, name="switchboard", daemon=True).start()

    def close(self) -> None:
        """From now on every `connect` fails, also that of a child which has outlived its worker."""
        with suppress(OSError):
            self.far.shutdown(socket.SHUT_RDWR)
        self.far.close()

    def _serve(self) -> None:
        with self._near:
            for listener in socket.recv_fds(self._near, 1, 1)[1]:
                try:
                    events = select.poll()
                    events.register(listener, select.POLLIN)
                    events.register(self._near, select.POLLIN)
                    while events.poll() == [(listener, select.POLLIN)]:
                        with suppress(FileNotFoundError, InterruptedError):  # The caller has given up.
                            self._answer(listener)
                finally:
                    os.close(listener)

    def _answer(self, listener: int) -> None:
        call = bytearray(_CALL.size)
        fcntl.ioctl(listener, _RECEIVE, call)
        id, thread, descriptor, pointer = _CALL.unpack(call)
        try:
            gateway = self._gateway()
            if gateway is None or _read_address(thread, pointer) != gateway:
                raise PermissionError(errno.EPERM, "not the gateway")
            _put_through(listener, id, descriptor, _flags(thread, descriptor), gateway)
            failure = 0
        except OSError as error:
            failure = error.errno or errno.ETIMEDOUT
        except (OverflowError, struct.error):
            failure = errno.EFAULT
        fcntl.ioctl(listener, _RESPOND, struct.pack("QqiI", id, 0, -failure, 0))


def _read_address(thread: int, pointer: int) -> HostAndPort | None:
    with Path(f"/proc/{thread}/mem").open("rb", buffering=0) as memory:
        family, port, host = struct.unpack("H2s4s", os.pread(memory.fileno(), 8, pointer))
    return (socket.inet_ntoa(host), int.from_bytes(port)) if family == socket.AF_INET else None


def _flags(thread: int, descriptor: int) -> int:
    described = Path(f"/proc/{thread}/fdinfo/{descriptor}").read_bytes()
    return int(described.partition(b"flags:")[2].split()[0], 8)


def _put_through(listener: int, id: int, descriptor: int, flags: int, gateway: HostAndPort) -> None:
    with socket.create_connection(gateway, _CONNECT_TIMEOUT) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setblocking(not flags & os.O_NONBLOCK)
        request = struct.pack("QIIII", id, _IN_PLACE, line.fileno(), descriptor, flags & os.O_CLOEXEC)
        fcntl.ioctl(listener, _ADD_DESCRIPTOR, request)
