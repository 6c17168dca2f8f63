"""Why the brokers turn a client away. Left alone, kafka-python tries again and reports only a timeout."""

import re
import ssl
from collections.abc import Callable, Iterator
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.net.manager import KafkaConnectionManager
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint
from kafka.structs import TopicPartition

from consumers.kafka.settings import KafkaSettings

_read_record = DefaultRecordBatch._read_msg


def accept_any_header_name() -> None:
    """The library has no option for this, so it holds for the whole process."""
    DefaultRecordBatch._read_msg = _read_any_record


def _read_any_record(batch: Any) -> Any:
    try:
        return _read_record(batch)
    except UnicodeDecodeError:
        for name in _header_names(batch._buffer, batch._pos):
            batch._buffer[name] = re.sub(rb"[\x80-\xff]", b"?", batch._buffer[name])
        return _read_record(batch)


def _header_names(buffer: bytearray, position: int) -> Iterator[slice]:
    """Where they are in the record that begins at this position."""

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


def report_lost_offsets(consumer: KafkaConsumer, report: Callable[[TopicPartition], object]) -> None:
    """The library has no callback for this."""
    subscription = consumer._subscription
    reset = subscription.request_offset_reset

    def report_and_reset(partition: TopicPartition, *strategy: Any) -> None:
        report(partition)
        reset(partition, *strategy)

    subscription.request_offset_reset = report_and_reset


Receive = Callable[[], tuple[bytes, Exception | None]]


class TurnedAway(errors.KafkaError):  # type: ignore[misc]
    """A broker is there, and does not accept the client's protocol, certificate or login."""

    def __str__(self) -> str:
        return str(self.args[0])


class WatchedConnections(KafkaConnectionManager):  # type: ignore[misc]
    """Ends the first contact with `TurnedAway`, once every address has been tried and one gave a reason."""

    def __init__(self, settings: KafkaSettings, net: Any, **config: Any) -> None:
        super().__init__(net, **config)
        self._settings = settings
        self._reasons: dict[str, str | None] = {}
        self._contacted = False

    def get_connection(self, node_id: str, *arguments: Any, **options: Any) -> Any:
        self._contacted = self._contacted or self.bootstrapped
        if self._contacted:
            return super().get_connection(node_id, *arguments, **options)
        if len(self._reasons) >= len(self.cluster.bootstrap_brokers()):
            for reason in filter(None, self._reasons.values()):
                raise TurnedAway(f"Kafka at {self._settings.brokers} {reason}")
        connection = super().get_connection(node_id, *arguments, **options)
        connection.close_future.add_errback(self._note, node_id, connection)
        return connection

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        if not self._contacted:
            transport._sock_recv = _answer_first(transport._sock_recv)
        return transport

    def _note(self, node_id: str, connection: Any, error: BaseException) -> None:
        self._reasons[node_id] = _reason(self._settings, error, greeted=connection.broker_version_data is not None)


def _answer_first(receive: Receive) -> Receive:
    """Keeps a hang-up for the next read. The library drops an answer that comes with one, and the answer says why."""
    kept: Exception | None = None

    def in_order() -> tuple[bytes, Exception | None]:
        nonlocal kept
        if kept:
            return b"", kept
        data, kept = receive()
        return data, None if data else kept

    return in_order


def _reason(settings: KafkaSettings, error: BaseException, greeted: bool) -> str | None:
    """What a closed connection says about the settings. `greeted`: the broker had told its versions."""
    tls, sasl, text = settings.tls, settings.sasl, str(error)
    if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
        if "mismatch" in cause.verify_message:
            return f"has a certificate for another host name ({cause.verify_message}); use the name that it holds"
        return f"has a certificate that is not trusted ({cause.verify_message}); give its CA with --kafka-ca"
    # A broker hangs up when it refuses a login, and the hang-up may be all that is reported.
    hung_up = greeted and "disconnected" in text
    if sasl and (hung_up or isinstance(error, errors.SaslAuthenticationFailedError)):
        return f'refused the user "{sasl.login.user}" with this password under {sasl.mechanism}; check all three'
    if sasl and isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"does not offer {sasl.mechanism}; choose another mechanism with --kafka-sasl"
    if isinstance(error, errors.IllegalSaslStateError):
        return "takes no login on this port; leave out --kafka-sasl, or use the port that does"
    if tls and "ALERT" in text and ("CERTIFICATE" in text or "UNKNOWN_CA" in text):
        return "asks for a client certificate that it trusts; give one with --kafka-cert and --kafka-key"
    if tls and "Handshake failed" in text:
        return "broke off the TLS handshake; check that this port speaks TLS"
    if isinstance(error, errors.InvalidReceiveError) and not tls:
        return "does not answer in Kafka's plain protocol; if this port speaks TLS, add --kafka-tls"
    if hung_up:
        return "hung up after its greeting, as it does when it wants a login; give one with --kafka-sasl"
    return None
