"""OAUTHBEARER against the real broker, which checks each token's signature, issuer, audience and expiry."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest
import trustme
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from kafka.net.connection import SaslReauthenticator
from kafka.net.manager import KafkaConnectionManager

from consumers.kafka import oauth
from consumers.kafka.cluster import connect, lag_of, verify_topics
from consumers.kafka.oauth import token_source
from consumers.kafka.patches import TokenProvider
from consumers.kafka.publisher import KafkaPublisher
from consumers.kafka.settings import ClientCredentials, KafkaSettings, Login, OAuthBearer, Tls
from shadow.errors import InputError, Unavailable
from tests.consumers.kafka.test_consumer import Rollout, Sink, ids, tasks, until
from tests.servers.server import HOST, free_port
from tests.servers.token_issuer import CLIENT, SCOPE, SECRET, SigningKey, TokenIssuer

pytestmark = pytest.mark.usefixtures("patient_clients")


@pytest.fixture
def issuer(kafka):
    with TokenIssuer(kafka.signing_key) as server:
        yield server


@pytest.fixture
def lone_issuer():
    with TokenIssuer(SigningKey()) as server:
        yield server


@pytest.fixture
def rollout(kafka):
    with ExitStack() as cleanup:
        yield Rollout(kafka, cleanup, 1)


@pytest.fixture
def sink():
    return Sink()


def credentials(issuer, secret=SECRET, **more):
    return ClientCredentials(issuer.url, Login(CLIENT, secret), **more)


def settings_for(kafka, origin, *extensions):
    return KafkaSettings(kafka.oauth_address, tls=Tls(kafka.ca), sasl=OAuthBearer(origin, extensions))


def start(rollout, sink, origin):
    settings = settings_for(rollout.kafka, origin)
    # A member that cannot log in cannot leave either, and the next waits for its session to end.
    return rollout.start(sink, brokers=settings.brokers, tls=settings.tls, sasl=settings.sasl, session_timeout=2)


def token_of(origin):
    with (source := token_source(origin)).in_use():
        return source.current()


def test_all_clients_log_in_with_one_token_and_log_no_secret(kafka, issuer, caplog):
    caplog.set_level(logging.DEBUG)
    topic, settings = kafka.create_topic(), settings_for(kafka, credentials(issuer, scope=SCOPE), ("cluster", "a,b"))
    verify_topics(settings, [topic])
    publisher = KafkaPublisher(settings)
    assert publisher.publish([(topic, None, b"{}")]) == [None]
    publisher.close()
    assert lag_of(settings, "nobody", [topic]) == {(topic, 0): 1}

    assert issuer.requests == [{"grant_type": "client_credentials", "scope": SCOPE}]
    signature = issuer.issued[0].rpartition(".")[2]
    assert [secret for secret in (SECRET, signature) if secret in caplog.text + repr(settings)] == []


def test_the_extensions_reach_the_broker(kafka, issuer):
    with pytest.raises(InputError, match="--kafka-oauth-extensions"):
        verify_topics(settings_for(kafka, credentials(issuer), ("no-letters", "a")), [])


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"aud": "billing"}, "aud 'billing'"),
        ({"iss": "https://other.example"}, "iss 'https://other.example'"),
        ({"exp": 1_700_000_000}, "expired 2023-11-14T22:13:20Z"),
        (None, "valid until"),  # Signed by another.
    ],
)
def test_a_token_that_the_broker_refuses_is_named_by_its_claims(kafka, tmp_path, claims, said):
    token = kafka.signing_key.token(**claims) if claims else SigningKey().token()
    (file := tmp_path / "token").write_text(token)
    with pytest.raises(InputError, match=f"refused the token .*{said}") as refusal:
        verify_topics(settings_for(kafka, file), [])
    assert token.rpartition(".")[2] not in str(refusal.value)


def test_a_port_without_oauth_is_named(kafka, issuer):
    with pytest.raises(InputError, match=r"does not offer OAUTHBEARER|refused the token"):
        verify_topics(replace(settings_for(kafka, credentials(issuer)), brokers=kafka.secure_address), [])


@pytest.mark.parametrize("origin", ["issuer", pytest.param("file", marks=pytest.mark.long)])
def test_tokens_expire_under_a_reader_and_a_writer_and_nothing_is_lost(
    kafka, issuer, rollout, sink, tmp_path, monkeypatch, origin
):
    def renew_file():
        (tmp_path / "next").write_text(f"{kafka.signing_key.token(issuer.seconds)}\n")
        (tmp_path / "next").replace(tmp_path / "token")

    async def counted(self):
        await log_in_again(self)
        renewed.append(self)

    log_in_again, renewed, issuer.seconds, sent = SaslReauthenticator._do_reauth, [], 2, 0
    monkeypatch.setattr(SaslReauthenticator, "_do_reauth", counted)
    renew_file()
    origin = credentials(issuer) if origin == "issuer" else tmp_path / "token"
    start(rollout, sink, origin)
    publisher = KafkaPublisher(settings_for(kafka, origin))
    rollout.cleanup.callback(publisher.close)

    def send_until_a_connection_has_outlived_its_first_token():
        nonlocal sent
        renew_file()
        [error] = publisher.publish([(rollout.tasks, None, b'{"id":"t%d"}' % sent)])
        sent += error is None
        return len(renewed) > len(set(renewed))

    until(send_until_a_connection_has_outlived_its_first_token)
    until(lambda: renew_file() or rollout.lag() == 0)
    assert list(dict.fromkeys(sink.ids)) == ids(0, sent)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((503, {}), "there is no token for Kafka: the token endpoint"),
        pytest.param((200, {"access_token": "a", "expires_in": 1}), "refused the token (not", marks=pytest.mark.long),
    ],
)
def test_reading_waits_for_an_issuer_that_fails_and_loses_nothing(kafka, issuer, rollout, sink, caplog, answer, said):
    issuer.seconds = 1
    replica = start(rollout, sink, credentials(issuer))
    kafka.produce(rollout.tasks, tasks(0, 5))
    until(lambda: replica.ready)

    issuer.answer = answer
    until(lambda: not replica.ready and said in caplog.text)
    kafka.produce(rollout.tasks, tasks(5, 10))
    issuer.seconds, issuer.answer = 3600, None
    until(lambda: replica.ready and rollout.lag() == 0)
    assert list(dict.fromkeys(sink.ids)) == ids(0, 10)


def test_a_token_that_is_refused_is_replaced_long_before_its_time(kafka, issuer, rollout, sink, caplog, monkeypatch):
    monkeypatch.setattr(oauth, "REFUSED_SECONDS", 0)
    issuer.key = SigningKey()
    token_of(credentials(issuer))
    issuer.key = kafka.signing_key
    kafka.produce(rollout.tasks, tasks(0, 1))
    start(rollout, sink, credentials(issuer))
    until(lambda: sink.ids == ids(0, 1))
    assert "refused the token" in caplog.text


def test_logins_that_fail_are_tried_ever_more_slowly(kafka, issuer, monkeypatch):
    def noted(self, node_id):
        waits.append(wait := back_off(self, node_id))
        return wait

    def has_waited_long():
        with suppress(KafkaError):
            admin.list_topics()
        return max(waits, default=0) > 150  # The first wait is 50 ms.

    back_off, waits, issuer.seconds = KafkaConnectionManager.update_backoff, [], 1
    with connect(KafkaAdminClient, settings_for(kafka, credentials(issuer))) as admin, admin:
        monkeypatch.setattr(KafkaConnectionManager, "update_backoff", noted)
        monkeypatch.setattr(TokenProvider, "token", lambda _: "not.a.token")
        until(has_waited_long)


def test_an_issuer_that_hangs_holds_up_no_login_while_the_token_lasts(lone_issuer, monkeypatch):
    lone_issuer.seconds = 100
    first, source = token_of(credentials(lone_issuer)), token_source(credentials(lone_issuer))
    lone_issuer.open.clear()
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 60)
    with source.in_use():
        until(lambda: len(lone_issuer.requests) == 2)
        assert source.current() == first
        lone_issuer.open.set()
        until(lambda: source.current() != first)


def test_an_issuer_that_hangs_or_is_absent_at_the_start_is_named(lone_issuer, monkeypatch):
    with pytest.raises(Unavailable, match="cannot be reached: no connection"):
        token_of(replace(credentials(lone_issuer), url=f"http://{HOST}:{free_port()}"))
    monkeypatch.setattr(oauth, "TIMEOUT_SECONDS", 0.1)
    lone_issuer.open.clear()
    with pytest.raises(Unavailable, match=r"not answered in time|no answer came"):
        token_of(credentials(lone_issuer))


@pytest.mark.parametrize(
    ("changes", "answer", "said"),
    [
        ({"secret": "hunter2"}, None, f'refused the client "{CLIENT}" .*GREENROOM_KAFKA_PASSWORD'),
        ({"scope": "other"}, None, "invalid_scope.*--kafka-oauth-scope"),
        ({}, (401, {"error": "hunter2"}), "status 401.*GREENROOM_KAFKA_PASSWORD"),
        ({}, (302, ""), "redirects are not followed"),
        ({}, (404, []), "404; check --kafka-oauth-url"),
        ({}, (200, "<html>"), "without a usable token"),
        ({}, (200, {"access_token": "hunter2\x01key=value"}), "without a usable token"),
        ({}, (200, {"access_token": "hunter2", "expires_in": -1}), "without a usable token"),
    ],
)
def test_what_the_issuer_refuses_is_named_without_the_secret(lone_issuer, changes, answer, said):
    lone_issuer.answer = answer
    with pytest.raises(Unavailable, match=said) as refusal:
        token_of(credentials(lone_issuer, **changes))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("life", [{}, {"expires_in": "3599"}, {"expires_in": 10**30}])
def test_a_tokens_life_may_be_missing_or_text(lone_issuer, life):
    lone_issuer.answer = 200, {"access_token": "opaque"} | life
    assert [token_of(credentials(lone_issuer)) for _ in range(2)] == ["opaque"] * 2
    assert len(lone_issuer.requests) == 1


def test_an_issuer_is_trusted_only_under_its_ca(tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with TokenIssuer(SigningKey(), authority=authority) as issuer:
        with pytest.raises(Unavailable, match=r"not trusted.*--kafka-oauth-ca"):
            token_of(credentials(issuer))
        assert token_of(credentials(issuer, ca=tmp_path / "ca.pem")) == issuer.issued[0]


def test_a_token_file_holds_one_token(tmp_path):
    with pytest.raises(Unavailable, match="cannot be read: No such file"):
        token_of(file := tmp_path / "token")
    for content in (b"", b"Bearer hunter2", b'{"access_token":"hunter2"}', "hunter2".encode("utf-16"), b"a" * 70_000):
        file.write_bytes(content)
        with pytest.raises(Unavailable, match="must hold one token"):
            token_of(file)
    file.write_bytes(b"\xef\xbb\xbfa.b.c\r\n")
    assert token_of(file) == "a.b.c"
