"""A schema registry that speaks Confluent's API or Apicurio's, and the values that are framed for it."""

import logging
import re
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote
from uuid import UUID

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from consumers.kafka.avro import AvroSchema
from consumers.kafka.plain_values import as_base64
from consumers.kafka.settings import RegistrySettings
from consumers.kafka.tls import tls_context
from shadow import limits
from shadow.errors import InputError, RecordError, Unavailable
from shadow.json_values import load_json, load_plain_json
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer
from shadow.records.parsing import dump_event

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 4
CACHED_SCHEMAS = 1000
REFERENCES = 100
#: An id that could not be used is asked for again after this long. Until then, its messages cost no request.
FORGET_SECONDS = 10

_NOT_FOUND = (40401, 40402, 40403)  # The registry's own codes: no such subject, version or schema.
_NOT_IN_APICURIO = re.compile(rb"(Artifact|Content|Version)NotFoundException")
_APICURIO = re.compile(r"(?P<root>.*)/apis/(?:registry/(?P<own>v[23])|ccompat/v\d+)")
_PROTO_FILE = re.compile(rb"^[ \t]*(syntax ?=|edition ?=|message )", re.MULTILINE)
#: A Protobuf schema then comes as its descriptor in base64, in place of its text.
_SERIALIZED = "format=serialized"

#: The first byte of a frame, before an id and before a GUID.
MAGIC, GUID_MAGIC = b"\0", b"\1"

Part = Literal["key", "value"]
_ToJson = Callable[[bytes], bytes]
_Answer = TypeVar("_Answer")


class SchemaId(NamedTuple):
    #: Confluent's two, and Apicurio's, which number the same schemas differently.
    space: Literal["id", "guid", "globalId", "contentId"]
    value: int | UUID

    def __str__(self) -> str:
        return f"schema {self.value}" if self.space in ("id", "guid") else f"schema with {self.space} {self.value}"


class Frame(NamedTuple):
    id: SchemaId
    #: What follows the id. For Protobuf, it begins with the indexes of the message's type, in a header too.
    rest: bytes = b""


def frame_in_headers(headers: Iterable[tuple[str, bytes | None]], part: Part) -> Frame | None:
    """Find a schema's id in the headers. With one, the value holds none, even if it begins with a zero."""
    last = {name: value for name, value in headers if value and name.startswith(("__", "apicurio."))}
    if framed := last.get(f"__{part}_schema_id"):
        return _split_frame(framed, f"the header __{part}_schema_id")
    for space in ("globalId", "contentId"):
        if number := last.get(name := f"apicurio.{part}.{space}"):
            if len(number) not in (4, 8) or number[0] > 0x7F:
                raise RecordError(f"the header {name} holds no schema's id")
            return Frame(SchemaId(space, int.from_bytes(number)))
    if f"apicurio.{part}.artifactId" in last or f"apicurio.{part}.contentHash" in last:
        raise RecordError("the headers name the schema without an id; set apicurio.registry.use-id on the producer")
    return None


def _split_frame(framed: bytes, what: str = "the record") -> Frame:
    """Four bytes of zeros are no id, but the upper half of the eight that Apicurio 2 writes."""
    is_long = framed.startswith(MAGIC * 5) and len(framed) >= 9
    end = 17 if framed.startswith(GUID_MAGIC) else 9 if is_long else 5
    if len(framed) < end:
        raise RecordError(f"{what} begins like a schema registry's frame, and is too short for one")
    if end == 17:
        return Frame(SchemaId("guid", UUID(bytes=framed[1:end])), framed[end:])
    # Asked for a negative id, a registry answers as if its address were wrong, and intake would wait for ever.
    if not framed.startswith(MAGIC) or not 0 <= (number := int.from_bytes(framed[1:end], signed=True)) < 2**31:
        raise RecordError(f"{what} begins like a schema registry's frame, and holds no schema's id")
    return Frame(SchemaId("globalId" if is_long else "id", number), framed[end:])


class _Reference(BaseModel):
    name: str = ""
    subject: str
    version: int


class _Artifact(BaseModel):
    """A reference, as Apicurio gives it."""

    group: str | None = Field(None, alias="groupId")
    id: str = Field(alias="artifactId")
    version: str


class _Schema(BaseModel):
    text: str = Field(alias="schema")
    type: str | None = Field(None, alias="schemaType")
    references: list[_Reference] | None = None


class Registry:
    """Turns framed values into JSON. Each schema is fetched when it is first needed, and then kept."""

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            self._address = Address.parse(settings.url.rstrip("/"), {})
            if "@" in settings.url:
                raise InputError
        except InputError:
            # Not quoted, since it may hold a password.
            raise InputError(
                "write the schema registry's address as https://host:port, and put a login into "
                "GREENROOM_SCHEMA_REGISTRY_USER and GREENROOM_SCHEMA_REGISTRY_PASSWORD"
            ) from None
        self._name = f"the schema registry at {settings.url}"
        self._tls = tls_context(settings.tls) if self._address.url.startswith("https") else None
        found = _APICURIO.fullmatch(self._address.url)
        #: Apicurio's own API. Its copy of Confluent's knows only one of its two kinds of id, and a setting says which.
        self._apicurio = found and f"{found['root']}/apis/registry/{found['own'] or 'v2'}"
        self._speaks_only_apicurio = bool(found and found["own"])
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.1"}
        if login := settings.login:
            self._headers["Authorization"] = f"Basic {as_base64(f'{login.user}:{login.password}'.encode())}"
        self._known: dict[SchemaId, _ToJson] = {}
        self._unusable: dict[SchemaId, tuple[str, float]] = {}

    def verify(self) -> None:
        """Raise `InputError` for a wrong login, CA or path. A registry that is merely down may come back."""
        try:
            status, _ = self._get(
                self._address.url + ("/system/info" if self._speaks_only_apicurio else "/schemas/types")
            )
        except Unavailable as error:
            if isinstance(error.__cause__, NoAnswer) and error.__cause__.kind is ssl.SSLCertVerificationError:
                raise InputError(f"{error}; check its host name, or give its CA with --schema-registry-ca") from None
            log.warning("Framed records will wait: %s", error)
            return
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND) or 300 <= status < 400:
            raise InputError(self._answered(status))

    def to_json(self, raw: bytes, header: Frame | None = None) -> bytes:
        """Decode a value, which is framed unless a `header` is. A fault of the registry raises `Unavailable`."""
        id, payload = (header.id, header.rest + raw) if header else _split_frame(raw)
        if self._is_apicurios(id) and payload.startswith(b"{") and load_plain_json(payload) is not None:
            return payload  # Its API does not always tell a JSON Schema from Avro's.
        try:
            return (self._known.get(id) or self._learn(id))(payload)
        except RecordError as error:
            raise RecordError(f"{id}: {error}") from None

    def _is_apicurios(self, id: SchemaId) -> bool:
        return self._speaks_only_apicurio or bool(self._apicurio and id.space in ("globalId", "contentId"))

    def _learn(self, id: SchemaId) -> _ToJson:
        cause, until = self._unusable.get(id, ("", 0.0))
        if time.monotonic() < until:
            raise RecordError(cause)
        for cache in (self._known, self._unusable):
            if len(cache) >= CACHED_SCHEMAS:
                del cache[next(iter(cache))]
        try:
            self._known[id] = self._compile(id)
        except RecordError as error:
            self._unusable[id] = str(error), time.monotonic() + FORGET_SECONDS
            raise
        return self._known[id]

    def _compile(self, id: SchemaId) -> _ToJson:
        if self._is_apicurios(id):
            if id.space == "guid":
                raise RecordError("Apicurio's API knows no GUIDs")
            url = f"{self._apicurio}/ids/{'globalIds' if id.space == 'globalId' else 'contentIds'}/{id.value}"
            *references, root = self._with_artifacts(url, url, "it", set())
            return _as_json(AvroSchema(root, references).decode)
        path = f"/schemas/{'guids' if id.space == 'guid' else 'ids'}/{id.value}"
        match (schema := self._schema(path, "it")).type:
            case "JSON":
                return bytes  # The payload is JSON already, and the mapping checks what it needs of it.
            case None | "AVRO":
                references = [_parsed(text) for _, text in self._references(schema, set())]
                return _as_json(AvroSchema(_parsed(schema.text), references).decode)
            case "PROTOBUF":
                from consumers.kafka.protobuf import ProtobufSchema  # The library is slow to load.

                # Asked for only now, since some registries refuse this format for a schema of another type.
                schema = self._schema(f"{path}?{_SERIALIZED}", "it")
                files = dict(self._references(schema, set(), f"&{_SERIALIZED}"))
                return _as_json(ProtobufSchema(schema.text, files).decode)
            case other:
                raise RecordError(f"it is {other.title()[:40]}, and only Avro, Protobuf and JSON Schema are read")

    def _references(self, schema: _Schema, seen: set[str], query: str = "") -> Iterator[tuple[str, str]]:
        """Yield the name and text of all that the schema needs, each after those that it needs itself."""
        for reference in schema.references or ():
            # A version that was deleted softly still describes the records that were written with it.
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true{query}"
            if _is_new(path, seen):
                needed = self._schema(path, f"its reference to version {reference.version} of {reference.subject}")
                yield from self._references(needed, seen, query)
                yield reference.name, needed.text

    def _with_artifacts(self, url: str, content_url: str, what: str, seen: set[str]) -> list[Any]:
        """An Avro schema from Apicurio, after all that it needs. It serves the list of references apart."""
        if _PROTO_FILE.search(content := self._fetch(content_url, what)):
            raise RecordError("it is Protobuf, which is read only in Confluent's format and through Confluent's API")
        schema, parsed = _parsed(content), []
        for each in self._read(TypeAdapter(list[_Artifact]), self._fetch(f"{url}/references", what)):
            group, artifact, version = (
                quote(part, safe="") for part in (each.group or "default", each.id, each.version)
            )
            url = f"{self._apicurio}/groups/{group}/artifacts/{artifact}/versions/{version}"
            if _is_new(url, seen):
                content_url = f"{url}/content" if str(self._apicurio).endswith("v3") else url
                what = f"its reference to version {each.version} of {each.id}"
                parsed += self._with_artifacts(url, content_url, what, seen)
        return [*parsed, schema]

    def _schema(self, path: str, what: str) -> _Schema:
        return self._read(TypeAdapter(_Schema), self._fetch(self._address.url + path, what))

    def _read(self, form: TypeAdapter[_Answer], body: bytes) -> _Answer:
        try:
            return form.validate_json(body)
        except ValidationError:
            raise Unavailable(f"{self._name} answered with something that is not a schema") from None

    def _fetch(self, url: str, what: str) -> bytes:
        status, body = self._get(url)
        if status == HTTPStatus.NOT_FOUND and (_error_code(body) in _NOT_FOUND or _NOT_IN_APICURIO.search(body)):
            raise RecordError(f"{what} is not in {self._name}")
        # Whatever else goes wrong, a proxy's 404 or a revoked key, says nothing about the record.
        if status != HTTPStatus.OK:
            raise Unavailable(self._answered(status))
        if len(body) > limits.RECORD_BYTES:
            raise RecordError(f"{what} is larger than the limit of 4 MiB")
        return body

    def _get(self, url: str) -> tuple[int, bytes]:
        address = replace(self._address, url=url, headers=self._headers)
        try:
            return call(address, None, TIMEOUT_SECONDS, tls=self._tls, read=limits.RECORD_BYTES + 1)[:2]
        except NoAnswer as error:
            raise Unavailable(f"{self._name} cannot be reached: {error}") from error

    def _answered(self, status: int) -> str:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = "; check GREENROOM_SCHEMA_REGISTRY_USER and GREENROOM_SCHEMA_REGISTRY_PASSWORD"
        else:
            advice = "; check the address" if status <= HTTPStatus.NOT_FOUND else ""
        return f"{self._name} answered {status}{advice}"


def _as_json(decode: Callable[[bytes], object]) -> _ToJson:
    return lambda payload: dump_event(decode(payload))


def _is_new(reference: str, seen: set[str]) -> bool:
    if reference in seen:
        return False
    seen.add(reference)
    if len(seen) > REFERENCES:
        raise RecordError(f"it has more references than the limit of {REFERENCES}")
    return True


def _parsed(schema: str | bytes) -> Any:
    try:
        return load_json(schema, dict)
    except ValueError as error:
        raise RecordError(f"it is not a valid Avro schema: {error}") from None


def _error_code(body: bytes) -> object:
    try:
        answer = load_json(body)
    except ValueError:
        return None
    return answer.get("error_code") if isinstance(answer, dict) else None
