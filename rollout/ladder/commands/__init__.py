"""What people can do to a rollout. Each command needs a name and a reason, and goes into the audit log.

`COMMANDS` lists them. Each is a function that looks at a view and gives a plan, which `orders.Command` carries out.
"""

from sqlalchemy import func, select

from rollout.grants.gaps import waive_gaps
from rollout.grants.grants import revoke
from rollout.grants.incidents import clear_incident
from rollout.ladder import versions
from rollout.ladder.commands.approvals import approve, decline
from rollout.ladder.commands.moves import promote, retry, rollback
from rollout.ladder.commands.orders import Command, CommandPlan, Order, Words, named_version
from rollout.state.ladders import end_stop, stop
from rollout.state.tables import AUDIT, VETOES
from rollout.state.transaction import Transaction, View
from shadow.errors import Refused
from shadow.store.sql import rows_of
from shadow.wording import counted

__all__ = ["COMMANDS", "Order", "Words"]

_VETOES_SHOWN = 20


def pause(view: View, order: Order) -> CommandPlan:
    """Grant nothing new and let nothing climb. Grants that are out stay valid."""
    if view.state.ladder.stopped == "halted":
        raise Refused("the rollout is halted, which goes further than a pause")

    def carry_out(tx: Transaction, actor: str) -> str:
        stop(tx, "paused", actor, order.reason)
        return f"{tx.state.contract.name} is paused."

    return CommandPlan(["No version gets a grant or climbs, until a person resumes."], None, carry_out)


def halt(view: View, order: Order) -> CommandPlan:
    """Stop everything at once: nothing goes live, and every unused grant is revoked."""

    def carry_out(tx: Transaction, actor: str) -> str:
        stop(tx, "halted", actor, order.reason)
        revoked = revoke(tx, "halted", "the rollout was halted", actor)
        tx.notify("halted", f"{actor} halted the rollout: {order.reason}", by=actor)
        return f"{tx.state.contract.name} is halted. Unused grants revoked: {revoked:,}."

    return CommandPlan(["People do every task, until a person resumes."], None, carry_out)


def resume(view: View, order: Order) -> CommandPlan:
    """End a pause or a halt. A veto needs `clear`."""
    state, ladder = view.state, view.state.ladder
    still = f"a veto on {' and '.join(state.incidents)} is open, and only `clear` ends that" if state.incidents else ""
    waives = order.force and not all(gap.is_waived for gap in state.gaps)
    if not (ladder.stopped or waives):
        raise Refused(still or "the rollout is neither paused nor halted")

    def carry_out(tx: Transaction, actor: str) -> str:
        end_stop(tx, actor, order.reason)
        if waives:
            waive_gaps(tx, actor, order.reason)
        return f"{state.contract.name} is resumed{f', but {still}' if still else ''}."

    change = f"The rollout goes on. {ladder.stopped_by} {ladder.stopped} it, and said: {ladder.stopped_because}"
    changes = [change] if ladder.stopped else []
    if waives:
        changes.append("Budgets and once_per no longer allow for what was lost, and tasks need no `at`.")
    stays = [f"The veto on {label} stays open." for label in state.incidents]
    return CommandPlan(changes, (changes, _last_stop(view)), carry_out, stays)


def clear(view: View, order: Order) -> CommandPlan:
    """Clear a version's open vetoes, so that it can go on."""
    incidents = view.state.incidents
    if order.version is None and len(incidents) > 1:
        raise Refused(f"vetoes are open on {' and '.join(incidents)}; name the version")
    label = named_version(view.state, order.version or next(iter(incidents), None)).label
    stays = [f"The veto on {other} stays open." for other in incidents if other != label]
    if label not in incidents:
        raise Refused(f"no veto is open on {label}{f', but on {next(iter(incidents))}' if incidents else ''}")
    incident = incidents[label]
    its = VETOES.c.incident == incident.id
    [(vetoes, newest)] = view.db.rows(select(func.count(), func.max(VETOES.c.at)).where(its))
    latest = select(*VETOES.c["kind", "task_id", "reason"]).where(its).limit(_VETOES_SHOWN)
    changes = [
        f"The veto {kind} on task {task_id} of {label} is cleared: {reason}."
        for kind, task_id, reason in view.db.rows(latest.order_by(VETOES.c.at.desc(), *VETOES.c["task_id", "kind"]))
    ]
    if vetoes > _VETOES_SHOWN:
        changes.append(f"It clears {counted(vetoes - _VETOES_SHOWN, 'earlier one')} as well.")

    def carry_out(tx: Transaction, actor: str) -> str:
        clear_incident(tx, incident, actor, order.reason)
        return " ".join([f"The vetoes on {label} are cleared.", *stays])

    return CommandPlan(changes, (incident.id, vetoes, newest), carry_out, stays)


def retire(view: View, order: Order) -> CommandPlan:
    """Stop a former version from serving the segments that the new one has not earned yet."""
    state = view.state
    former = [each for each in state.active if each.role == "former"]
    if not (chosen := [named_version(state, order.version)] if order.version else former):
        raise Refused("no former version is serving")
    for version in chosen:
        if version.role == "idle" or (version.role != "former" and (not version.family or version is state.version())):
            raise Refused(f"{version.label} is {'not in use' if version.role == 'idle' else 'named by the contract'}")
    places = [attempt for version in chosen for attempt in state.attempts_of(version)]

    def carry_out(tx: Transaction, actor: str) -> str:
        for version in chosen:
            revoke(tx, "revoked", "its version was retired", actor, version=version.label)
            versions.retire(tx, version, order.reason, actor)
        return f"Retired: {', '.join(version.label for version in chosen)}."

    changes = [f"{each.label} gets no more tasks, and its unused grants are revoked." for each in chosen]
    changes += [f"{state.segments[each.segment]}: {each.version} loses its place on {each.stage}." for each in places]
    return CommandPlan(changes, (changes, [each.id for each in places]), carry_out)


_SEGMENTS = ("version", "language", "cohort")

COMMANDS = {
    command.name: command
    for command in (
        Command(pause, stops="paused"),
        Command(resume, ("force",)),
        Command(halt, stops="halted"),
        Command(approve, ("version", "stage", "task_id")),
        Command(decline, ("task_id",)),
        Command(rollback, (*_SEGMENTS, "stage")),
        Command(retry, _SEGMENTS),
        Command(promote, (*_SEGMENTS, "stage", "force")),
        Command(clear, ("version",)),
        Command(retire, ("version",)),
    )
}


def _last_stop(view: View) -> list[int | None]:
    """Tells a stop from a later one, though that be by the same person and for the same reason."""
    last = select(func.max(AUDIT.c.number))
    return [view.db.value(last.where(rows_of(AUDIT, view.state.id, event=event))) for event in ("paused", "halted")]
