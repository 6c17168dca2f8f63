"""Logins and TLS against the real broker, set up from the command line's options."""

import logging
import socket
import socketserver
import threading

import pytest
import trustme
import typer
from cryptography.hazmat.primitives import serialization
from typer.main import get_command

from consumers.kafka.cluster import verify_topics
from rollout.cli import kafka as options
from shadow.errors import InputError
from tests.servers.kafka import PASSWORD, USER
from tests.servers.server import HOST, free_port

pytestmark = pytest.mark.usefixtures("patient_clients")

NOWHERE = f"{HOST}:1"  # Only parsed.
BEARER = {"KAFKA_SASL": "OAUTHBEARER"}
CLIENT = BEARER | {"KAFKA_USER": USER, "KAFKA_PASSWORD": "hunter2"}
TOKEN_FILE = BEARER | {"KAFKA_OAUTH_TOKEN_FILE": "token"}


@pytest.fixture
def settings_of(monkeypatch):
    def parse(*words, **variables):
        app = typer.Typer()
        app.command()(options.with_intake(lambda kafka=None: kafka))
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"GREENROOM_{name}", str(value))
            return get_command(app).main([str(word) for word in words], standalone_mode=False)

    return parse


@pytest.fixture
def log_in(settings_of):
    def connect(address, *words, mechanism="SCRAM-SHA-512", password=PASSWORD):
        login = "--kafka-sasl", mechanism, "--kafka-user", USER
        verify_topics(settings_of("--kafka", address, *login, *words, KAFKA_PASSWORD=password), [])

    return connect


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "scram-sha-512", "PLAIN"])
def test_each_mechanism_takes_the_right_password_only_and_logs_neither(kafka, log_in, caplog, mechanism):
    caplog.set_level(logging.DEBUG)
    log_in(kafka.secure_address, "--kafka-ca", kafka.ca, mechanism=mechanism)
    with pytest.raises(InputError, match=f'refused the user "{USER}" with this password') as refusal:
        log_in(kafka.secure_address, "--kafka-ca", kafka.ca, mechanism=mechanism, password="hunter2")
    assert PASSWORD not in caplog.text
    assert "hunter2" not in f"{caplog.text} {refusal.value}"


def test_a_login_works_without_tls_and_beside_a_broker_that_is_down(kafka, log_in):
    addresses = f"{HOST}:{free_port()},{kafka.login_address}"
    log_in(addresses)
    with pytest.raises(InputError, match="refused the user"):
        log_in(addresses, password="hunter2")


def test_a_wrong_protocol_is_named(kafka, log_in, settings_of):
    with pytest.raises(InputError, match="add --kafka-tls"):
        log_in(kafka.secure_address)
    with pytest.raises(InputError, match="check that this port speaks TLS"):
        log_in(kafka.login_address, "--kafka-ca", kafka.ca)
    with pytest.raises(InputError, match=r"(does not offer|under) PLAIN"):
        log_in(kafka.login_address, mechanism="PLAIN")
    with pytest.raises(InputError, match="takes no login on this port"):
        log_in(kafka.address)
    with pytest.raises(InputError, match="give one with --kafka-sasl"):
        verify_topics(settings_of("--kafka", kafka.secure_address, "--kafka-ca", kafka.ca), [])


def test_a_broker_is_not_trusted_under_another_ca_or_host_name(kafka, log_in, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    for words in (["--kafka-tls"], ["--kafka-ca", tmp_path / "other.pem"]):
        with pytest.raises(InputError, match=r"not trusted .* --kafka-ca"):
            log_in(kafka.secure_address, *words)
    with pytest.raises(InputError, match="certificate for another host name"):
        log_in(kafka.secure_address.replace(HOST, "localhost"), "--kafka-ca", kafka.ca)


def test_a_client_certificate_must_be_from_the_brokers_ca(kafka, settings_of, tmp_path):
    def connect(*words, **variables):
        verify_topics(settings_of("--kafka", kafka.mutual_address, "--kafka-ca", kafka.ca, *words, **variables), [])

    issued, certificate, key = kafka.authority.issue_cert("greenroom.example"), tmp_path / "c.pem", tmp_path / "k.pem"
    issued.cert_chain_pems[0].write_to_path(certificate)
    key.write_bytes(
        serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"pin")
        )
    )
    connect("--kafka-cert", certificate, "--kafka-key", key, KAFKA_KEY_PASSWORD="pin")
    with pytest.raises(InputError, match="the key's password"):
        connect("--kafka-cert", certificate, "--kafka-key", key)

    trustme.CA().issue_cert("greenroom.example").private_key_and_cert_chain_pem.write_to_path(certificate)
    for words in ([], ["--kafka-cert", certificate]):
        with pytest.raises(InputError, match="client certificate"):
            connect(*words)


def test_a_ca_file_that_is_missing_or_holds_no_certificate_is_named(kafka, log_in, tmp_path):
    with pytest.raises(InputError, match=r"ca\.pem cannot be used as a CA: No such file"):
        log_in(kafka.secure_address, "--kafka-ca", tmp_path / "ca.pem")
    (tmp_path / "ca.pem").write_text("not one")
    with pytest.raises(InputError, match="holds no PEM certificate"):
        log_in(kafka.secure_address, "--kafka-ca", tmp_path / "ca.pem")


def test_variables_do_for_flags_and_a_password_may_be_a_file(settings_of, tmp_path):
    (tmp_path / "password").write_text(" hunter2\n")
    settings = settings_of(
        KAFKA=NOWHERE, KAFKA_TLS=1, KAFKA_SASL="PLAIN", KAFKA_USER=USER, KAFKA_PASSWORD_FILE=tmp_path / "password"
    )
    assert settings.tls
    assert settings.sasl.login.password == " hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"KAFKA_SASL": "PLAIN"}, "needs --kafka-user"),
        ({"KAFKA_SASL": "PLAIN", "KAFKA_USER": USER}, "has no password"),
        ({"KAFKA_USER": USER, "KAFKA_PASSWORD": "hunter2"}, "needs --kafka-sasl"),
        ({"KAFKA_PASSWORD": "hunter2"}, "has no user"),
        ({"KAFKA_PASSWORD": "hunter2", "KAFKA_PASSWORD_FILE": "file"}, "both set"),
        ({"KAFKA_PASSWORD_FILE": "hunter2"}, "cannot be read"),
        (BEARER, "needs --kafka-oauth-url"),
        (CLIENT, "needs --kafka-oauth-url"),
        (CLIENT | TOKEN_FILE, "takes the place of"),
        ({"KAFKA_OAUTH_TOKEN_FILE": "token"}, "need --kafka-sasl OAUTHBEARER"),
        (CLIENT | {"KAFKA_OAUTH_URL": "http://id.example/token"}, "unencrypted; use https"),
        (CLIENT | {"KAFKA_OAUTH_URL": "http://localhost.example/token"}, "unencrypted; use https"),
        (CLIENT | {"KAFKA_OAUTH_URL": "https://a:hunter2@id.example/token"}, "holds a login"),
        (CLIENT | {"KAFKA_OAUTH_URL": "id.example/token"}, "not an http"),
        (CLIENT | {"KAFKA_OAUTH_URL": f"https://{NOWHERE}", "KAFKA_OAUTH_CA": "none.pem"}, "cannot be used as a CA"),
        *(
            (TOKEN_FILE | {"KAFKA_OAUTH_EXTENSIONS": text}, "key=value,key=value")
            for text in ("hunter2", "a=", "a_b=c", "a=1,a=2", "auth=hunter2", "a=b\x01c")
        ),
        ({"KAFKA_KEY": "key.pem"}, "--kafka-cert"),
        ({"KAFKA_FROM": "30"}, "neither a time"),
        ({"KAFKA_FROM": "2999-01-01"}, "in the future"),
    ],
)
def test_options_that_do_not_fit_are_refused(settings_of, variables, said):
    with pytest.raises(InputError, match=said) as refusal:
        settings_of(KAFKA=NOWHERE, **variables)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["https://id.example/t", "http://localhost/t", "http://[::1]/t", f"http://{NOWHERE}"])
def test_oauth_takes_https_or_loopback_and_extensions_with_commas(settings_of, url):
    extensions = "logicalCluster=lkc-1, identityPoolId=pool-a,pool-b\n"
    sasl = settings_of(
        KAFKA=NOWHERE, **CLIENT, KAFKA_OAUTH_URL=url, KAFKA_OAUTH_SCOPE="a b", KAFKA_OAUTH_EXTENSIONS=extensions
    ).sasl
    assert (sasl.origin.url, sasl.origin.scope) == (url, "a b")
    assert dict(sasl.extensions) == {"logicalCluster": "lkc-1", "identityPoolId": "pool-a,pool-b"}


@pytest.mark.parametrize("start", ["30d", "30d ago", "2026-11-01", "2026-11-01T01:00:00+01:00"])
def test_the_start_is_a_time_or_an_age(settings_of, clock, monkeypatch, start):
    monkeypatch.setattr(options.time, "time", clock)
    assert settings_of("--kafka", NOWHERE, "--from", start).start_time == clock.now - 30 * 86_400


def test_an_answer_that_arrives_together_with_the_hang_up_is_read(settings_of):
    class Alert(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)
            # Held back until the close, so that one packet carries both.
            self.request.send(b"\x15\x03\x03\x00\x02\x02\x50", getattr(socket, "MSG_MORE", 0))

    with socketserver.TCPServer((HOST, 0), Alert) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with pytest.raises(InputError, match="add --kafka-tls"):
                verify_topics(settings_of("--kafka", f"{HOST}:{server.server_address[1]}"), [])
        finally:
            server.shutdown()
