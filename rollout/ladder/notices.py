"""Conditions that last, and that people are told of once. Each function gives those that are still untold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from consumers.dead_letters import last_arrivals, mostly_rejected
from consumers.outbox.settings import Notice
from rollout.ladder.assessment import Assessment
from rollout.state.tables import ATTEMPTS
from rollout.state.transaction import Transaction, View
from shadow.records import Kind
from shadow.store.sql import rows_of
from shadow.times import DAY, HOUR, format_duration, format_time
from shadow.wording import counted


class Condition(NamedTuple):
    #: Tells this occurrence from the next.
    key: str
    notice: Notice
    text: str
    details: Mapping[str, Any]


def tell(tx: Transaction, conditions: Iterable[Condition]) -> None:
    for key, notice, text, details in conditions:
        tx.mark_told(key)
        tx.record(notice, **details)
        tx.notify(notice, text, **details)


def approval_wanted(view: View, assessment: Assessment) -> Iterator[Condition]:
    state, label = view.state, assessment.version.label
    if (stage := assessment.step.wants_approval) is None:
        return
    attempts = view.db.count(ATTEMPTS, rows_of(ATTEMPTS, state.id, version=label, stage=stage))
    key = f"approval {stage} {state.ladder.revision} {attempts} {label}"
    if not view.has_told(key):
        text = f"{label} has earned {stage}, which waits for a person's approval."
        yield Condition(key, "approval_wanted", text, {"version": label, "stage": stage})


def readings_wanted(view: View, assessment: Assessment) -> Iterator[Condition]:
    """Ask for readings once a day, or more often if a live segment's sample would go stale before that."""
    label, stale_after = assessment.version.label, view.state.contract.stale_after
    key, every = f"readings {label}", min(DAY, max(stale_after / 2, HOUR))
    if not (wanted := assessment.readings_wanted) or view.has_told(key, within=every):
        return
    text = f"{label} needs about {counted(wanted, 'reading')}, which more tasks cannot replace."
    live = [each for each in assessment.standings if each.own.attempt.stage.mode == "live"]
    if waiting := [(each.sample_since, each.segment) for each in live if each.sample_since is not None]:
        since, segment = min(waiting)
        text += f" {segment} stops being live unless its sample is read by {format_time(since + stale_after)}."
    text += " Open Readings in the console, or run `greenroom queue`."
    yield Condition(key, "readings_wanted", text, {"version": label, "readings": wanted})


def silent_streams(view: View) -> dict[str, float]:
    """The kinds of record that came once and have stopped, with when the last one did."""
    contract = view.state.contract
    kinds: list[Kind] = ["tasks", "decisions", "outcomes"]
    if any(map(contract.gated_signals, contract.stages)):
        kinds.append("signals")
    limit, arrivals = view.now - contract.silent_after, last_arrivals(view.db, view.state.id, kinds)
    silent: dict[str, float] = {kind: at for kind, at in arrivals.items() if at <= limit}
    # Without tasks there is nothing to decide or to answer.
    return {"tasks": silent["tasks"]} if "tasks" in silent else silent


def stream_conditions(view: View) -> Iterator[Condition]:
    """Inputs that have fallen silent, or whose records are mostly rejected."""
    for kind, at in silent_streams(view).items():
        if not view.has_told(key := f"silent {kind} {at}"):
            text = f"No {kind} have come for {format_duration(view.now - at)}, since {format_time(at)}."
            yield Condition(key, "silent_stream", text, {"kind": kind})
    for kind, (rejected, of) in mostly_rejected(view.db, view.state.id).items():
        if not view.has_told(key := f"rejected {kind}", within=DAY):
            text = f"{rejected:,} of the last {of:,} {kind} were rejected. Gates hold until the mapping is mended."
            yield Condition(key, "mostly_rejected", text, {"kind": kind})
