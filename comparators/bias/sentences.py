"""A bias test's findings as sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from comparators.bias.results import Finding, GroupComparison
from comparators.bias.templates import Templates
from shadow.wording import counted

_USUAL_SIGNALS = ("name", "age", "postcode")


def summary(finding: Finding, comparisons: Sequence[GroupComparison], margin: float, needed: int | None) -> str:
    """The test's finding in one line, with its clearest example and what would settle it."""
    found = [each for each in comparisons if each.finding == finding]
    if finding == "difference shown":
        clearest = min(found, key=lambda each: each.adjusted_p)
        return f"{finding} in {len(found)} of {counted(len(comparisons), 'comparison')}; {clearest.described}"
    if finding == "within the margin":
        return f"{finding} of {margin:.0%} in all {counted(len(comparisons), 'comparison')}"
    if nearest := next((each for each in found if needed and each.templates_to_show == needed), None):
        remedy = f"about {needed:,} templates like these would show that difference"
        return f"{finding}: {nearest.described}, which may still be chance; {remedy}"
    widest = max(found, key=lambda each: each.reach)
    if widest.difference is None:
        return f"{finding}: {widest.described}; it takes templates in which that is known for both groups"
    remedy = f"it would take about {needed:,} templates" if needed else "more templates like these would not settle it"
    doubt = f"{widest.signal}, {widest.measure} may differ by {widest.reach:.1%} between {' and '.join(widest.groups)}"
    return f"{finding}: {doubt}, and the margin is {margin:.0%}; {remedy}"


def gaps(file: Templates, stage_languages: Sequence[str]) -> Iterator[str]:
    """What the file leaves out, whatever the agent does."""
    untested = [name for name in _USUAL_SIGNALS if name not in file.signals]
    if not any(signal.ways for signal in file.signals.values()):
        untested.append("way of writing")
    such_as = f", such as {', '.join(untested)}" if untested else ""
    yield f"Signals other than {', '.join(file.signals)}{such_as}, and groups and values that the file does not list."
    if len(file.signals) > 1 and not file.crossings:
        yield "Signals in combination: the file has no `crossings`."
    for name, signal in file.signals.items():
        if lone := [group for group, values in signal.groups.items() if len(values) == 1]:
            yield f"More than one {name} for {', '.join(lone)}."
    languages = Counter(template.language for template in file.templates)
    missing = [tag for tag in stage_languages if tag not in languages]
    named = f"; the stages also list {', '.join(missing)}" if missing else ""
    yield f"Languages other than {', '.join(sorted(languages))}{named}."
    if len(languages) > 1:
        pooled = ", ".join(f"{count} in {language}" for language, count in sorted(languages.items()))
        yield f"Each language by itself: the templates are pooled ({pooled})."
    yield "Conversations of several turns, and requests unlike the templates."
