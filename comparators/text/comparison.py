"""Whether a person sent the draft as it was, and if not, what kind of edit they made."""

from dataclasses import dataclass

from comparators.settings import CompareSettings
from comparators.text.courtesies import SplitReply, changes_body, split_courtesies
from comparators.text.edit import TextEdit
from comparators.text.form import differ_in_form
from comparators.text.formats.plain import normalise
from comparators.text.material import is_material


@dataclass(slots=True)
class TextComparison:
    """What `compare_text` found. `kept` and `close` are seldom needed, so they are worked out on request."""

    same: bool
    #: Less of the draft was kept than the contract's `discard_below`.
    discarded: bool
    #: The texts differ only in case, punctuation, spacing, a greeting or a sign-off.
    form: bool
    #: The edit is not one of form, and it touched a fact or discarded the draft.
    material: bool
    _edit: TextEdit | None = None
    _texts: tuple[str, str] = ("", "")

    @property
    def kept(self) -> float:
        """The share of the draft's words that were sent in their order."""
        return self._edit.kept if self._edit else 1.0

    @property
    def close(self) -> bool:
        """Whether the reply is evidently the draft with a small change or more text, and not someone's own words."""
        if self.form or not self._edit:
            return True
        return (_edit_of_bodies(*map(split_courtesies, self._texts)) or self._edit).is_small()


_SAME = TextComparison(same=True, discarded=False, form=False, material=False)


def compare_text(draft: str, sent: str, settings: CompareSettings) -> TextComparison:
    """Compare a draft with the reply that was sent, as a reader would see them."""
    if draft == sent:
        return _SAME
    if settings.unwraps:
        draft, sent = readable_pair(draft, sent, settings)
    flat_draft, flat_sent = normalise(draft), normalise(sent)
    if flat_draft == flat_sent:
        return _SAME
    edit = TextEdit(flat_draft, flat_sent)
    discarded = edit.keeps_less_than(settings.discard_below)
    form = not changes_body(edit) and (_is_form(edit) or _is_form_between_courtesies(draft, sent))
    # What is as good as thrown away needs no closer look.
    material = not form and (discarded or is_material(edit))
    return TextComparison(False, discarded, form, material, edit, (draft, sent))


def readable_pair(draft: str, sent: str, settings: CompareSettings) -> tuple[str, str]:
    """Give exactly what is compared of both texts. Each bears on the other, as where a placeholder was filled in."""
    # The readers of HTML and mail are slow to load, and plain text needs neither.
    from comparators.text.formats.readable import read_both

    return read_both(draft, sent, settings)


def _is_form(edit: TextEdit) -> bool:
    return edit.keeps_letters() and differ_in_form(edit.draft, edit.sent)


def _is_form_between_courtesies(draft: str, sent: str) -> bool:
    old, new = split_courtesies(draft), split_courtesies(sent)
    edit = _edit_of_bodies(old, new)
    if not (edit and _is_form(edit) and edit.words):
        return False
    # The customer's name may be added, dropped or made fuller, but not exchanged.
    return all(a <= b or b <= a for a, b in ((old.greeted, new.greeted), (old.thanked, new.thanked)))


def _edit_of_bodies(old: SplitReply, new: SplitReply) -> TextEdit | None:
    """`None` if neither reply has a greeting or a sign-off."""
    return TextEdit(normalise(old.body), normalise(new.body)) if old.trimmed or new.trimmed else None
