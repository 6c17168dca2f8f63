"""Notices for people, by chat or mail, through Apprise."""

import json
import logging
import re
from collections.abc import Sequence

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from consumers.outbox.queue import Deliveries, SendFailure, StoredMessage
from shadow.errors import InputError
from shadow.section import expand_secrets

TIMEOUT = 20

_URGENCY = {
    "promoted": NotifyType.SUCCESS,
    "approval_wanted": NotifyType.INFO,
    "veto": NotifyType.FAILURE,
    "halted": NotifyType.FAILURE,
}

_MENTION = re.compile(r"<(?=[!@#]|http)|@(?=everyone|here|channel|all|room)", re.IGNORECASE)

# Its messages quote parts of URLs, and what a server answered.
logging.getLogger("apprise").propagate = False


class ChatCarrier:
    def __init__(self, url: str) -> None:
        asset = AppriseAsset(async_mode=False, interpret_emojis=False, interpret_escapes=False, http_redirects=False)
        service = Apprise.instantiate(expand_secrets(url).strip(), asset)
        if service is None:
            raise InputError("this is not a URL that Apprise can use; try it with `apprise --dry-run -vv URL`")
        self._name, self._apprise = str(service.service_name), Apprise(service, asset)

    def deliver(self, messages: Sequence[StoredMessage]) -> Deliveries:
        """Send only the first message, since a service may take most of a lease to answer."""
        message = messages[0]
        notice = json.loads(message.body)
        with self._apprise.notify(
            title=f"Greenroom: {notice['rollout']}: {notice['type'].replace('_', ' ')}",
            body=_inert(notice["text"]),
            notify_type=_URGENCY.get(notice["type"], NotifyType.WARNING),
            body_format=NotifyFormat.TEXT,
            timeout=TIMEOUT,
        ) as result:
            return {message.id: None if result else SendFailure(f"{self._name} could not be reached, or refused it")}

    def close(self) -> None:
        self._apprise.clear()


def _inert(text: str) -> str:
    """Task ids and cohorts are other people's text, and chat services find mentions even in plain text."""
    return _MENTION.sub("\\g<0>\u200b", text)
