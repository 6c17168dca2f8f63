"""The Kafka options, for every command that talks to the brokers.

A command has a parameter `kafka: KafkaSettings | None`. `@with_cluster` replaces it on the command line by
the options for connecting, and `@with_intake` by those and the options for reading a team's topics.
"""

import os
import re
import time
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import options_for, read_secret, seconds, setting
from shadow.errors import InputError
from shadow.times import format_time, parse_duration, parse_time

if TYPE_CHECKING:
    from consumers.kafka.settings import KafkaSettings, Login, OAuthBearer


class Mechanism(StrEnum):
    scram_sha_256 = "SCRAM-SHA-256"
    scram_sha_512 = "SCRAM-SHA-512"
    plain = "PLAIN"
    oauthbearer = "OAUTHBEARER"


def _cluster(
    brokers: Annotated[str | None, setting("--kafka", "Brokers, as host:port,host:port.", metavar="HOSTS")] = None,
    session: Annotated[
        float, setting("--kafka-session", "Seconds until others take over from a silent replica.", callback=seconds)
    ] = 8,
    tls: Annotated[bool, setting("--kafka-tls", "Use TLS. A CA or a certificate implies it.")] = False,
    ca: Annotated[Path | None, setting("--kafka-ca", "The brokers' CA, in place of the system's (PEM).")] = None,
    certificate: Annotated[Path | None, setting("--kafka-cert", "A client certificate (PEM).")] = None,
    key: Annotated[
        Path | None, setting("--kafka-key", "That certificate's key, if it is in a file of its own (PEM).")
    ] = None,
    mechanism: Annotated[Mechanism | None, setting("--kafka-sasl", "How to log in.", case_sensitive=False)] = None,
    user: Annotated[
        str | None,
        setting("--kafka-user", "The user, or OAuth's client id. Put its secret in GREENROOM_KAFKA_PASSWORD."),
    ] = None,
    oauth_url: Annotated[
        str | None, setting("--kafka-oauth-url", "The token endpoint, for OAUTHBEARER.", metavar="URL")
    ] = None,
    oauth_scope: Annotated[str | None, setting("--kafka-oauth-scope", "The scopes to ask it for.")] = None,
    oauth_ca: Annotated[Path | None, setting("--kafka-oauth-ca", "Its CA, in place of the system's (PEM).")] = None,
    oauth_token_file: Annotated[
        Path | None, setting("--kafka-oauth-token-file", "A token that something else renews, in place of an endpoint.")
    ] = None,
    oauth_extensions: Annotated[
        str | None, setting("--kafka-oauth-extensions", "What to send with the token, as key=value,key=value.")
    ] = None,
) -> "KafkaSettings | None":
    if not brokers:
        return None
    from consumers.kafka.settings import KafkaSettings, Sasl, Tls

    if key and not certificate:
        raise InputError("--kafka-key is the key of a client certificate; give that with --kafka-cert")
    login = _login(user, "--kafka-user", "GREENROOM_KAFKA_PASSWORD")
    if login and not mechanism:
        raise InputError(f"--kafka-user needs --kafka-sasl, which is one of {', '.join(Mechanism)}")
    sasl: Sasl | OAuthBearer | None = None
    if mechanism is Mechanism.oauthbearer:
        sasl = _bearer(login, oauth_url, oauth_scope, oauth_ca, oauth_token_file, oauth_extensions)
    elif any((oauth_url, oauth_scope, oauth_ca, oauth_token_file, oauth_extensions)):
        raise InputError("the options that begin with --kafka-oauth need --kafka-sasl OAUTHBEARER")
    elif mechanism:
        if not login:
            raise InputError("--kafka-sasl needs --kafka-user, and the password in GREENROOM_KAFKA_PASSWORD")
        sasl = Sasl(mechanism.value, login)
    return KafkaSettings(
        brokers,
        session_timeout=session,
        tls=Tls(ca, certificate, key, read_secret("GREENROOM_KAFKA_KEY_PASSWORD"))
        if tls or ca or certificate
        else None,
        sasl=sasl,
    )


with_cluster = options_for("kafka", _cluster)


@with_cluster
def _intake(
    kafka: "KafkaSettings | None" = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            envvar="GREENROOM_KAFKA_FROM",
            metavar="TIME",
            help="Where to begin partitions that have no committed offset: a time, or an age such as 30d.",
        ),
    ] = None,
    registry: Annotated[
        str | None, setting("--schema-registry", "The registry for Avro, Protobuf and JSON Schema.", metavar="URL")
    ] = None,
    registry_ca: Annotated[
        Path | None, setting("--schema-registry-ca", "The registry's CA, in place of the system's (PEM).")
    ] = None,
) -> "KafkaSettings | None":
    if kafka is None:
        return None
    from consumers.kafka.settings import RegistrySettings, Tls

    if registry:
        variable = "GREENROOM_SCHEMA_REGISTRY_USER"
        login = _login(os.environ.get(variable), variable, "GREENROOM_SCHEMA_REGISTRY_PASSWORD")
        # A registry that asks for a client certificate is shown the one for the brokers.
        kafka = replace(kafka, registry=RegistrySettings(registry, login, replace(kafka.tls or Tls(), ca=registry_ca)))
    return replace(kafka, start_time=_start_time(start, time.time()) if start else None)


with_intake = options_for("kafka", _intake)


def _start_time(text: str, now: float) -> float:
    try:
        return max(now - parse_duration(text.strip().removesuffix("ago")), 0)
    except ValueError:
        pass
    try:
        start = parse_time(text)
    except ValueError:
        raise InputError(f'--from "{text}" is neither a time (2026-12-01T09:30:00Z) nor an age (30d)') from None
    if start > now:
        raise InputError(f"--from {format_time(start)} is in the future; a time without a zone is UTC")
    return start


def _bearer(
    login: "Login | None", url: str | None, scope: str | None, ca: Path | None, file: Path | None, extras: str | None
) -> "OAuthBearer":
    from consumers.kafka.oauth import token_source
    from consumers.kafka.settings import ClientCredentials, OAuthBearer

    if file:
        if login or url or scope or ca:
            raise InputError(
                "--kafka-oauth-token-file takes the place of --kafka-user, its password, "
                "and the token endpoint's URL, scope and CA; leave out the file, or those"
            )
        return OAuthBearer(file, _extensions(extras))
    if not (url and login):
        raise InputError(
            "OAUTHBEARER needs --kafka-oauth-url, the client's id in --kafka-user and its secret in "
            "GREENROOM_KAFKA_PASSWORD, or else --kafka-oauth-token-file"
        )
    client = ClientCredentials(url, login, scope, ca)
    token_source(client)  # A wrong URL or CA is named now, even if no client connects until later.
    return OAuthBearer(client, _extensions(extras))


def _extensions(text: str | None) -> tuple[tuple[str, str], ...]:
    """By the rules of RFC 7628. A value may hold commas, as a list of Confluent's identity pools does."""
    pairs: dict[str, str] = {}
    for part in re.split(r",(?=[^,]*=)", text.strip(", \r\n")) if text else ():
        key, _, value = map(str.strip, part.partition("="))
        if not (re.fullmatch("[A-Za-z]+", key) and re.fullmatch("[ -~]+", value)) or key in ("auth", *pairs):
            raise InputError(
                "write --kafka-oauth-extensions as key=value,key=value, with values in ASCII, "
                'and keys that are all letters, differ, and are not "auth"'
            )
        pairs[key] = value
    return tuple(pairs.items())


def _login(user: str | None, user_from: str, variable: str) -> "Login | None":
    from consumers.kafka.settings import Login

    password = read_secret(variable)
    if user and password:
        return Login(user, password)
    if user:
        raise InputError(f"{user_from} has no password; set {variable}, or name a file in {variable}_FILE")
    if password:
        raise InputError(f"{variable} has no user; set {user_from}")
    return None
