"""A throwaway Kafka: one process that is both broker and controller."""

import base64
import json
import socket
import uuid
from collections.abc import Iterable
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any

import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.servers.server import HOST, INSTALLED, Server, free_port
from tests.servers.token_issuer import AUDIENCE, ISSUER, SigningKey

MESSAGE_BYTES = 16 * 1024 * 1024  # Room for records that Greenroom must refuse.
JAVA: list[str | Path] = [
    INSTALLED / "java",
    *("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
    *("-cp", INSTALLED / "kafka" / "*"),
]
USER, PASSWORD = "greenroom", "only-for-these-tests"
JAAS = "org.apache.kafka.common.security"
SETTINGS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "CLIENT",
    "log.dirs": "data",
    "log.retention.ms": -1,  # Tests produce records with timestamps of any age.
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 0,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
    "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
    "log.index.size.max.bytes": 256 * 1024,
    "message.max.bytes": MESSAGE_BYTES,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "broker.heartbeat.interval.ms": 200,
    # A topic or group is open to all until a test gives it an ACL.
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    "super.users": "User:ANONYMOUS",
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": "broker.pem",
    "ssl.truststore.type": "PEM",
    "ssl.truststore.location": "ca.pem",
    "listener.name.mutual.ssl.client.auth": "required",
    "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN",
    "listener.name.secure.scram-sha-256.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
    "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
    "listener.name.secure.plain.sasl.jaas.config": f'{JAAS}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
    "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
    "listener.name.oauth.oauthbearer.sasl.jaas.config": f"{JAAS}.oauthbearer.OAuthBearerLoginModule required;",
    "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": (
        f"{JAAS}.oauthbearer.OAuthBearerValidatorCallbackHandler"
    ),
    # With this, a session ends when its token does.
    "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,
    "sasl.oauthbearer.expected.issuer": ISSUER,
    "sasl.oauthbearer.expected.audience": AUDIENCE,
    "sasl.oauthbearer.clock.skew.seconds": 0,
    "listener.name.login.sasl.enabled.mechanisms": "SCRAM-SHA-512",
    "listener.name.login.scram-sha-512.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
}


class Kafka(Server):
    """`address` is open to all. The same topics are also served at:

    - `secure_address`: TLS and SASL, with any of the three mechanisms;
    - `login_address`: SCRAM-SHA-512 without TLS;
    - `oauth_address`: TLS and OAUTHBEARER, for JWTs that `signing_key` has signed;
    - `mutual_address`: TLS that wants a client certificate from `authority`.

    The broker's certificate is for its IP address only, and `ca` is the file to trust.
    """

    name = "kafka"

    def __init__(self) -> None:
        super().__init__()
        self.address = f"{HOST}:{self.port}"
        # Each listener's name, security protocol and port.
        self._listeners = {
            "CLIENT": ("PLAINTEXT", self.port),
            "CONTROLLER": ("PLAINTEXT", free_port()),
            "SECURE": ("SASL_SSL", free_port()),
            "LOGIN": ("SASL_PLAINTEXT", free_port()),
            "OAUTH": ("SASL_SSL", free_port()),
            "MUTUAL": ("SSL", free_port()),
        }
        self.secure_address, self.login_address, self.oauth_address, self.mutual_address = (
            f"{HOST}:{self._listeners[name][1]}" for name in ("SECURE", "LOGIN", "OAUTH", "MUTUAL")
        )
        self.authority = trustme.CA()
        self.signing_key = SigningKey()

    @property
    def ca(self) -> Path:
        return self.folder / "ca.pem"

    @property
    def _jwks(self) -> Path:
        return self.folder / "jwks.json"

    def admin(self) -> closing[KafkaAdminClient]:
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def producer(self, **settings: Any) -> closing[KafkaProducer]:
        return closing(KafkaProducer(bootstrap_servers=self.address, max_request_size=MESSAGE_BYTES, **settings))

    def create_topic(self, prefix: str = "topic", partitions: int = 1, configs: dict[str, str] | None = None) -> str:
        """Make a topic, and return its name, which no other test has."""
        topic = f"{prefix}-{uuid.uuid4().hex[:8]}"
        with self.admin() as admin:
            admin.create_topics(
                {topic: {"num_partitions": partitions, "configs": configs or {}}}, wait_for_metadata=True
            )
        return topic

    def produce(
        self,
        topic: str,
        values: Iterable[bytes | dict[str, Any] | None],
        keys: Iterable[bytes | str | None] | None = None,
        timestamps: Iterable[float | None] | None = None,
        headers: list[tuple[str, bytes]] | None = None,
    ) -> None:
        """Return once the broker has every value. A dict goes as JSON, and None as a tombstone.

        Values without a key take the partitions in turn. Timestamps are epoch seconds.
        """
        messages = zip(values, keys or repeat(None), timestamps or repeat(None), strict=False)
        with self.producer(linger_ms=20, batch_size=256 * 1024) as producer:
            partitions = len(producer.partitions_for(topic))
            sends = [
                producer.send(
                    topic,
                    value=json.dumps(value).encode() if isinstance(value, dict) else value,
                    key=key.encode() if isinstance(key, str) else key or b"",
                    partition=None if key else index % partitions,
                    timestamp_ms=None if timestamp is None else round(timestamp * 1000),
                    headers=headers,
                )
                for index, (value, key, timestamp) in enumerate(messages)
            ]
            producer.flush()
            for send in sends:
                send.get()  # flush() is silent about failures.

    def lag(self, group: str, *topics: str) -> int:
        """How many offsets of these topics the group has not committed."""
        with self.admin() as admin:
            committed = admin.list_group_offsets(group)[group]
        with closing(KafkaConsumer(bootstrap_servers=self.address)) as consumer:
            ends = consumer.end_offsets(
                [TopicPartition(topic, n) for topic in topics for n in consumer.partitions_for_topic(topic)]
            )
        return sum(end - (committed[at].offset if at in committed else 0) for at, end in ends.items())

    def _prepare(self) -> None:
        self.authority.cert_pem.write_to_path(self.ca)
        issued = self.authority.issue_cert(HOST)
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())  # Java reads no other form.
        (self.folder / "broker.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
        self._jwks.write_text(self.signing_key.jwks())
        addresses = ",".join(f"{name}://{HOST}:{port}" for name, (_, port) in self._listeners.items())
        protocols = ",".join(f"{name}:{protocol}" for name, (protocol, _) in self._listeners.items())
        settings = SETTINGS | {
            "listeners": addresses,
            "advertised.listeners": addresses,
            "listener.security.protocol.map": protocols,
            "sasl.oauthbearer.jwks.endpoint.url": self._jwks.as_uri(),
            "controller.quorum.bootstrap.servers": f"{HOST}:{self._listeners['CONTROLLER'][1]}",
        }
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "server.properties").write_text("".join(lines))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = "--standalone", f"--cluster-id={cluster}", "--config=server.properties"
        logins = (f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512))
        self._run(*JAVA, "kafka.tools.StorageTool", "format", *options, *logins)

    def _command(self) -> list[str | Path]:
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._jwks.as_uri()}"
        return [*JAVA, allowed, "kafka.Kafka", "server.properties"]

    def _answers(self) -> bool:
        try:
            socket.create_connection((HOST, self.port), timeout=1).close()
            with self.admin() as admin:
                admin.list_group_offsets("probe")  # Groups are the last thing to become ready.
        except (OSError, KafkaError):
            return False
        return True
