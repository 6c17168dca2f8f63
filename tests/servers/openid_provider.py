"""A real OpenID provider, with a certificate from a CA of its own."""

import json
from pathlib import Path
from typing import Any

import jwt
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.servers.server import HOST, INSTALLED, Server

#: It has to be escaped in a header, and in a form.
CLIENT_SECRET = "a secret: 100% +odd/&="


class OpenIdProvider(Server):
    """Knows two clients: `greenroom` has a secret and gets refresh tokens, and `public` has neither.

    Its ID tokens last five minutes. Unless `conformIdTokenClaims` is turned off, only userinfo tells the groups.
    """

    name = "openid"

    def __init__(self, callback: str, secret_by: str = "client_secret_basic", **configuration: Any) -> None:
        super().__init__()
        self.url = f"https://{HOST}:{self.port}"
        confidential = {"client_secret": CLIENT_SECRET, "grant_types": ["authorization_code", "refresh_token"]}
        clients = [
            {"client_id": "greenroom", "token_endpoint_auth_method": secret_by, **confidential},
            {"client_id": "public", "token_endpoint_auth_method": "none"},
        ]
        self._configuration = configuration | {
            "clients": [each | {"redirect_uris": [callback]} for each in clients],
            "clientAuthMethods": [secret_by, "none"],
        }

    @property
    def ca(self) -> Path:
        return self.folder / "ca.pem"

    def knows(self, **groups: list[str]) -> None:
        """From now on, these are all the people there are. Each has the address NAME@example.com."""
        (self.folder / "people.json").write_text(json.dumps(groups))

    def _prepare(self) -> None:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(self.folder / "identity.pem")
        key = jwt.algorithms.RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 2048), as_dict=True)
        del key["key_ops"]  # The provider refuses a key that has it.
        settings = {
            "installed": str(INSTALLED / "openid" / "package.json"),
            "host": HOST,
            "port": self.port,
            "issuer": self.url,
            "configuration": self._configuration | {"jwks": {"keys": [key]}},
        }
        (self.folder / "settings.json").write_text(json.dumps(settings))
        self.knows()

    def _command(self) -> list[str | Path]:
        return [INSTALLED / "node", Path(__file__).with_suffix(".mjs")]

    def _answers(self) -> bool:
        return self._takes_connections()
