"""How a dispatcher learns of grants: it asks the API for them, and the actions topic can tell it to ask now."""

import itertools
import logging
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ValidationError

from consumers.dispatcher.backlog import GrantBacklog, OpenGrants
from consumers.dispatcher.client import PAGE, Client, Offer
from consumers.dispatcher.dispatcher import Dispatcher
from shadow.errors import Unavailable

if TYPE_CHECKING:
    from consumers.kafka.consumer import KafkaMessage
    from consumers.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


class Poller:
    """Keeps a backlog filled with the open grants that the API lists for one rollout."""

    def __init__(
        self, client: Client, rollout: str, dispatcher: Dispatcher, backlog: GrantBacklog, stop: threading.Event
    ) -> None:
        self._client, self._rollout, self._dispatcher, self._backlog = client, rollout, dispatcher, backlog
        self._stop = stop
        self._pages = 1
        #: Why the last look failed, if it did.
        self.outage: str | None = "Greenroom has not been asked yet"
        #: The open grants that this dispatcher has no endpoint for.
        self.left: set[str] = set()

    def run(self, every: float) -> None:
        """Rests `every` seconds for each page that it has read, so that a long backlog does not burden the server."""
        while not self._stop.is_set():
            self._backlog.await_refresh(every * self._pages)
            self.look()

    def look(self) -> None:
        """Raises `InputError` for a wrong token or rollout."""
        try:
            self._backlog.refresh(self._read)
        except Unavailable as error:
            if str(error) != self.outage and not self._stop.is_set():
                log.warning("%s waits: %s", self._rollout, error)
            self.outage, self._pages = str(error), 1
        else:
            self.outage = None

    def _read(self) -> OpenGrants:
        """All pages, so that the grants of a slow subject or tool cannot hide the rest."""
        listed: list[Offer] = []
        for pages in itertools.count(1):
            if self._stop.is_set():
                raise Unavailable("the dispatcher is stopping")
            listed += (page := self._client.open_grants(self._rollout, len(listed)))
            if len(page) < PAGE:
                self._pages = pages
                break
        self.left = {offer.grant for offer in listed if not self._is_within_reach(offer)}
        return OpenGrants([offer for offer in listed if offer.grant not in self.left], is_whole=self._pages == 1)

    def _is_within_reach(self, offer: Offer) -> bool:
        obstacle = self._dispatcher.obstacle(offer.tools, offer.has_text)
        if obstacle and offer.grant not in self.left:
            log.warning("%r is left unredeemed, and goes to a person when it expires: %s", offer.grant, obstacle)
        return obstacle is None


class _Announcement(BaseModel):
    type: Literal["grant"]
    rollout: str
    grant: str


class Subscriber:
    """Has the API asked when a topic announces grants, and commits their messages once they have ended.

    The topic cannot give the order: one subject's threads lie in different partitions, and the outbox may repeat or
    overtake a message. Nor can it replace the polls: while a slow grant holds the offsets, no message is read.
    """

    def __init__(self, kafka: "KafkaSettings", topic: str, backlogs: Mapping[str, GrantBacklog]) -> None:
        from consumers.kafka.consumer import KafkaGroup

        self._backlogs = backlogs
        # Dispatchers for other rollouts on the same topic need every message too.
        self.group = KafkaGroup(kafka, f"dispatch.{'.'.join(sorted(backlogs))}", [topic], self._handle)

    def _handle(self, messages: "list[KafkaMessage]") -> None:
        announced: dict[GrantBacklog, set[str]] = {}
        for message in messages:
            try:
                each = _Announcement.model_validate_json(message.value)
            except ValidationError:
                log.debug("%s is not a grant", message.place)  # Drafts may share the topic.
                continue
            if backlog := self._backlogs.get(each.rollout):
                announced.setdefault(backlog, set()).add(each.grant)
        for backlog, grants in announced.items():
            backlog.announce(grants)
        if not all(backlog.await_end_of(grants) for backlog, grants in announced.items()):
            raise Unavailable("the dispatcher is stopping")
