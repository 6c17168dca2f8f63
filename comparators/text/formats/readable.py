"""From a text as it was recorded to the text that is compared, with its line breaks."""

from collections.abc import Iterator, Sequence
from functools import partial

from comparators.settings import CompareSettings
from comparators.text.formats import html, mime
from comparators.text.formats.boilerplate import passage_remover, pattern_remover
from comparators.text.formats.html import Markers
from comparators.text.formats.placeholders import fill_placeholders
from comparators.text.formats.plain import normalise, normalise_lines
from comparators.text.formats.replies import own_words_of_both, quotes_a_mail


def likely_format(samples: Sequence[str]) -> str:
    """Guess `compare.format` from some replies: the plainest format that removes what is around them."""
    shown = [_shown(text, CompareSettings(format="email")) for text in samples]
    if any(map(mime.shown_parts, samples)) or any(map(quotes_a_mail, shown)):
        return "email"
    return "html" if any(html.has_markup(text) or html.decode_entities(text) != text for text in samples) else "plain"


def read_both(draft: str, sent: str, settings: CompareSettings) -> tuple[str, str]:
    """Give the draft and the reply without their markup, boilerplate, quoted history and signatures."""
    attempts = (_unwrap(*pair, settings) for pair in _readings(draft, sent, settings))
    likeliest = next(attempts)
    if _is_same(*likeliest):
        return likeliest
    # A reading that leaves nothing of either side proves nothing.
    return next((pair for pair in attempts if pair[0] and _is_same(*pair)), likeliest)


def _is_same(draft: str, sent: str) -> bool:
    return normalise(draft) == normalise(sent)


def _readings(draft: str, sent: str, settings: CompareSettings) -> Iterator[tuple[str, str]]:
    """Nothing says whether a `<b>` or an `&amp;` is markup or is meant to be read, so both are tried."""
    literal_draft = normalise_lines(draft)
    is_prose = html.shows_code(draft) and not (settings.format == "email" and mime.shown_parts(draft))
    shown_draft = literal_draft if is_prose else _shown(draft, settings)
    if markers := Markers(shown_draft):
        yield shown_draft, _shown(sent, settings, markers)
    shown_sent = _shown(sent, settings)
    yield shown_draft, shown_sent
    if literal_draft != shown_draft and (markers := Markers(shown_sent)):
        yield _shown(draft, settings, markers), shown_sent
    if literal_draft != shown_draft:
        yield literal_draft, shown_sent
    if not sent.lstrip().startswith("<") and (literal_sent := normalise_lines(sent)) != shown_sent:
        yield literal_draft, literal_sent


def _shown(text: str, settings: CompareSettings, markers: Markers | None = None) -> str:
    is_mail = settings.format == "email"
    visible = partial(html.visible_text, mail=is_mail, markers=markers)
    if is_mail and (parts := mime.shown_parts(text)):
        text = "\n\n".join(visible(part.text) if part.is_html else part.text for part in parts)
    elif settings.format != "plain":
        text = visible(text) if html.has_markup(text) else html.decode_entities(text)
    return normalise_lines(text)


def _unwrap(draft: str, sent: str, settings: CompareSettings) -> tuple[str, str]:
    # Of a draft that is all boilerplate, the boilerplate is what there is to compare.
    if rest := _without_boilerplate(draft, settings):
        draft, sent = rest, _without_boilerplate(sent, settings)
    elif not draft:
        sent = _without_boilerplate(sent, settings)
    if settings.placeholders:
        draft = fill_placeholders(draft, sent, settings.placeholders)
    if settings.format != "email":
        return draft, sent
    draft, sent = own_words_of_both(draft, sent)
    return normalise_lines(draft), normalise_lines(sent)


def _without_boilerplate(text: str, settings: CompareSettings) -> str:
    rest = text
    # Passages first, since an amount that is left in a pattern's match keeps that match.
    for entry in sorted(settings.boilerplate, key=lambda entry: not isinstance(entry, str)):
        rest = (passage_remover(entry) if isinstance(entry, str) else pattern_remover(entry.pattern))(rest)
    return text if rest == text else normalise_lines(rest)
