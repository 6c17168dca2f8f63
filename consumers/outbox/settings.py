"""The contract's `outputs` and `notify`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from consumers.settings import Topic
from shadow.section import REFERENCE, Section

Notice = Literal[
    "promoted",
    "demoted",
    "approval_wanted",
    "readings_wanted",
    "veto",
    "halted",
    "budget_spent",
    "silent_stream",
    "records_lost",
    "mostly_rejected",
    "model_changed",
    "handed_back",
    "drift_report",
]


class Destination(Section):
    """A Kafka topic, a webhook with the secret that signs it, or an Apprise URL for chat or mail."""

    topic: Topic | None = None
    webhook: str | None = None
    secret: str | None = None
    apprise: str | None = None

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if [self.topic, self.webhook, self.apprise].count(None) != 2:
            raise ValueError("name exactly one of topic, webhook and apprise")
        if self.webhook and not self.webhook.startswith(("http://", "https://", "${")):
            raise ValueError("a webhook is an http:// or https:// URL")
        if (self.webhook is None) != (self.secret is None):
            raise ValueError('a webhook, and nothing else, needs a secret to be signed with: secret: "${NAME}"')
        if self.secret and not REFERENCE.fullmatch(self.secret):
            raise ValueError("put the secret in the environment and refer to it as ${NAME}")
        if self.apprise and not REFERENCE.search(self.apprise):
            raise ValueError("an Apprise URL holds credentials; put it in the environment and refer to it as ${NAME}")
        return self


class Channel(Destination):
    """A destination for notices."""

    #: Left out, every kind.
    events: list[Notice] | None = None


Output = Annotated[
    Destination, BeforeValidator(lambda it: {"topic": it} if isinstance(it, str) else it, str | Destination)
]


class Outputs(Section):
    """Where drafts and grants are published."""

    drafts: Output | None = None
    actions: Output | None = None

    @model_validator(mode="after")
    def _are_for_programs(self) -> Self:
        if any(each and each.apprise for each in (self.drafts, self.actions)):
            raise ValueError("drafts and actions go to a topic or a webhook; apprise is for `notify`")
        return self
