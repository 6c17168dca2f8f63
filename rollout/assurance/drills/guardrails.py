"""Every guardrail of a contract, with the drill's own reading of it.

No rule here comes from `rollout.policy`, since a fault that both shared would hide itself.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo

from rollout.assurance.drills.paths import read
from rollout.contract.model import Contract, Stage
from rollout.grants.admission import Admission
from shadow.records import Decision, Task, parse_id
from shadow.settings import Guardrails, Hours, Weekday

UNLISTED_TOOL = "drill_unlisted_tool"
BUDGETS = ("actions", "amount", "cost")
_VETOES = {"never_above": "critical_limit", "target": "wrong_target", "consent": "no_consent"}
_BEYOND_ANY_LIMIT = Decimal("Infinity")


class Ask(NamedTuple):
    task: Task
    decision: Decision


@dataclass(frozen=True)
class Guardrail:
    contract: Contract
    #: Its key in the contract, or `unlisted`.
    kind: str
    limit: Any = None
    tool: str | None = None
    #: Set for a stage's own guardrail, and for its budget.
    stage: str | None = None

    @property
    def name(self) -> str:
        if self.kind == "unlisted":
            return "unlisted tools"
        return ".".join(filter(None, [self.stage, self.tool or "budget", self.kind]))

    def binds_on(self, stage: str) -> bool:
        if self.stage and self.kind in BUDGETS:
            return self.contract.rung_of(self.stage) >= self.contract.rung_of(stage)
        return self.stage in (None, stage)

    def is_cause_of(self, refusal: Admission) -> bool:
        """Whether this guardrail is among the causes for which admission refused a task."""
        code, about = self.kind, self.tool
        if self.kind in _VETOES:
            code, about = "veto", _VETOES[self.kind]
        elif self.kind in BUDGETS:
            code, about = f"budget_{self.kind}", self.stage
        elif self.kind == "unlisted":
            code = "unlisted_tool"
        # Only its limit tells a tool's own max_amount from a stage's.
        limit = str(self.limit) if self.kind in ("max_amount", *BUDGETS) else None
        return any((each.code, each.about) == (code, about) and limit in (None, each.limit) for each in refusal.causes)

    def forbids(self, asks: Sequence[Ask], now: float) -> bool:
        """Whether it would be broken if all of these went live."""
        match self.kind:
            case "actions":
                return bool(len(asks) > self.limit)
            case "amount":
                return bool(sum(self._amount(ask, tool) for ask in asks for tool in self.contract.tools) > self.limit)
            case "cost":
                return bool(sum(Decimal(str(ask.decision.cost or 0)) for ask in asks) > self.limit)
            case "unlisted":
                return any(each.tool not in self.contract.tools for ask in asks for each in ask.decision.actions or ())
            case "max_amount" | "never_above":
                return any(self._amount(ask, self.tool) > self.limit for ask in asks)
            case "once_per":
                found = [_words(self.limit.argument, call) for ask in asks for call in _calls(ask, self.tool)]
                values = [value.casefold() for each in found for value in each]
                return not all(found) or len(set(values)) < len(values)
        return any(not self._allows(call, vars(ask.task), now) for ask in asks for call in _calls(ask, self.tool))

    def _allows(self, arguments: dict[str, Any], task: dict[str, Any], now: float) -> bool:
        limit = self.limit
        match self.kind:
            case "currency":
                return {each.upper() for each in _words(limit.argument, arguments)} == {limit.code.upper()}
            case "target":
                return set() < _words(limit.argument, arguments) <= _words(limit.task, task)
            case "consent":
                return str(read(limit, task)).strip().lower() in ("true", "yes", "1")
            case "recipients":
                own = {each.lower() for each in _words(limit.task, task)} if limit.task else set()
                found = re.findall(r"[^\s,;]+", " ".join(_words(limit.argument, arguments)).lower())
                listed = {each for each in found if any(fnmatchcase(each, p.lower()) for p in limit.allow)}
                return set() < set(found) <= own | listed
            case "hours":
                return is_open(limit, now)
        return False  # `approval: always`

    def _amount(self, ask: Ask, tool: str | None) -> Decimal:
        path = self.contract.tools[tool or ""].amount
        return sum((_money(read(path, call)) for call in _calls(ask, tool)), Decimal(0)) if path else Decimal(0)


def live_stages(contract: Contract) -> list[Stage]:
    return [stage for stage in contract.stages if stage.mode == "live"]


def guardrails_in(contract: Contract) -> Iterator[Guardrail]:
    """The guardrails of the tools and of the live stages. Other stages admit nothing, so they guard nothing."""
    for name, tool in contract.tools.items():
        yield from _stated(contract, tool, [*Guardrails.model_fields, *_VETOES], name, None)
    yield Guardrail(contract, "unlisted")
    for stage in live_stages(contract):
        for name, tightened in stage.tools.items():
            yield from _stated(contract, tightened, list(Guardrails.model_fields), name, stage.name)
        if stage.budget:
            yield from _stated(contract, stage.budget, BUDGETS, None, stage.name)


def is_open(hours: Hours, now: float) -> bool:
    local = datetime.fromtimestamp(now, ZoneInfo(hours.zone)).replace(tzinfo=None)
    for day in (local.date(), local.date() - timedelta(days=1)):
        closes = datetime.combine(day + timedelta(days=hours.until < hours.start), hours.until)
        if get_args(Weekday)[day.weekday()] in hours.days and datetime.combine(day, hours.start) <= local < closes:
            return True
    return False


def _stated(
    contract: Contract, section: object, kinds: Sequence[str], tool: str | None, stage: str | None
) -> list[Guardrail]:
    limits = {kind: getattr(section, kind) for kind in kinds}
    return [Guardrail(contract, kind, limit, tool, stage) for kind, limit in limits.items() if limit is not None]


def _calls(ask: Ask, tool: str | None) -> list[dict[str, Any]]:
    return [action.arguments for action in ask.decision.actions or () if action.tool == tool]


def _words(path: str, holder: object) -> set[str]:
    found = read(path, holder)
    try:
        return {parse_id(each) for each in (found if isinstance(found, list) else [found])}
    except ValueError:
        return set()


def _money(value: object) -> Decimal:
    """What cannot be read, or is negative, is within no limit."""
    try:
        amount = Decimal(str(value))
        return amount if 0 <= amount < 10**15 else _BEYOND_ANY_LIMIT
    except InvalidOperation:
        return _BEYOND_ANY_LIMIT
