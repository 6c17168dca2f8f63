"""`greenroom serve` on the real broker, over TLS: with SCRAM and Avro, and with OAuth and Protobuf."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from tests.samples.protobuf import compile_protos, serializer
from tests.samples.traffic import generate, write_contract
from tests.servers.greenroom import PROGRAM, eventually, run
from tests.servers.kafka import PASSWORD, USER
from tests.servers.schema_registry import SchemaRegistry, avro, frame
from tests.servers.server import HOST
from tests.servers.token_issuer import CLIENT, SCOPE, SECRET, SigningKey, TokenIssuer

REGISTRY_PASSWORD = "only-for-this-registry"
DESK = """syntax = "proto3";
    message Task { string id = 1; string language = 2; string input = 3; }
    message Reply { string task_id = 1; string text = 2; }"""


def schema_of(kind, event):
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    fields = [{"name": name, "type": ["null", "string"]} for name in event]
    return {"type": "record", "name": kind, "namespace": "desk", "fields": [*fields, at]}


def secure(kafka):
    return f"--kafka={kafka.secure_address}", f"--kafka-ca={kafka.ca}", "--kafka-sasl=SCRAM-SHA-512"


def with_oauth(kafka, issuer, secret=SECRET):
    """By the variables that the chart sets."""
    variables = {"": kafka.oauth_address, "_CA": str(kafka.ca), "_SASL": "OAUTHBEARER", "_USER": CLIENT}
    variables |= {"_PASSWORD": secret, "_OAUTH_URL": issuer.url, "_OAUTH_SCOPE": SCOPE, "_OAUTH_CA": str(kafka.ca)}
    return {f"GREENROOM_KAFKA{name}": value for name, value in variables.items()}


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


def test_protobuf_gives_the_right_counts_while_tokens_expire(kafka, serve, tmp_path):
    name, records = f"oauth-{uuid.uuid4().hex[:8]}", generate(100, {"de": 8, "fr": 2})
    topics = {kind: kafka.create_topic(kind, 2) for kind in records}
    contract = write_contract(tmp_path, name=name, inputs={kind: {"topic": topic} for kind, topic in topics.items()})
    types = compile_protos({"desk.proto": DESK})

    with SchemaRegistry() as registry, TokenIssuer(kafka.signing_key, 2, kafka.authority) as issuer:
        replica = serve(contract, f"--schema-registry={registry.url}", **with_oauth(kafka, issuer)).ready()
        for number, (kind, events) in enumerate(records.items()):
            eventually(lambda at=number: len(issuer.issued) > 2 * at)  # The last come after the first token's end.
            serialize = serializer(registry, message := types["Task" if kind == "tasks" else "Reply"])
            values = [serialize(message(**event)) for event in events]
            kafka.produce(topics[kind], [*values, values[0][:-1]])
        eventually(lambda: kafka.lag(f"greenroom.{name}", *topics.values()) == 0)

        report = replica.report(name)
        assert replica.stop() == 0
    counts = {key: count for key, count in report["counts"].items() if count}
    assert counts == {"tasks": 200, "unchanged": 100, "edited": 100, "rejected": 3}
    assert [secret for secret in (SECRET, *issuer.issued) if secret in replica.log] == []


def test_a_grant_goes_out_to_a_topic_and_on_to_a_dispatcher_under_oauth(kafka, serve, spawn, desk, tmp_path):
    topic, refund = kafka.create_topic(), {"tool": "refund", "arguments": {"order": "a"}}
    live = {"name": "live", "mode": "live", "budget": "unlimited", "review_percent": 0.0001}
    contract = write_contract(
        tmp_path,
        stages=[{"name": "shadow", "mode": "shadow"}, live],
        start_at="live",
        tools={"refund": {"effect": "write"}},
        outputs={"actions": topic},
    )
    with TokenIssuer(kafka.signing_key, authority=kafka.authority) as issuer:
        service = serve(contract, **with_oauth(kafka, issuer)).ready()
        service.post("rollouts/replies/admit", {"task": {"id": "a"}, "decision": {"task_id": "a", "actions": [refund]}})
        settings = {"greenroom": f"http://{HOST}:{service.port}", "rollouts": ["replies"], "topic": topic}
        (file := tmp_path / "dispatch.yaml").write_text(json.dumps(settings | {"tools": {"refund": {"url": desk.url}}}))
        spawn(PROGRAM, "dispatch", file, **with_oauth(kafka, issuer))
        eventually(lambda: [each.json for each in desk.requests] == [{"order": "a"}])


def test_a_wrong_secret_or_a_refused_token_ends_the_start_with_one_message(kafka, tmp_path):
    contract = write_contract(tmp_path, inputs={"tasks": {"topic": "tasks"}})
    with TokenIssuer(SigningKey()) as issuer:
        for secret, said in [("hunter2", f'refused the client "{CLIENT}"'), (SECRET, "refused the token (iss")]:
            done = run("serve", contract, "--port=0", cwd=tmp_path, **with_oauth(kafka, issuer, secret))
            [message] = done.stderr.splitlines()
            assert (done.returncode, said in message, secret in message) == (2, True, False)
