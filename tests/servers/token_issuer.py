"""An OAuth token endpoint for the client-credentials grant, which signs real JWTs."""

import base64
import hashlib
import json
import ssl
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote_plus

import jwt
import trustme
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tests.servers.server import HOST

ISSUER, AUDIENCE, SCOPE = "https://issuer.example", "kafka", "kafka:read kafka:write"
#: With what a Basic header has to escape.
CLIENT, SECRET = "urn:greenroom", "only+for/these:tests%"


class SigningKey:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        # As Kubernetes names a key, so that an API server can sign with this one.
        public = self._key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self._id = base64.urlsafe_b64encode(hashlib.sha256(public).digest()).decode().rstrip("=")

    def pem(self) -> bytes:
        return self._key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())

    def jwks(self) -> str:
        public = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return json.dumps({"keys": [public | {"kid": self._id, "use": "sig", "alg": "ES256"}]})

    def token(self, seconds: float = 3600, **claims: Any) -> str:
        now = time.time()
        usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": CLIENT, "jti": uuid.uuid4().hex, "iat": int(now)}
        return jwt.encode(usual | {"exp": int(now + seconds) + 1} | claims, self._key, "ES256", {"kid": self._id})


class TokenIssuer:
    """Its tokens last `seconds`. With an `authority` it speaks TLS.

    While `answer` is set, that is its status and body. While `open` is clear, it hangs.
    """

    def __init__(self, key: SigningKey, seconds: float = 3600, authority: trustme.CA | None = None) -> None:
        self.key, self.seconds = key, seconds
        self.answer: tuple[int, Any] | None = None
        self.open = threading.Event()
        self.open.set()
        self.requests: list[dict[str, str]] = []
        self.issued: list[str] = []
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                is_form = self.headers["Content-Type"] == "application/x-www-form-urlencoded"
                issuer.requests.append(form := dict(parse_qsl(body)) if is_form else {})
                issuer.open.wait()
                status, answer = issuer.answer or issuer._grant(form, self.headers["Authorization"])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self._server.handle_error = lambda *_: None  # A client that has given up.
        if authority:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(HOST).configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        # No two have one URL, since a process keeps its token for each.
        self.url = f"{'https' if authority else 'http'}://{HOST}:{self._server.server_port}/{uuid.uuid4().hex}/token"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def _grant(self, form: dict[str, str], authorization: str) -> tuple[int, Any]:
        login = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if tuple(map(unquote_plus, login.split(":", 1))) != (CLIENT, SECRET):
            return 401, {"error": "invalid_client", "error_description": f"Not known: {login}"}
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        if form.get("scope", SCOPE) != SCOPE:
            return 400, {"error": "invalid_scope"}
        self.issued.append(token := self.key.token(self.seconds))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}
