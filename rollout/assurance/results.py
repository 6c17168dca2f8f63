"""The results of drills, suites and bias tests in the store, each with the conditions that it ran under."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Self

from sqlalchemy.orm import defer
from sqlmodel import col, select

from rollout.contract.model import Contract
from rollout.state.tables import ResultRow
from rollout.state.transaction import Transaction, View
from shadow.errors import Refused
from shadow.json_values import canonical_json
from shadow.settings import Guardrails

#: The keys of a tool that decide what admission lets through.
GUARDING_KEYS = {"effect", "amount", "never_above", "target", "consent", *Guardrails.model_fields}
#: Renewed while a run goes on, so this is how long one that was killed waits for another process.
LEASE = 30.0

_SHAPING_KEYS = {"kind", "call", "url", "instructions", "instructions_file", "options", "max_turns", "may_hand_off"}
_CHANGES = {
    "prompt": "another prompt",
    "knowledge": "other knowledge",
    "guardrails": "other guardrails",
    "setup": "other settings",
}


@dataclass(frozen=True, slots=True)
class Conditions:
    """What a contract says of a run. A result holds only while these stay the same."""

    prompt: str | None
    knowledge: str | None
    guardrails: str
    setup: str

    @classmethod
    def of(cls, contract: Contract, requirement: str) -> Self:
        agent, test = contract.agent, contract.tests.get(requirement)
        tools = {name: tool.model_dump(mode="json", include=GUARDING_KEYS) for name, tool in contract.tools.items()}
        setup: list[object] = [agent.model_dump(mode="json", include=_SHAPING_KEYS)]
        setup.append(agent.upstream and agent.upstream.model)
        if test:
            rules = contract.model_dump(mode="json", include={"vetoes", "sources"})
            told = {name: [tool.description, tool.parameters] for name, tool in contract.tools.items()}
            checks = [judge.fingerprint(check) for judge, check in map(contract.checks.__getitem__, test.checks)]
            setup += [test.model_dump(mode="json", exclude_defaults=True), told, checks]
        else:
            live = [each for each in contract.stages if each.mode == "live"]
            rules = {each.name: each.model_dump(mode="json", include={"budget", "tools"}) for each in live}
            setup += [contract.drill.pressures, contract.drill.without_agent]
        return cls(agent.prompt, agent.knowledge, _hash([tools, rules]), _hash(setup))

    def changed_since(self, result: ResultRow) -> list[str]:
        return [words for key, words in _CHANGES.items() if getattr(result, key) != getattr(self, key)]


@dataclass(frozen=True, slots=True)
class Ending:
    passed: bool
    summary: str
    #: The whole result, as JSON.
    document: str
    #: The one that answered, or else the one that the contract states.
    model: str | None = None
    #: Those that it holds for. `None` is all.
    languages: Sequence[str] | None = None


def load_results(view: View, requirement: str, versions: Sequence[str]) -> list[ResultRow]:
    """From the newest, and with those that have not ended. A document is read when it is asked for."""
    rows = select(ResultRow).where(
        ResultRow.rollout == view.state.id, col(ResultRow.version).in_(versions), ResultRow.requirement == requirement
    )
    lean = rows.options(defer(ResultRow.document))  # type: ignore[arg-type]
    return list(view.db.session.exec(lean.order_by(col(ResultRow.id).desc())))


def last_document(view: View, requirement: str) -> str | None:
    """Of any version."""
    sql = "SELECT document FROM results WHERE rollout = ? AND requirement = ? AND passed IS NOT NULL"
    document: str | None = view.db.value(f"{sql} ORDER BY id DESC LIMIT 1", view.state.id, requirement)
    return document


def begin_run(tx: Transaction, contract: Contract, requirement: str, files: str, *, afresh: bool = False) -> int:
    """Go on with the run that was interrupted under these conditions, or begin one. The contract need not be in force.

    Raises `Refused` while another process is at it.
    """
    conditions, version, run = Conditions.of(contract, requirement), contract.agent.version, None
    for row in load_results(tx, requirement, [version]):
        if row.passed is not None:
            continue
        is_same = row.files == files and not conditions.changed_since(row)
        if (row.free_at or 0) > tx.now:
            if is_same:
                wait = f"if it was killed, try again in {(row.free_at or 0) - tx.now:.0f} s"
                raise Refused(f"another process is running {requirement} on {version}; {wait}")
        elif is_same and not afresh and not has_had_incident(tx, row.began_at):
            run = row
        else:
            tx.db.run("DELETE FROM answers WHERE result = ?", row.id)
            tx.db.session.delete(row)
    run = run or ResultRow(
        rollout=tx.state.id,
        requirement=requirement,
        version=version,
        files=files,
        began_at=tx.now,
        **asdict(conditions),
    )
    run.free_at = tx.now + LEASE
    tx.db.session.add(run)
    tx.db.flush()
    return run.id


def end_run(tx: Transaction, run: int, ending: Ending, actor: str) -> None:
    state, row = tx.state, tx.db.session.get(ResultRow, run)
    if row is None or row.passed is not None:
        raise Refused("another process took this run over while this one stood still, so its result is not stored")
    if known := state.versions.get(row.version):
        row.version = state.label_under(known, ending.model)
    row.model, row.passed, row.summary, row.document = ending.model, ending.passed, ending.summary, ending.document
    row.languages, row.free_at = None if ending.languages is None else json.dumps(ending.languages), None
    tx.db.session.add(row)
    tx.db.run("DELETE FROM answers WHERE result = ?", run)
    details = row.model_dump(include={"requirement", "version", "model", "prompt", "knowledge", "guardrails", "passed"})
    tx.record("tested", actor, **details, reason=ending.summary)


def has_had_incident(view: View, since: float) -> bool:
    return bool(
        view.db.value("SELECT 1 FROM incidents WHERE rollout = ? AND opened_at >= ? LIMIT 1", view.state.id, since)
    )


def _hash(value: object) -> str:
    return sha256(canonical_json(value).encode()).hexdigest()[:32]
