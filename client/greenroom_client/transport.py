"""One POST, within one deadline. Whatever goes wrong is a `Fault`."""

import asyncio
import io
import json
import math
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import aiohttp

FaultCode = Literal[
    "timeout",
    "unreachable",
    "server_error",
    "overloaded",
    "unauthorised",
    "not_found",
    "bad_request",
    "refused",
    "bad_answer",
    "suspended",
    "client_error",
]

_CODES: dict[int, FaultCode] = {
    400: "bad_request",
    401: "unauthorised",
    403: "unauthorised",
    404: "not_found",
    408: "timeout",
    409: "refused",
    413: "bad_request",
    422: "bad_request",
    429: "overloaded",
}
_LARGEST_ANSWER = 32 * 1024 * 1024
_LONGEST_RETRY_AFTER = 300.0
#: Shorter than the server's five seconds, so that no request sets out on a connection that is being closed.
_KEEP_ALIVE = 3.0


class Fault(Exception):
    """Its message is fit for a log: it has no token, and nothing of a request's or an answer's body."""

    def __init__(self, code: FaultCode, message: str) -> None:
        super().__init__(message)
        self.code: FaultCode = code
        self.status: int | None = None
        self.detail = ""
        self.retry_after = 0.0

    @property
    def reason(self) -> str:
        """With the server's own words, which may quote the request."""
        return f"{self}: {self.detail}" if self.detail else str(self)


def late(seconds: float) -> Fault:
    return Fault("timeout", f"Greenroom did not answer within {seconds:g} s")


def garbled() -> Fault:
    return Fault("bad_answer", "the answer is not Greenroom's")


def back_off(failures: int, first: float, longest: float) -> float:
    """With jitter, so that many processes do not come back at once."""
    return min(first * 2.0 ** min(failures - 1, 20), longest) * random.uniform(0.5, 1)


class Transport:
    """A pool of connections. Only for the background thread."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._session: aiohttp.ClientSession | None = None

    async def post(self, path: str, token: str, body: bytes, seconds: float) -> Any:
        """The JSON of an answer with the status 200. The request is sent at most once."""
        if self._session is None:
            connector = aiohttp.TCPConnector(keepalive_timeout=_KEEP_ALIVE)
            self._session = aiohttp.ClientSession(connector=connector)
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.post(
                    f"{self._url}/v1/{path}",
                    data=io.BytesIO(body),
                    headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                    allow_redirects=False,
                    # It runs out first, which tells a request that never left from one that may have arrived.
                    timeout=aiohttp.ClientTimeout(connect=0.9 * seconds, ceil_threshold=math.inf),
                ) as response,
            ):
                answer = await _read(response)
        except aiohttp.ConnectionTimeoutError:
            raise Fault("timeout", f"there was no connection to Greenroom within {seconds:g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise Fault("unreachable", f"Greenroom cannot be reached ({type(error.os_error).__name__})") from None
        except TimeoutError:
            raise late(seconds) from None
        except Exception as error:  # Its message may quote a header.
            raise Fault("unreachable", f"the connection failed ({type(error).__name__})") from None
        if response.status != 200:
            raise _fault_of(response, answer)
        if not isinstance(answer, dict):
            raise garbled()
        return answer

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


async def _read(response: aiohttp.ClientResponse) -> Any:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > _LARGEST_ANSWER:
            return None
    with suppress(ValueError, RecursionError):
        return json.loads(body)
    return None


def _fault_of(response: aiohttp.ClientResponse, answer: Any) -> Fault:
    status = response.status
    code = _CODES.get(status, "server_error" if status >= 500 else "bad_answer")
    fault = Fault(code, f"Greenroom answered {status}")
    fault.status, fault.retry_after = status, _seconds(response.headers.get("Retry-After", ""))
    if isinstance(answer, dict) and isinstance(answer.get("detail"), str):
        fault.detail = answer["detail"]
    return fault


def _seconds(retry_after: str) -> float:
    with suppress(ValueError, OverflowError):
        is_count = retry_after.isdecimal()
        seconds = float(retry_after) if is_count else parsedate_to_datetime(retry_after).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
    return 0
