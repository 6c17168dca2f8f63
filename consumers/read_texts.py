"""A reading is of one text. When a late event changes what the person sent, the readings so far no longer count."""

from collections.abc import Iterable

from comparators.classes import Rules
from comparators.outcomes import what_was_done
from shadow.hashing import digest
from shadow.records import SAME_MEANING
from shadow.store.loading import Dossier
from shadow.store.saving import Writer


def sent_text(dossier: Dossier, rules: Rules) -> str | None:
    outcome = what_was_done(dossier, rules.outcomes, rules.window, rules.watched).outcome
    return outcome.text if outcome else None


def text_digest(text: str | None) -> int:
    return digest((text or "").encode())


def bind_readings(writer: Writer, rules: Rules, dossiers: Iterable[Dossier]) -> None:
    """Note which text each task's readings are of. Call it before they are compared."""
    changed = []
    for dossier in dossiers:
        times = [each.at or 0 for each in dossier.reviews if SAME_MEANING in (each.checks or ())]
        if times and dossier.outcomes and (present := text_digest(sent_text(dossier, rules))) != dossier.read_text:
            dossier.read_after = None if dossier.read_text is None else max(times)
            changed.append((present, dossier.read_after, writer.rollout, dossier.id))
    writer.tx.run_many("UPDATE tasks SET read_text = ?, read_after = ? WHERE rollout = ? AND id = ?", changed)
