"""A stand-in for a schema registry, with the routes of Confluent's API and of Apicurio's that Greenroom reads.

Confluent's own serializers can register their schemas with it.
"""

import base64
import io
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID

import fastavro
import trustme

from tests.servers.server import HOST

#: What Apicurio's global id of a schema is greater than its content id by. Its GUID is its content id as a number.
GLOBAL = 100


def record(name: str, **fields: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in fields.items()]}


def frame(id: int, payload: bytes) -> bytes:
    return b"\0" + id.to_bytes(4) + payload


def avro(schema: Any, value: Any) -> bytes:
    payload = io.BytesIO()
    fastavro.schemaless_writer(payload, schema, value)
    return payload.getvalue()


class SchemaRegistry:
    """While `fault` is set, it is the status of every answer. With an `authority` it speaks TLS.

    A Protobuf schema is registered as its descriptor. That is served on request if it `serializes`, and else a text.
    """

    def __init__(self, login: str | None = None, authority: trustme.CA | None = None) -> None:
        self.fault: int | None = None
        self.serializes = True
        self.requests: list[str] = []
        self._authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self._schemas: list[dict[str, Any]] = []
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._reply(*registry._answer(self.path, self.headers["Authorization"]))

            def do_POST(self) -> None:
                subject = unquote(urlsplit(self.path).path.split("/")[2])
                posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self._reply(200, registry._add({"subject": subject, "version": 1} | posted))

            def _reply(self, status: int, answer: Any) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.end_headers()
                self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if authority:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(HOST).configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if authority else 'http'}://{HOST}:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema: Any, subject: str = "value", type: str = "AVRO", uses: tuple[str, ...] = ()) -> int:
        """Gives the id. Every schema is version 1 of its subject, and `uses` are the subjects that it refers to."""
        entry = {"subject": subject, "version": 1, "schema": schema if isinstance(schema, str) else json.dumps(schema)}
        if type != "AVRO":
            entry["schemaType"] = type
        if uses:
            entry["references"] = [{"name": each, "subject": each, "version": 1} for each in uses]
        self._schemas.append(entry)
        return len(self._schemas)

    def _add(self, entry: dict[str, Any]) -> dict[str, Any]:
        if entry not in self._schemas:
            self._schemas.append(entry)
        id = self._schemas.index(entry) + 1
        return entry | {"id": id, "guid": str(UUID(int=id))}

    def _in_format(self, entry: dict[str, Any], path: str) -> tuple[int, Any]:
        """Redpanda refuses the format for a schema of another type."""
        is_serialized = self.serializes and parse_qs(urlsplit(path).query).get("format") == ["serialized"]
        if entry.get("schemaType") != "PROTOBUF":
            return (501, {"error_code": 501}) if is_serialized else (200, entry)
        return 200, entry if is_serialized else entry | {"schema": 'syntax = "proto3";\n'}

    def _answer(self, path: str, authorization: str | None) -> tuple[int, Any]:
        self.requests.append(path)
        if status := self.fault or (authorization != self._authorization and 401):
            return status, {"error_code": status, "message": "No"}
        match urlsplit(path).path.removeprefix("/apis/ccompat/v7").split("/")[1:]:
            case ["apis", "registry", api, *route]:
                return self._as_apicurio(api, route)
            case ["schemas", "guids", guid] if 0 < UUID(guid).int <= len(self._schemas):
                return self._in_format(self._schemas[UUID(guid).int - 1], path)
            case ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["schemas", "ids", id] if 0 < int(id) <= len(self._schemas):
                return self._in_format(self._schemas[int(id) - 1], path)
            case ["schemas", "ids" | "guids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions", "1"]:
                found = [each for each in self._schemas if each["subject"] == unquote(subject)]
                return self._in_format(found[0], path) if found else (404, {"error_code": 40401})
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _as_apicurio(self, api: str, route: list[str]) -> tuple[int, Any]:
        match route:
            case ["system", "info"]:
                return 200, {"name": "Apicurio Registry"}
            case ["ids", space, id, *rest]:
                number = int(id) - (GLOBAL if space == "globalIds" else 0)
                found = [each for at, each in enumerate(self._schemas, 1) if at == number]
            case ["groups", "default", "artifacts", name, "versions", "1", *rest] if rest or api == "v2":
                found = [each for each in self._schemas if each["subject"] == unquote(name)]
            case _:
                return 404, {"error_code": 404, "name": "NotFoundException"}
        if not found:
            return 404, {"error_code": 404, "name": "ArtifactNotFoundException"}
        if rest == ["references"]:
            uses = found[0].get("references", ())
            return 200, [{"groupId": None, "artifactId": each["subject"], "version": "1"} for each in uses]
        return 200, found[0]["schema"].encode()
