"""Connecting to the brokers, checking that they have what a contract names, and saying why either fails."""

import re
import ssl
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors
from kafka.admin import OffsetSpec
from kafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError
from kafka.structs import OffsetAndMetadata, TopicPartition

from consumers.kafka.bookmarks import Note
from consumers.kafka.oauth import summary_of, token_source
from consumers.kafka.patches import TokenProvider, TurnedAway, patched_network, refuses_login
from consumers.kafka.settings import KafkaSettings, OAuthBearer, Sasl
from consumers.kafka.tls import tls_context
from shadow.errors import InputError, Unavailable

CONNECT_MS = 4000

Client = TypeVar("Client")


@contextmanager
def connect(kind: Callable[..., Client], settings: KafkaSettings, **options: Any) -> Iterator[Client]:
    """Make one of kafka-python's clients, which creates no topics, and end its network thread afterwards."""

    def explain(error: BaseException, greeted: bool) -> str | None:
        if isinstance(error, TurnedAway):
            return str(error)
        return (reason := _reason(settings, error, greeted)) and f"Kafka at {settings.brokers} {reason}"

    with ExitStack() as cleanup:
        yield kind(
            bootstrap_servers=_addresses(settings.brokers),
            client_id="greenroom",
            bootstrap_timeout_ms=CONNECT_MS,
            reconnect_backoff_max_ms=1000,
            kafka_client=lambda **config: cleanup.enter_context(closing(patched_network(explain, **config))),
            **_security(settings, cleanup),
            **options,
        )


def verify_topics(settings: KafkaSettings, topics: Iterable[str], operation: str = "WRITE") -> None:
    """Raise an `InputError` that names each topic that is missing, or on which the operation is not allowed."""
    faults, wanted = [], sorted(topics)
    with _admin(settings, wanted) as admin:
        known = {name for name in admin.list_topics() if not name.startswith("__")}
        for topic in admin.describe_topics(wanted) if wanted else ():
            name, allowed = topic["name"], topic.get("authorized_operations")
            # Some brokers do not say what is allowed.
            if topic["error_code"] == TopicAuthorizationFailedError.errno or (allowed and operation not in allowed):
                faults.append(lacks_acl(settings, operation, "topic", [name]))
            elif name not in known:
                # No other topic is suggested: a team reads this, and must not learn the names of other teams' topics.
                faults.append(f'Kafka at {settings.brokers}: unknown topic "{name}"; check its name, or create it')
    if faults:
        raise InputError("\n".join(faults))


def verify_group(settings: KafkaSettings, group: str, topics: Collection[str]) -> list[Note]:
    """Raise an `InputError` unless the group may be joined. Gives the notes of its commits on these topics."""
    with _admin(settings, topics, group) as admin:
        commits = admin.list_group_offsets(group)[group]
        # Brokers do not say what is allowed on a group that is new. They check that first, and then refuse this.
        nowhere = {TopicPartition(topic, 2**31 - 1): OffsetAndMetadata(0) for topic in sorted(topics)[:1]}
        if GroupAuthorizationFailedError in admin.alter_group_offsets(group, nowhere).values():
            raise GroupAuthorizationFailedError(group)
    return [note for each, commit in commits.items() if each.topic in topics and (note := Note.read(commit.metadata))]


def lag_of(settings: KafkaSettings, name: str, topics: Collection[str]) -> dict[tuple[str, int], int]:
    """Count the offsets that are not committed, for each topic and partition. Raises `Unavailable`."""
    group = settings.group_of(name)
    with _admin(settings, topics, group, Unavailable) as admin:
        partitions = [
            TopicPartition(topic["name"], each["partition_index"])
            for topic in admin.describe_topics(sorted(topics))
            for each in topic["partitions"]
        ]
        committed = admin.list_group_offsets(group)[group]
        firsts, ends = (
            admin.list_partition_offsets(dict.fromkeys(partitions, edge))
            for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    # What the broker has deleted will never be read.
    read_to = {
        each: max(firsts[each].offset, committed[each].offset if each in committed else 0) for each in partitions
    }
    return {(each.topic, each.partition): max(0, ends[each].offset - read_to[each]) for each in partitions}


def lacks_acl(settings: KafkaSettings, operation: str, resource: str, names: Iterable[str]) -> str:
    match settings.sasl:
        case Sasl(login=login):
            who = f'the user "{login.user}"'
        case OAuthBearer(origin=origin):
            who = f"the holder of {summary_of(token_source(origin))}"
        case None:
            who = "this client"
    what = " and ".join(f'"{name}"' for name in sorted(names))
    return f"an ACL is missing at {settings.brokers}: allow {who} to {operation} the {resource} {what}"


def denial(settings: KafkaSettings, error: BaseException, group: str, topics: Collection[str]) -> str | None:
    """Name the ACL that a reader lacks, if that is what the error is about."""
    if isinstance(error, GroupAuthorizationFailedError):
        return lacks_acl(settings, "READ", "group", [group])
    if isinstance(error, TopicAuthorizationFailedError):
        # The library names them in a set, in a text, or not at all.
        named = set(re.findall(r"[\w.-]+", str(error))).intersection(topics)
        return lacks_acl(settings, "READ", "topic", named or topics)
    return None


def describe(settings: KafkaSettings, error: KafkaError) -> str:
    """Tell a person why a client could not connect."""
    if isinstance(error, TurnedAway):
        return str(error)
    return (
        f"no Kafka broker answers at {settings.brokers} ({type(error).__name__}); "
        "check the address, and that the broker is running"
    )


@contextmanager
def _admin(
    settings: KafkaSettings, topics: Collection[str], group: str = "", fault: type[Exception] = InputError
) -> Iterator[KafkaAdminClient]:
    try:
        with connect(KafkaAdminClient, settings, request_timeout_ms=CONNECT_MS) as admin, admin:
            yield admin
    except KafkaError as error:
        raise fault(denial(settings, error, group, topics) or describe(settings, error)) from error


def _security(settings: KafkaSettings, cleanup: ExitStack) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "PLAINTEXT"}
    if settings.tls:
        options = {"security_protocol": "SSL", "ssl_context": tls_context(settings.tls)}
    if sasl := settings.sasl:
        options |= {"security_protocol": f"SASL_{options['security_protocol']}", "sasl_mechanism": sasl.mechanism}
        options |= _with_token(sasl, cleanup) if isinstance(sasl, OAuthBearer) else _with_password(sasl)
    return options


def _with_password(sasl: Sasl) -> dict[str, Any]:
    user = sasl.login.user
    if sasl.mechanism.startswith("SCRAM"):  # The library leaves out SCRAM's escapes.
        user = user.replace("=", "=3D").replace(",", "=2C")
    return {"sasl_plain_username": user, "sasl_plain_password": sasl.login.password}


def _with_token(sasl: OAuthBearer, cleanup: ExitStack) -> dict[str, Any]:
    provider = TokenProvider(token_source(sasl.origin), dict(sasl.extensions))
    cleanup.enter_context(provider.source.in_use())
    provider.token()  # Without one, no broker need be troubled.
    return {"sasl_oauth_token_provider": provider}


def _addresses(brokers: str) -> list[str]:
    addresses = [address.strip() for address in brokers.split(",")]
    for address in addresses:
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise InputError(f'"{address}" is not the address of a Kafka broker; write it as host:port')
    return addresses


def _reason(settings: KafkaSettings, error: BaseException, greeted: bool) -> str | None:
    """What a closed connection says about the settings. `greeted`: the broker had told its versions."""
    tls, sasl, text = settings.tls, settings.sasl, str(error)
    if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
        if "mismatch" in cause.verify_message:
            return f"has a certificate for another host name ({cause.verify_message}); use the name that it holds"
        return f"has a certificate that is not trusted ({cause.verify_message}); give its CA with --kafka-ca"
    refused = refuses_login(error, greeted)
    if refused and isinstance(sasl, OAuthBearer):
        return (
            f"refused {summary_of(token_source(sasl.origin))}; check that the brokers trust its issuer "
            "and expect its audience, and whether they need --kafka-oauth-extensions"
        )
    if refused and isinstance(sasl, Sasl):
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
    if refused:
        return "hung up after its greeting, as it does when it wants a login; give one with --kafka-sasl"
    return None
