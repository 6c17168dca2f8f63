"""The gateway's own listener, for agents that reach their tools and models over the network.

It is apart from the API, so that an agent can be allowed this one port and nothing else.
"""

import asyncio
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shadow.errors import InputError
from shadow.gateway.session import Session
from shadow.network.ports import listen

if TYPE_CHECKING:
    import uvicorn


@dataclass(frozen=True, slots=True)
class GatewayAddress:
    """Where the gateway listens."""

    host: str = "127.0.0.1"
    #: 0 takes a free one.
    port: int = 0
    #: How agents reach this very process, if not by its host and port.
    url: str | None = None


class GatewayServer:
    """The listener that a process's agents share. It listens from the first `start` until `close`."""

    def __init__(self, address: GatewayAddress | None = None) -> None:
        self._address = address or GatewayAddress()
        self._sessions: dict[str, Session] = {}
        self._listener: socket.socket | None = None
        self._serving: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()

    @property
    def port(self) -> int:
        return int(self._listener.getsockname()[1]) if self._listener else self._address.port

    @property
    def url(self) -> str:
        host = self._address.host
        return (self._address.url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}").rstrip("/")

    async def start(self) -> None:
        if self._listener:
            return
        try:
            self._listener = listen(self._address.host, self._address.port)
        except InputError as error:
            raise InputError(f"the gateway {error}") from None
        # Connections inherit it. Without it a reply's body waits 40 ms for its head to be acknowledged.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._serving = asyncio.create_task(self._serve(self._new_server(), self._listener))

    async def close(self) -> None:
        self._stop.set()
        if self._serving:
            await self._serving

    @contextmanager
    def admitting(self, session: Session) -> Iterator[str]:
        """A token that is good for this one task, and only until its call has ended."""
        token = f"grg_{secrets.token_urlsafe(24)}"
        self._sessions[token] = session
        try:
            yield token
        finally:
            del self._sessions[token]

    def _new_server(self) -> "uvicorn.Server":
        """Loading it blocks for a moment, which must not come out of the first task's time."""
        import uvicorn

        from shadow.gateway.routes import create_app

        config = uvicorn.Config(
            create_app(self._sessions.get),
            log_config=None,
            log_level="warning",
            access_log=False,
            timeout_keep_alive=75,  # Longer than clients keep theirs, or a call could meet a closing connection.
            timeout_graceful_shutdown=2,
        )
        config.load()
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext  # type: ignore[assignment, method-assign]  # They are the service's.
        return server

    async def _serve(self, server: "uvicorn.Server", listener: socket.socket) -> None:
        serving = asyncio.create_task(server.serve([listener]))
        await self._stop.wait()
        server.should_exit = True
        await serving
