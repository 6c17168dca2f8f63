"""A load generator that costs far less than any server it measures: prepared bytes over kept-alive sockets."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import uvloop

HOST = "127.0.0.1"

_LENGTH = re.compile(rb"content-length: (\d+)")

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(slots=True)
class Load:
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)
    #: The status and the body of each.
    answers: list[tuple[int, bytes]] = field(default_factory=list)
    #: When each came, by `time.monotonic`, which is the same in every process.
    answered_at: list[float] = field(default_factory=list)

    async def exchange(self, stream: Stream, request: bytes, since: float) -> None:
        reader, writer = stream
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(_LENGTH.findall(head)[0]))
        self.answered_at.append(now := time.monotonic())
        self.latencies.append(now - since)
        self.answers.append((int(head[9:12]), body))


def post(path: str, token: str, body: bytes) -> bytes:
    """A request, as it goes over the wire."""
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    return b"%s\r\n\r\n%s" % (head.encode(), body)


def post_all(port: int, path: str, token: str, bodies: Sequence[bytes], connections: int, seconds: float) -> Load:
    return send_all(port, [post(path, token, body) for body in bodies], connections, seconds)


def send_all(port: int, requests: Iterable[bytes], connections: int, seconds: float) -> Load:
    """Each connection sends its next request once the last is answered, until the requests or the seconds run out."""
    return uvloop.run(_in_turn(port, iter(requests), connections, seconds))


def send_on_time(port: int, timetable: Sequence[tuple[float, bytes]]) -> Load:
    """Send each request so many seconds from now, answered or not, so that a server cannot stall its own measuring."""
    return asyncio.run(_on_time(port, timetable))


async def _in_turn(port: int, requests: Iterator[bytes], connections: int, seconds: float) -> Load:
    streams = [await asyncio.open_connection(HOST, port) for _ in range(connections)]
    load, began = Load(), time.monotonic()

    async def converse(stream: Stream) -> None:
        while time.monotonic() < began + seconds and (request := next(requests, None)):
            await load.exchange(stream, request, time.monotonic())
        stream[1].close()

    async with asyncio.timeout(seconds + 60):
        await asyncio.gather(*map(converse, streams))
    load.seconds = time.monotonic() - began
    return load


async def _on_time(port: int, timetable: Sequence[tuple[float, bytes]]) -> Load:
    idle = [await asyncio.open_connection(HOST, port)]
    load, began = Load(), time.monotonic()

    async def send(request: bytes) -> None:
        # The timer's own lateness, up to a millisecond, would pad the fast times and the slow alike.
        since = time.monotonic()
        stream = idle.pop() if idle else await asyncio.open_connection(HOST, port)
        await load.exchange(stream, request, since)
        idle.append(stream)

    async with asyncio.timeout(timetable[-1][0] + 60), asyncio.TaskGroup() as sending:
        for at, request in timetable:
            await asyncio.sleep(began + at - time.monotonic())
            sending.create_task(send(request))
    for _, writer in idle:
        writer.close()
    load.seconds = time.monotonic() - began
    return load
