"""What every client of a token endpoint needs, by RFC 6749."""

from urllib.parse import quote

from urllib3.util import make_headers

from shadow.json_values import load_plain_json


def client_login(id: str, secret: str) -> dict[str, str]:
    """The header for `client_secret_basic`. By section 2.3.1, both parts are escaped before they are joined."""
    return make_headers(basic_auth=f"{quote(id, safe='')}:{quote(secret, safe='')}")


def error_code(refusal: bytes) -> str:
    """The `error` of a refusal's body, or nothing if that is no JSON object."""
    body = load_plain_json(refusal)
    return str(body.get("error")) if isinstance(body, dict) else ""
