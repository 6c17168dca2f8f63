"""The only module that reaches into kafka-python's private parts. Each patch says what the library lacks.

A new release may change these parts, so `pyproject.toml` allows only the releases that were tried. To try another,
run the tests in `tests/consumers/kafka/`: `test_patches.py` names the test of each patch.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, SaslAuthenticationFailedError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint
from kafka.structs import OffsetAndMetadata, TopicPartition

from consumers.kafka.oauth import TokenSource
from shadow.errors import Unavailable

#: From the error that closed a connection, and whether the broker had told its versions, what to tell a person.
Explain = Callable[[BaseException, bool], str | None]
_Receive = Callable[[], tuple[bytes, Exception | None]]

_read_record = DefaultRecordBatch._read_msg

# At the level DEBUG these write out the client's options and every request, and so the password or token.
for _logger in ("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser"):
    logging.getLogger(_logger).addFilter(lambda record: record.levelno > logging.DEBUG)


class PatchedConsumer(KafkaConsumer):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        # One header whose name is not UTF-8 would block its partition for ever. This holds for the whole process.
        DefaultRecordBatch._read_msg = _read_any_record
        super().__init__(**config)

    def poll(self, *arguments: Any, **options: Any) -> Any:
        """Raise a fault that the library has kept for this poll.

        If the partition is paused by now, the library would forget the fault, and spin once it is resumed.
        """
        if kept := self._fetcher._next_in_line_exception_metadata:
            raise kept.exception
        return super().poll(*arguments, **options)

    def tenures(self) -> dict[TopicPartition, object]:
        """Give an object for each assigned partition, which is a new one if the partition has left and come back."""
        return dict(self._subscription.assignment)

    def positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Give what `commit` would commit by itself. The public `position` may wait for a broker."""
        return dict(self._subscription.all_consumed_offsets())

    def commits(self, partitions: list[TopicPartition], timeout_ms: int) -> dict[TopicPartition, OffsetAndMetadata]:
        """Fetch the group's commits in one request. The public `committed` takes one for each partition."""
        return dict(self._coordinator.fetch_committed_offsets(partitions, timeout_ms=timeout_ms))

    def report_lost_offsets(self, report: Callable[[TopicPartition], object]) -> None:
        """Call `report` when a position is gone from the broker. The library moves on without telling its caller."""
        reset = self._subscription.request_offset_reset

        def report_and_reset(partition: TopicPartition, *strategy: Any) -> None:
            report(partition)
            reset(partition, *strategy)

        self._subscription.request_offset_reset = report_and_reset


class PatchedProducer(KafkaProducer):  # type: ignore[misc]
    def abandon(self, seconds: float) -> None:
        """Drop what is unsent, and wait for the thread that closes the sockets. `close` does only one of the two."""
        self.close(timeout=0)
        self._sender.join(seconds)

    def flush(self, timeout: float | None = None) -> None:
        """Do nothing, since `close` calls this: in an outage it would raise there, and leave the thread running."""


class TurnedAway(KafkaError):  # type: ignore[misc]
    """A broker is there, and does not accept the client's protocol, certificate or login, or there is no token."""

    def __str__(self) -> str:
        return str(self.args[0])


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """What a client takes as `sasl_oauth_token_provider`."""

    def __init__(self, source: TokenSource, extensions: Mapping[str, str]) -> None:
        self.source = source
        self._extensions = extensions

    def token(self) -> str:
        try:
            return self.source.current()
        except Unavailable as error:
            raise TurnedAway(f"there is no token for Kafka: {error}") from None

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def refuses_login(error: BaseException, greeted: bool) -> bool:
    """A broker hangs up when it refuses a login, and the hang-up may be all that is reported."""
    return isinstance(error, SaslAuthenticationFailedError) or (greeted and "disconnected" in str(error))


def patched_network(explain: Explain, **config: Any) -> KafkaNetClient:
    """Make what a client takes as `kafka_client`. It creates no topics, and says why the brokers turn it away.

    The caller closes it. The library would leave its thread and sockets behind when no broker answers.
    """
    net = NetworkSelector(**config)
    connections = _WatchedConnections(explain, net, **config)
    # The clients accept this as an option, and then fail to pass it on.
    connections.cluster.config["allow_auto_create_topics"] = False
    return KafkaNetClient(net, connections)


class _WatchedConnections(KafkaConnectionManager):  # type: ignore[misc]
    """Ends the first contact with `TurnedAway`, once every address has been tried and one gave a reason.

    Left alone, the library tries again and reports only a timeout.
    """

    def __init__(self, explain: Explain, net: Any, **config: Any) -> None:
        super().__init__(net, **config)
        self._explain = explain
        self._reasons: dict[str, str | None] = {}
        self._contacted = False

    def get_connection(self, node_id: str, *arguments: Any, **options: Any) -> Any:
        self._contacted = self._contacted or self.bootstrapped
        if self._contacted:
            return super().get_connection(node_id, *arguments, **options)
        if len(self._reasons) >= len(self.cluster.bootstrap_brokers()):
            for reason in filter(None, self._reasons.values()):
                raise TurnedAway(reason)
        connection = super().get_connection(node_id, *arguments, **options)
        connection.close_future.add_errback(self._note, node_id, connection)
        return connection

    async def _connect(self, node: Any, connection: Any, reset_backoff_on_connect: bool = True, **options: Any) -> None:
        """The library takes a login that failed for a connection made, and tries again at once, with the same token."""
        await super()._connect(node, connection, reset_backoff_on_connect=False, **options)
        if connection.init_future.failed():
            # Its own back-off has begun if it got no further than the socket, and its caller's in the first contact.
            if reset_backoff_on_connect and not self.connection_delay(node.node_id):
                self.update_backoff(node.node_id)
            provider = self.config["sasl_oauth_token_provider"]
            if provider and refuses_login(connection.init_future.exception, connection.broker_version_data is not None):
                provider.source.note_refusal()
        elif reset_backoff_on_connect:
            self.reset_backoff(node.node_id)

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        if not self._contacted:
            transport._sock_recv = _answer_first(transport._sock_recv)
        return transport

    def _note(self, node_id: str, connection: Any, error: BaseException) -> None:
        self._reasons[node_id] = self._explain(error, connection.broker_version_data is not None)


def _answer_first(receive: _Receive) -> _Receive:
    """Keeps a hang-up for the next read. The library drops an answer that comes with one, and the answer says why."""
    kept: Exception | None = None

    def in_order() -> tuple[bytes, Exception | None]:
        nonlocal kept
        if kept:
            return b"", kept
        data, kept = receive()
        return data, None if data else kept

    return in_order


def _read_any_record(batch: Any) -> Any:
    try:
        return _read_record(batch)
    except UnicodeDecodeError:
        for name in _header_names(batch._buffer, batch._pos):
            batch._buffer[name] = re.sub(rb"[\x80-\xff]", b"?", batch._buffer[name])
        return _read_record(batch)


def _header_names(buffer: bytearray, position: int) -> Iterator[slice]:
    """Find the headers' names in the record that begins at this position."""

    def number() -> int:
        nonlocal position
        value, position = decode_varint(buffer, position)
        return int(value)

    def field() -> slice:
        nonlocal position
        size = max(number(), 0)
        position += size
        return slice(position - size, position)

    for _ in ("length", "attributes", "timestamp", "offset"):
        number()
    for _ in ("key", "value"):
        field()
    for _ in range(number()):
        yield field()
        field()
