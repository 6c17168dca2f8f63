"""`greenroom serve` on the real broker, over SASL/SCRAM with TLS, with Avro records."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.samples.traffic import generate, write_contract
from tests.servers.greenroom import eventually, run
from tests.servers.kafka import PASSWORD, USER
from tests.servers.schema_registry import SchemaRegistry, avro, frame

REGISTRY_PASSWORD = "only-for-this-registry"


def schema_of(kind, event):
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    fields = [{"name": name, "type": ["null", "string"]} for name in event]
    return {"type": "record", "name": kind, "namespace": "desk", "fields": [*fields, at]}


def secure(kafka):
    return f"--kafka={kafka.secure_address}", f"--kafka-ca={kafka.ca}", "--kafka-sasl=SCRAM-SHA-512"


def test_avro_over_scram_and_tls_gives_the_right_counts(kafka, serve, tmp_path):
    name, now = f"secure-{uuid.uuid4().hex[:8]}", datetime.now(UTC)
    records = generate(500, {"de": 8, "fr": 2})
    topics = {kind: kafka.create_topic(kind, 2, {"compression.type": "zstd"}) for kind in records}
    contract = write_contract(tmp_path, name=name, inputs={kind: {"topic": topic} for kind, topic in topics.items()})
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    kafka.produce(topics["tasks"], [{"id": "too old"}], timestamps=[(now - timedelta(days=31)).timestamp()])

    with SchemaRegistry(f"key:{REGISTRY_PASSWORD}", kafka.authority) as registry:
        for kind, events in records.items():
            schema = schema_of(kind, events[0])
            id = registry.register(schema, f"{topics[kind]}-value")
            kafka.produce(topics[kind], [frame(id, avro(schema, event | {"at": now})) for event in events])
        kafka.produce(topics["outcomes"], [None, frame(99, b"")])
        replica = serve(
            *(contract, *secure(kafka), f"--kafka-user={USER}", "--from=30d"),
            *(f"--schema-registry={registry.url}", f"--schema-registry-ca={kafka.ca}"),
            GREENROOM_KAFKA_PASSWORD_FILE=str(tmp_path / "password"),
            GREENROOM_SCHEMA_REGISTRY_USER="key",
            GREENROOM_SCHEMA_REGISTRY_PASSWORD=REGISTRY_PASSWORD,
        ).ready()
        eventually(lambda: kafka.lag(f"greenroom.{name}", *topics.values()) == 0)

    report = replica.report(name)
    counts = {key: count for key, count in report["counts"].items() if count}
    assert counts == {"tasks": 1000, "unchanged": 500, "edited": 500, "rejected": 1}
    assert {each["language"]: each["counts"]["unchanged"] for each in report["segments"]} == {"de": 400, "fr": 100}
    assert replica.stop() == 0
    assert PASSWORD not in replica.log
    assert REGISTRY_PASSWORD not in replica.log


def test_a_wrong_password_ends_the_start_with_one_message(kafka, tmp_path):
    contract = write_contract(tmp_path, inputs={"tasks": {"topic": "tasks"}})
    login = {"GREENROOM_KAFKA_USER": USER, "GREENROOM_KAFKA_PASSWORD": "hunter2"}

    done = run("serve", contract, "--port=0", *secure(kafka), cwd=tmp_path, **login)

    [message] = done.stderr.splitlines()
    assert (done.returncode, f'refused the user "{USER}"' in message, "hunter2" in message) == (2, True, False)
