"""The judges' part of a comparison: which tasks they owe an answer, and what they have said."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from comparators.evidence.counters import Comparison, CounterChanges
from comparators.facts import Facts
from comparators.judges.queue import owe_answers
from comparators.judges.settings import JudgeSettings
from comparators.metrics import CATALOGUE
from shadow.store.bulk import among
from shadow.store.records import TaskRecords, Writer

#: Neither has a reply that anyone would have sent.
_NOT_JUDGED = ("excluded", "superseded")


class JudgedSamples:
    """For one page of comparisons. Making it queues the checks that their decisions are owed."""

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
        condition, parameters = among(writer.rollout, "task_id", [id for id in self._drawn if self._drawn[id]])
        sql = f"SELECT task_id, version, name, fingerprint, finding, at FROM checks WHERE {condition}"
        for id, version, name, fingerprint, finding, at in writer.db.rows(sql, *parameters):
            if prints.get(name) == fingerprint:
                self._said[id, version][name] = (finding, at)
        owed = [
            (
                writer.rollout,
                task.id,
                stamp.version,
                name,
                prints[name],
                min(task.at, writer.now),
                writer.now,
                None,
            )
            for stamp, task in cases
            if (decision := task.decisions.get(stamp.version)) and not decision.error and task.id not in erased
            for name in self._drawn[task.id]
            if name not in self._said[task.id, stamp.version]
        ]
        owe_answers(writer.db, owed)

    def add_to(self, facts: Facts, stamp: Comparison, changes: CounterChanges) -> Facts:
        """A review's check of the same name overrules the judge."""
        if facts.kind in _NOT_JUDGED or not self._drawn[stamp.task_id]:
            return facts
        found, awaited, scored = dict(facts.findings), [], False
        for name in self._drawn[stamp.task_id]:
            if name in found:
                continue
            finding, at = self._said[stamp.task_id, stamp.version].get(name, (None, 0))
            if finding in ("pass", "fail"):
                found[name], scored = _counts(name, passed=finding == "pass"), True
                changes.hear(stamp, at)
            elif facts.kind == "agent_errors" or facts.did == "error":
                found[name] = _counts(name, passed=False)
            elif finding == "unscored" or (finding is None and stamp.task_id in self._erased):
                found[name] = None
            elif finding is None and (facts.did or facts.kind == "pending"):
                awaited.append(name)
        return facts._replace(findings=tuple(sorted(found.items())), awaited=tuple(sorted(awaited)), scored=scored)


def _counts(name: str, *, passed: bool) -> bool:
    """A pass is good. So under the name of a metric that counts faults, it is the failure that counts."""
    return passed == (name not in CATALOGUE or CATALOGUE[name].higher_is_better)
