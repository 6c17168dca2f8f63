"""Which agents and judges have work waiting that they cannot do, and why."""

from comparators.judges.queue import is_owed
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.bills import judge_account
from shadow.store.calls import next_call_at
from shadow.store.outages import load_outages
from shadow.times import format_time


def judge_outages(view: View) -> list[str]:
    state = view.state
    outages = load_outages(view.db, state.id) if state.contract.judges else {}
    return [
        _told(view, f"The checks of {judge.name}", *outage)
        for judge in state.contract.judges
        if (outage := outages.get(judge_account(judge.name)))
        and is_owed(view.db, state.id, {check.name: judge.fingerprint(check) for check in judge.checks})
    ]


def outages(view: View) -> list[str]:
    stored = load_outages(view.db, view.state.id)
    of_agents = [
        _told(view, f"The tasks of {version.label}", *outage)
        for version in view.state.active
        if (outage := stored.get(version.label)) and next_call_at(view.db, view.state.id, version.label) is not None
    ]
    return of_agents + judge_outages(view) if stored else []


def _told(view: View, work: str, since: float, cause: str) -> str:
    cause = Redactor(view.state.contract.privacy).text(cause)
    return f"{work} have been put off since {format_time(since)}, and are tried again by themselves: {cause}."
