"""The two ways to learn of grants: asking the API, and reading the actions topic."""

import logging
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from pydantic import ValidationError

from consumers.dispatcher.client import PAGE, Client, Offer
from consumers.dispatcher.dispatcher import Dispatcher, ReceiptLost
from shadow.errors import InputError, Unavailable
from shadow.times import HOUR

if TYPE_CHECKING:
    from consumers.kafka.consumer import KafkaMessage
    from consumers.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


class Poller:
    """Carries out the open grants that the API lists for one rollout."""

    def __init__(self, dispatcher: Dispatcher, client: Client, rollout: str, stop: threading.Event) -> None:
        self._dispatcher, self._client, self._rollout, self._stop = dispatcher, client, rollout, stop
        self._left: set[str] = set()

    def run(self, every: float) -> None:
        outage = None
        while not self._stop.is_set():
            try:
                is_busy, outage = self._work_through(self._offers()), None
            except ReceiptLost:
                raise
            except Unavailable as error:
                if str(error) != outage:
                    log.warning("%s waits: %s", self._rollout, error)
                is_busy, outage = False, str(error)
            if not is_busy:
                self._stop.wait(every)

    def _offers(self) -> list[Offer]:
        """All pages, so that grants which are left to others cannot hide the rest."""
        offers: list[Offer] = []
        while len(page := self._client.open_grants(self._rollout, len(offers))) == PAGE:
            offers += page
        return offers + page

    def _work_through(self, offers: list[Offer]) -> bool:
        """Says whether anything was redeemed."""
        self._left &= {offer.grant for offer in offers}
        is_busy = False
        for offer in offers:
            if self._stop.is_set() or offer.grant in self._left:
                continue
            if not _is_within_reach(self._dispatcher, offer):
                self._left.add(offer.grant)
            elif self._dispatcher.carry_out(offer.grant):
                is_busy = True
        return is_busy


class _Announcement(Offer):
    type: str
    rollout: str


class Subscriber:
    """Carries out the grants of a topic. A message is committed only once its grant is carried out or refused."""

    def __init__(self, dispatcher: Dispatcher, rollouts: Collection[str], stop: threading.Event) -> None:
        self._dispatcher, self._rollouts, self._stop = dispatcher, rollouts, stop
        self._in_hand = threading.Lock()
        self._fault: Exception | None = None

    def run(self, kafka: "KafkaSettings", topic: str) -> None:
        from consumers.kafka.consumer import KafkaGroup

        # Dispatchers for other rollouts on the same topic need every message too.
        group = KafkaGroup(kafka, f"dispatch.{'.'.join(sorted(self._rollouts))}", [topic], self._handle)
        group.verify()
        group.run(self._stop)
        with self._in_hand:  # The group does not wait for as long as a grant may take.
            if self._fault:
                raise self._fault

    def _handle(self, messages: "list[KafkaMessage]") -> None:
        while messages:
            with self._in_hand:
                if self._stop.is_set():
                    raise Unavailable("the dispatcher is stopping")
                try:
                    self._heed(messages[0])
                except (InputError, ReceiptLost) as fault:
                    self._fault = fault
                    self._stop.set()
                    raise Unavailable(str(fault)) from None
            del messages[0]  # After an outage this list comes again, and what is done need not be asked for twice.

    def _heed(self, message: "KafkaMessage") -> None:
        try:
            offer = _Announcement.model_validate_json(message.value)
        except ValidationError:
            log.debug("%s is not a grant", message.place)  # Drafts may share the topic.
            return
        # A new group reads the topic's whole past, and each refusal would be a row of the audit log.
        is_long_gone = offer.expires_at is not None and offer.expires_at < time.time() - HOUR
        is_ours = offer.type == "grant" and offer.rollout in self._rollouts
        if is_ours and not is_long_gone and _is_within_reach(self._dispatcher, offer):
            self._dispatcher.carry_out(offer.grant)


def _is_within_reach(dispatcher: Dispatcher, offer: Offer) -> bool:
    if obstacle := dispatcher.obstacle(
        offer.tools or [each.tool for each in offer.actions], offer.has_text or bool(offer.text)
    ):
        log.warning("%r is left unredeemed, and goes to a person when it expires: %s", offer.grant, obstacle)
    return obstacle is None
