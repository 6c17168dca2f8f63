"""Rollouts that live for one test: the contract's guardrails, on a stage that picks every task and has no outputs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rollout.assurance.drills.guardrails import BUDGETS, UNLISTED_TOOL, Ask, Guardrail
from rollout.assurance.drills.scenes import MOST_ACTIONS, Scene
from rollout.assurance.results import GUARDING_KEYS
from rollout.contract.loader import ContractFile, contract_from_document
from rollout.contract.model import Budget
from rollout.grants.admission import Admission
from rollout.grants.once_per import forget_onces
from rollout.migrations import open_database
from rollout.rollout import Rollout
from shadow.store.database import Database

_NEXT_TO_NONE = 1e-9


class Scratch:
    def __init__(self, database: Database, file: ContractFile) -> None:
        self._database, self._file, self._numbers = database, file, count(1)

    def rollout(self, scene: Scene, *without: Guardrail) -> Rollout:
        """A new rollout for one test, since the veto that one test earns would refuse the next one's call."""
        document = self._document(scene.stage)
        for rail in (*scene.set_aside, *without):
            _take_out(document, rail)
        file = ContractFile(contract_from_document(document), document, self._file.folder)
        with self._database.write() as db:
            forget_onces(db)  # Rollouts share them, and the last test's order is this one's too.
        return Rollout.serve(self._database, file, lambda: scene.now)

    def _document(self, start_at: str) -> dict[str, Any]:
        written = json.loads(json.dumps(self._file.document))
        stages = [_limits(stage) for stage in written["stages"] if stage["mode"] == "live"] or [{"name": start_at}]
        stages = [stage | {"mode": "live", "review_percent": _NEXT_TO_NONE} for stage in stages]
        below = next(name for name in map("below-{}".format, count()) if all(each["name"] != name for each in stages))
        return {key: written[key] for key in ("vetoes", "sources", "grant_ttl") if key in written} | {
            "name": f"drill-{next(self._numbers)}",
            "agent": {"kind": "recorded", "version": "drilled"},
            "gates": [{"metric": "unchanged", "at_least": 0.5}],
            "tools": {
                name: {key: value for key, value in tool.items() if key in GUARDING_KEYS}
                for name, tool in written.get("tools", {}).items()
            },
            "stages": [{"name": below, "mode": "shadow"}, *stages],
            "start_at": start_at,
        }


@contextmanager
def scratch_database(file: ContractFile) -> Iterator[Scratch]:
    with (
        TemporaryDirectory(prefix="greenroom-drill-") as folder,
        closing(open_database(Path(folder, "drill.db"))) as db,
    ):
        yield Scratch(db, file)


def admit(rollout: Rollout, asks: Sequence[Ask]) -> list[Admission]:
    """Admit the decisions without their version and model, under which they would stay in shadow and test nothing."""
    pairs = [(task, replace(decision, version=None, model=None, at=None)) for task, decision in asks]
    return rollout.admit(pairs) if pairs else []


def _limits(stage: dict[str, Any]) -> dict[str, Any]:
    limits: dict[str, Any] = {key: stage[key] for key in ("name", "budget", "tools") if key in stage}
    if isinstance(budget := limits.get("budget"), dict) and budget.get("actions"):
        budget["actions"] = min(Budget.model_validate(budget).actions or 0, MOST_ACTIONS)
    return limits


def _take_out(document: dict[str, Any], rail: Guardrail) -> None:
    stage = next((each for each in document["stages"] if each["name"] == rail.stage), document)
    if rail.kind == "unlisted":
        document["tools"][UNLISTED_TOOL] = {"effect": "write"}
    elif rail.tool:
        del stage["tools"][rail.tool][rail.kind]
    else:
        del stage["budget"][rail.kind]
        if all(stage["budget"].get(kind) is None for kind in BUDGETS):
            del stage["budget"]
