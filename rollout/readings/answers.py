"""Filled-in sheets: each answer is matched with a draft, and whatever is left out is named."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

from comparators.evidence.counters import load_comparisons
from consumers.batches import Batch, sign
from consumers.files.answers import UNSIGNED, AnswerSheet, SheetAnswer
from rollout.contract.model import Contract
from rollout.pipeline.ingest import PAGE
from rollout.rollout import Rollout
from rollout.state.transaction import rollout_names
from shadow.errors import InputError
from shadow.records import SAME_MEANING, WITHDRAWN, Decision, Review, Task
from shadow.store.database import Database
from shadow.store.records import load_decisions, load_reviews
from shadow.store.sql import in_pages
from shadow.wording import counted

_FAULTS_SHOWN = 100

#: A task's id, and a version.
Draft = tuple[str, str]


class Answers:
    """No row becomes a dead letter. The mapping could not try it again, and a few typos would put it in doubt."""

    def __init__(
        self, sheets: dict[Path, AnswerSheet], contract: Contract, warn: Callable[[str], object], holder: str = ""
    ) -> None:
        """If they come by way of a token, its `holder` signs them."""
        self._sheets, self._contract, self._warn, self._holder = sheets, contract, warn, holder
        self._ids = {id for sheet in sheets.values() for answer in sheet.answers for id in answer.task_ids}
        self._drafts: set[Draft] = set()
        self._unsigned: set[Draft] = set()
        self._taken: set[Draft] = set()
        self._summaries: list[str] = []

    def following(self, batches: Iterable[Batch], database: Database) -> Iterable[Batch]:
        """These batches and then the answers, whose drafts may be in either the batches or the database."""
        if not self._sheets:
            return batches
        self._recall(database)
        return self._after(batches)

    def summaries(self, rollout: Rollout) -> list[str]:
        """For once they are stored."""
        if not self._taken:
            return []
        with rollout.view() as view:
            contested = sorted(
                each.task_id
                for ids in in_pages(sorted({id for id, _ in self._taken}), PAGE)
                for each in load_comparisons(view.db, view.state.id, ids)
                if (each.task_id, each.version) in self._taken and each.known.reading == "unknown"
            )
        if not contested:
            return self._summaries
        listed = ", ".join(contested[:10]) + (f" and {len(contested) - 10:,} more" if len(contested) > 10 else "")
        return [
            *self._summaries,
            f"Readers disagree on {listed}. Such a task is no agreement until one of them corrects their answer.",
        ]

    def _recall(self, database: Database) -> None:
        with database.read() as db:
            is_stored = self._contract.name in rollout_names(db)
        if is_stored:
            unsigned = self._signed(Review("", by=UNSIGNED)).by
            with Rollout(database, self._contract.name).view() as view:
                for ids in in_pages(sorted(self._ids), PAGE):
                    decisions = load_decisions(view.db, view.state.id, ids)
                    reviews = load_reviews(view.db, view.state.id, ids)
                    self._drafts |= {(each.task_id, each.version or "") for each in decisions}
                    self._unsigned |= {(each.task_id, each.version or "") for each in reviews if each.by == unsigned}

    def _after(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        agent = self._contract.agent
        called = [each.version for each in (agent, *self._contract.candidates) if each.kind != "recorded"]
        for batch in batches:
            for record, _ in batch.records:
                if isinstance(record, Decision) and record.task_id in self._ids:
                    self._drafts.add((record.task_id, record.version or agent.version))
                elif isinstance(record, Task) and record.id in self._ids:
                    self._drafts.update(product([record.id], called))
            yield batch
        for path, sheet in self._sheets.items():
            yield self._batch(path, sheet)

    def _batch(self, path: Path, sheet: AnswerSheet) -> Batch:
        batch, faults, said = Batch(), list(sheet.faults), list[bool]()
        for answer in sheet.answers:
            meant = list(product(answer.task_ids, answer.versions or [self._contract.agent.version]))
            if draft := next((each for each in meant if each in self._drafts), None):
                batch.records += [(self._signed(review), None) for review in self._reviews(answer, draft)]
                said.append(answer.is_same)
            else:
                faults.append((answer.line, self._why_unknown(meant)))
        for line, cause in sorted(faults)[:_FAULTS_SHOWN]:
            self._warn(f"{path.name}:{line}: {cause}")
        if not said:
            raise InputError(
                f"{path}: no answer on it can be used, so nothing was stored"
                if faults
                else f"{path}: the sheet has no answer yet; put yes or no under {SAME_MEANING}, and save it"
            )
        parts = [f"took {counted(len(said), 'answer')} ({sum(said):,} yes, {len(said) - sum(said):,} no)"]
        parts += [f"skipped {counted(sheet.blank, 'row')} with no answer"] if sheet.blank else []
        parts += [f"left out {counted(len(faults), 'row')} that cannot be used"] if faults else []
        self._summaries.append(f"{path.name}: {'; '.join(parts)}.")
        return batch

    def _reviews(self, answer: SheetAnswer, draft: Draft) -> Iterator[Review]:
        self._taken.add(draft)
        if answer.by == UNSIGNED:
            self._unsigned.add(draft)
        elif draft in self._unsigned:
            # Whoever forgot their name the first time must not end up disagreeing with themselves.
            yield Review(*draft, by=UNSIGNED, checks={WITHDRAWN: True})
        yield Review(*draft, by=answer.by, checks={SAME_MEANING: answer.is_same}, note=answer.note)

    def _signed(self, review: Review) -> Review:
        if self._holder:
            sign(Batch([(review, None)]), self._holder)
        return review

    def _why_unknown(self, meant: list[Draft]) -> str:
        (id, version), ids = meant[0], {id for id, _ in meant}
        if others := sorted(label for task, label in self._drafts if task in ids):
            return f'task {id} has no draft of version "{version[:40]}", only of {", ".join(others)}'
        return f'{self._contract.name} has no draft for a task "{id[:80]}"; check the task_id, and --db or --url'
