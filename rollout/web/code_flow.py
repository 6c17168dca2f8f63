"""The console as a client of the OIDC issuer: the authorization code flow with PKCE, and refresh tokens.

It raises as `Issuer` does, and waits on the network, so call it by way of `CodeFlow.run`.
"""

import asyncio
import hashlib
import hmac
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, Field, ValidationError

from rollout.api.single_sign_on import Claims, ConsoleClient, Issuer
from shadow.json_values import load_plain_json
from shadow.network.faults import BadReply, PassingFault, answered
from shadow.network.oauth import client_login, error_code
from shadow.wording import clipped

T = TypeVar("T")

#: Seconds for which a login waits for all of its requests to the issuer.
_PATIENCE = 15
_CHECK_CLIENT = "check --oidc-client-id and GREENROOM_OIDC_CLIENT_SECRET"
#: By the error codes of RFC 6749. Nothing else of the token endpoint's refusal is quoted: it may repeat the request.
_REFUSALS = {
    "invalid_client": f"does not know this client or its secret; {_CHECK_CLIENT}",
    "invalid_grant": "says that this login has expired, or was used already",
    "invalid_request": f"did not take the request (invalid_request); {_CHECK_CLIENT}",
    "invalid_scope": "does not give this client the scopes that it asked for; check --oidc-scopes",
    "unauthorized_client": f"does not let this client log people in; {_CHECK_CLIENT}",
}


@dataclass(frozen=True, slots=True)
class LoginAttempt:
    """One trip to the issuer. All of it follows from a secret in the browser's cookie, so any replica can end it."""

    secret: str = field(default_factory=secrets.token_urlsafe, repr=False)

    @property
    def state(self) -> str:
        return self._derived(b"state")

    @property
    def nonce(self) -> str:
        return self._derived(b"nonce")

    @property
    def verifier(self) -> str:
        return self._derived(b"verifier")

    def _derived(self, purpose: bytes) -> str:
        return _base64(hmac.digest(self.secret.encode(), purpose, "sha256"))


class TokenAnswer(BaseModel):
    access_token: str = Field(repr=False)
    id_token: str | None = Field(None, repr=False)
    refresh_token: str | None = Field(None, repr=False)


class CodeFlow:
    def __init__(self, issuer: Issuer, client: ConsoleClient) -> None:
        self.issuer, self.client = issuer, client
        # Anyone can begin logins that wait for a silent issuer. They must not take the threads of `admit` and `halt`.
        self._threads = ThreadPoolExecutor(8, "login")

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._threads.submit(work)), _PATIENCE)
        except TimeoutError:
            raise PassingFault(f"has not answered within {_PATIENCE} s") from None

    def address_for(self, attempt: LoginAttempt, callback: str, *, asks_again: bool) -> str:
        """Where the browser logs in. With `asks_again`, the issuer's own session is not enough for that."""
        about = self.issuer.metadata()
        offered = about.scopes_supported or ("email", "profile")
        scopes = self.client.scopes or [each for each in ("email", "profile", "groups") if each in offered]
        query = {
            "response_type": "code",
            "client_id": self.client.id,
            "redirect_uri": callback,
            "scope": " ".join(dict.fromkeys(["openid", *scopes])),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": _base64(hashlib.sha256(attempt.verifier.encode()).digest()),
            "code_challenge_method": "S256",
        } | ({"prompt": "login"} if asks_again else {})
        joint = "&" if "?" in about.authorization_endpoint else "?"
        return about.authorization_endpoint + joint + urlencode(query, quote_via=quote)

    def finish(self, attempt: LoginAttempt, callback: str, answer: Mapping[str, str]) -> tuple[Claims, str | None]:
        """Who has logged in, and their refresh token. `answer` is the query with which the browser came back."""
        form = {"code": self._code_in(answer), "redirect_uri": callback, "code_verifier": attempt.verifier}
        tokens = self._tokens({"grant_type": "authorization_code", **form})
        if not tokens.id_token:
            raise BadReply("sent no ID token; let this client have the scope openid")
        claims = self._identity(tokens.id_token)
        if claims.get("nonce") != attempt.nonce:
            raise BadReply("sent the ID token of another login")
        return self._with_groups(claims, tokens), tokens.refresh_token

    def refresh(self, refresh_token: str) -> TokenAnswer:
        return self._tokens({"grant_type": "refresh_token", "refresh_token": refresh_token})

    def claims_after(self, refreshed: TokenAnswer, subject: str) -> Claims:
        """What the issuer now says about the person."""
        claims = self._identity(refreshed.id_token) if refreshed.id_token else {"sub": subject}
        if claims["sub"] != subject:
            raise BadReply("sent the ID token of another person")
        claims = self._with_groups(claims, refreshed)
        if not (refreshed.id_token or self.issuer.tells_groups(claims)):  # They may be in its ID tokens only.
            raise PassingFault("sent neither an ID token nor groups")
        return claims

    def _code_in(self, answer: Mapping[str, str]) -> str:
        about = self.issuer.metadata()
        # RFC 9207. An issuer that promises to name itself must do so.
        unnamed = None if about.authorization_response_iss_parameter_supported else about.issuer
        if answer.get("iss", unnamed) != about.issuer:
            raise BadReply("is not named as the sender of this answer", 400)
        if error := answer.get("error"):
            if error in ("server_error", "temporarily_unavailable"):
                raise PassingFault(f"has a fault of its own ({error})")
            said = clipped(": ".join(filter(None, (error, answer.get("error_description")))), 300)
            advice = "; check --oidc-scopes" if error == "invalid_scope" else ""
            raise BadReply(f"did not log you in ({said}){advice}", 403)
        if not answer.get("code"):
            raise BadReply("sent you back without a code", 400)
        return answer["code"]

    def _tokens(self, form: dict[str, str]) -> TokenAnswer:
        about, client, headers = self.issuer.metadata(), self.client, {}
        if client.secret and about.takes("client_secret_basic"):
            headers = client_login(client.id, client.secret)
        else:
            form = form | {"client_id": client.id} | ({"client_secret": client.secret} if client.secret else {})
        answer = self.issuer.ask(about.token_endpoint, headers, form)
        if not answer.is_success:
            code = error_code(answer.body)
            raise BadReply(_REFUSALS.get(code, answered(answer.status)), 400 if code == "invalid_grant" else 502)
        try:
            return TokenAnswer.model_validate_json(answer.body)
        except ValidationError:
            raise PassingFault("answered with something that is not a token") from None

    def _identity(self, id_token: str) -> Claims:
        claims = self.issuer.verified(id_token, self.client.id)
        is_ours_alone = claims["aud"] in (self.client.id, [self.client.id])
        if claims.get("azp", self.client.id if is_ours_alone else None) != self.client.id:
            raise BadReply("sent an ID token that was made for another client")
        return claims

    def _with_groups(self, claims: Claims, tokens: TokenAnswer) -> Claims:
        """An issuer may keep its ID tokens small, and tell the rest only at its userinfo endpoint."""
        if self.issuer.tells_groups(claims) or not (url := self.issuer.metadata().userinfo_endpoint):
            return claims
        answer = self.issuer.ask(url, {"Authorization": f"Bearer {tokens.access_token}"})
        if not answer.is_success:
            raise BadReply(f"put no groups in the ID token, and its userinfo endpoint {answered(answer.status)}")
        if not isinstance(told := load_plain_json(answer.body), dict):
            raise BadReply("did not answer in plain JSON at its userinfo endpoint; have it not sign that answer")
        if told.get("sub") != claims["sub"]:
            raise BadReply("told of another person at its userinfo endpoint")
        # An address counts as verified only on the word of the answer that it came in.
        about_mail = ("email", "email_verified", "xms_edov")
        mail = told if "email_verified" in told else claims
        kept = {name: value for name, value in (claims | told).items() if name not in about_mail}
        return kept | {name: mail[name] for name in about_mail if name in mail} | {"exp": claims.get("exp", 0)}


def _base64(raw: bytes) -> str:
    return urlsafe_b64encode(raw).rstrip(b"=").decode()
