"""What live work has left for people: held decisions, tasks that came back, and grants with no receipt."""

from typing import NamedTuple

from fastapi import APIRouter, Response

from comparators.actions import writes
from rollout.api.access import Permission
from rollout.api.roster import Named
from rollout.grants.grants import AWAITS_RECEIPT, decisions_of, grants_of, load_grants
from rollout.grants.held import lately_held, list_handed_back, list_held, why_blocked
from rollout.reports.fates import fate_of_grant, fate_of_held, steps_of, what_came_of
from rollout.reports.task import redacted
from rollout.state.tables import GRANTS
from rollout.state.transaction import View
from rollout.web.pages import Visitor
from shadow.records import Action, Decision, Task
from shadow.redaction import Redactor
from shadow.store.records import load_tasks

router = APIRouter()

_MOST_WAITING, _MOST_SETTLED = 100, 20


class _Card(NamedTuple):
    task: Task
    decision: Decision
    writes: list[Action]


@router.get("/rollouts/{name}/held")
def held(visit: Visitor, served: Named) -> Response:
    # Nobody can answer for a payment to [account1]. Whoever may approve sees exactly what would go out, and why.
    is_whole = visit.principal.may(Permission.STEER)
    with served.rollout.view() as view:
        waiting, back = list_held(view, _MOST_WAITING), list_handed_back(view, _MOST_WAITING)
        settled = [each for each in lately_held(view, len(waiting) + _MOST_SETTLED) if each.state != "waiting"]
        approved = grants_of(view, [each.task.id for each in settled])
        went = {each.task_id: fate_of_grant(view, each) for each in approved}
        tasks = {each.id: each for each in load_tasks(view.db, view.state.id, [each.task_id for each in back])}
        granted = decisions_of(view, back)
        return visit.page(
            "held.html",
            waiting=[(each, _card(view, each.task, each.decision, is_whole=is_whole)) for each in waiting],
            blocked=why_blocked(view, waiting) if waiting else {},
            back=[
                (each, _card(view, tasks[each.task_id], granted[each.task_id]), what_came_of(each, view.now))
                for each in back
            ],
            steps={each.id: steps_of(view, each) for each in back},
            sends_drafts=bool(view.state.contract.outputs.drafts),
            unknown=load_grants(view, AWAITS_RECEIPT, order=[GRANTS.c.ended_at], limit=_MOST_WAITING),
            settled=[
                (each, _card(view, each.task, each.decision), fate_of_held(view, each), went.get(each.task.id, ""))
                for each in settled
            ],
            most=_MOST_WAITING,
        )


def _card(view: View, task: Task, decision: Decision, *, is_whole: bool = False) -> _Card:
    contract = view.state.contract
    if not is_whole:
        redactor = Redactor(contract.privacy)
        task, decision = redacted(task, redactor), redacted(decision, redactor)
    return _Card(task, decision, writes(decision.actions or [], contract.tools))
