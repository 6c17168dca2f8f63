"""Webhooks, signed as Standard Webhooks has it."""

import base64
import hmac
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from consumers.outbox.queue import Deliveries, SendFailure, StoredMessage
from shadow.errors import InputError
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer
from shadow.section import expand_secrets

TIMEOUT = 10.0
#: After this no further message is begun, so that the lease holds and newer, more urgent ones can go first.
ROUND_SECONDS = 2.0
CONNECTIONS = 8
SHORTEST_KEY = 16


class WebhookCarrier:
    def __init__(self, url: str, secret: str) -> None:
        self._address = Address.from_contract(url, {})
        self._key = _signing_key(secret)
        self._pool = self._address.connections(maxsize=CONNECTIONS)

    def deliver(self, messages: Sequence[StoredMessage]) -> Deliveries:
        """Post several messages at once, but those of one key in order."""
        deliveries: Deliveries = {}
        deadline, is_down = time.monotonic() + ROUND_SECONDS, threading.Event()
        by_key: dict[str, list[StoredMessage]] = {}
        for message in messages:
            by_key.setdefault(message.key, []).append(message)

        def post_in_order(queue: list[StoredMessage]) -> None:
            for message in queue:
                if is_down.is_set() or time.monotonic() > deadline:
                    return
                deliveries[message.id] = failure = self._post(message)
                if failure and failure.is_outage:
                    is_down.set()

        with ThreadPoolExecutor(CONNECTIONS, "webhook") as threads:
            list(threads.map(post_in_order, by_key.values()))
        return deliveries

    def close(self) -> None:
        self._pool.clear()

    def _post(self, message: StoredMessage) -> SendFailure | None:
        body, now = message.body.encode(), str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{message.id}.{now}.".encode() + body, "sha256"))
        headers = {"webhook-id": message.id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature.decode()}"}
        try:
            answer = call(self._address, body, TIMEOUT, headers=headers, pool=self._pool)
        except NoAnswer as error:
            return SendFailure(str(error))
        if answer.is_success:
            return None
        cause = f"it answered {answer.status}{', a redirect, which is not followed' if answer.status < 400 else ''}"
        is_this_message = answer.status in (400, 409, 413, 422, 500) and not answer.retry_after
        return SendFailure(cause, not is_this_message, answer.retry_after)


def _signing_key(reference: str) -> bytes:
    encoded = expand_secrets(reference).strip().removeprefix("whsec_")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < SHORTEST_KEY:
        raise InputError(
            f"{reference} is not a signing secret, which is whsec_ and {SHORTEST_KEY} or more bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
