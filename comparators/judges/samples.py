"""The judges' part of a comparison: which tasks they owe an answer, and what they have said."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import select

from comparators.evidence.counters import Comparison, CounterChanges
from comparators.facts import Facts
from comparators.judges.queue import owe_answers
from comparators.judges.settings import JudgeSettings
from comparators.metrics.catalogue import CATALOGUE
from comparators.tables import CHECKS
from shadow.store.records import TaskRecords, Writer
from shadow.store.sql import IDS, ROLLOUT, Prepared, Row, rows_of

#: Neither has a reply that anyone would have sent.
_NOT_JUDGED = ("excluded", "superseded")
_ANSWERS = Prepared(
    select(*CHECKS.c["task_id", "version", "name", "fingerprint", "finding", "at"]).where(
        rows_of(CHECKS, ROLLOUT, task_id=IDS)
    )
)


class JudgedSamples:
    """The judges' answers for one page of comparisons. Making it queues the answers that are still owed."""

    def __init__(
        self,
        writer: Writer,
        judges: Sequence[JudgeSettings],
        cases: Sequence[tuple[Comparison, TaskRecords]],
        erased: Collection[str],
    ) -> None:
        prints = {check.name: judge.fingerprint(check) for judge in judges for check in judge.sampled_checks}
        self._drawn = {
            id: [check.name for judge in judges if judge.samples(id) for check in judge.sampled_checks]
            for id in {task.id for _, task in cases}
        }
        self._erased = erased
        self._said: defaultdict[tuple[str, str], dict[str, tuple[str | None, float]]] = defaultdict(dict)
        drawn = [id for id, names in self._drawn.items() if names]
        for id, version, name, fingerprint, finding, at in writer.db.rows(_ANSWERS, rollout=writer.rollout, ids=drawn):
            if prints.get(name) == fingerprint:
                self._said[id, version][name] = (finding, at)
        owed: list[Row] = []
        for comparison, task in cases:
            if (decision := task.decisions.get(comparison.version)) and not decision.error and task.id not in erased:
                about, at = (writer.rollout, task.id, comparison.version), min(task.at, writer.now)
                unasked = [name for name in self._drawn[task.id] if name not in self._said[task.id, comparison.version]]
                owed += [(*about, name, prints[name], at, writer.now, None) for name in unasked]
        owe_answers(writer.db, owed)

    def add_to(self, facts: Facts, comparison: Comparison, changes: CounterChanges) -> Facts:
        """The facts with the judges' findings. A review's check of the same name overrules the judge."""
        if facts.kind in _NOT_JUDGED or not self._drawn[comparison.task_id]:
            return facts
        found, awaited, scored = dict(facts.findings), [], False
        for name in self._drawn[comparison.task_id]:
            if name in found:
                continue
            finding, at = self._said[comparison.task_id, comparison.version].get(name, (None, 0))
            if finding in ("pass", "fail"):
                found[name], scored = _counts(name, passed=finding == "pass"), True
                changes.hear(comparison, at)
            elif facts.kind == "agent_errors" or facts.did == "error":
                found[name] = _counts(name, passed=False)
            elif finding == "unscored" or (finding is None and comparison.task_id in self._erased):
                found[name] = None
            elif finding is None and (facts.did or facts.kind == "pending"):
                awaited.append(name)
        return facts._replace(findings=tuple(sorted(found.items())), awaited=tuple(sorted(awaited)), scored=scored)


def _counts(name: str, *, passed: bool) -> bool:
    """Whether an answer counts for the metric of this name. For one that counts faults, that is a failure."""
    return passed == (name not in CATALOGUE or CATALOGUE[name].higher_is_better)
