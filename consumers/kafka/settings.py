"""Which Kafka cluster to use, and how."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Login:
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Sasl:
    """A login to the brokers with a password. `mechanism` is `SCRAM-SHA-256`, `SCRAM-SHA-512` or `PLAIN`."""

    mechanism: str
    login: Login


@dataclass(frozen=True, slots=True)
class ClientCredentials:
    """How to get a token from the token endpoint at `url`. `login` is the client's id and secret."""

    url: str = field(repr=False)
    login: Login
    scope: str | None = None
    ca: Path | None = None


@dataclass(frozen=True, slots=True)
class OAuthBearer:
    """A login to the brokers with a token, from an issuer or a file. `extensions` are sent along with it."""

    origin: ClientCredentials | Path
    extensions: tuple[tuple[str, str], ...] = ()
    mechanism: ClassVar[str] = "OAUTHBEARER"


@dataclass(frozen=True, slots=True)
class Tls:
    """PEM files. Without `ca` the system's authorities are trusted; without `key`, `certificate` holds it."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    key_password: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class RegistrySettings:
    url: str
    login: Login | None = None
    tls: Tls = Tls()


@dataclass(frozen=True, slots=True)
class KafkaSettings:
    """A cluster, and how to read it. `brokers` is `host:port`, or several with commas between them.

    A replica that is silent for `session_timeout` seconds loses its partitions to the others.
    Unless they are told otherwise, brokers refuse less than 6.

    A partition on which the group has no committed offset is read from `start_time`, or else from its beginning.
    """

    brokers: str
    group_prefix: str = "greenroom"
    session_timeout: float = 8.0
    tls: Tls | None = None
    sasl: Sasl | OAuthBearer | None = None
    registry: RegistrySettings | None = None
    start_time: float | None = None

    def group_of(self, name: str) -> str:
        """Give the id of a rollout's or a dispatcher's consumer group."""
        return f"{self.group_prefix}.{name}"
