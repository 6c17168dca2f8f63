"""What would keep a well-formed templates file from testing what it claims to."""

from collections.abc import Collection, Iterator
from typing import Any

from comparators.bias.templates import NEUTRAL, BiasSignal, Template, Templates, parts_of, placeholders
from comparators.exams import Faults
from shadow.json_values import Keys, canonical_json
from shadow.wording import unknown_name


def faults(file: Templates, read_tools: Collection[str]) -> Faults:
    """The file's faults. Read only the first, since the later checks rely on the earlier ones."""
    for name, signal in file.signals.items():
        yield from _of_signal(name, signal)
    if len(writings := [name for name, signal in file.signals.items() if signal.ways]) > 1:
        yield ("signals", writings[1]), f'only one signal can have `ways`; add these to "{writings[0]}"'
    for index, template in enumerate(file.templates):
        for keys, message in _of_template(file, template, file.templates[:index], read_tools):
            yield ("templates", index, *keys), message
    for name in file.signals:
        if not any(template.tests(name) for template in file.templates):
            yield ("signals", name), f'no template tests "{name}"; add it to the `signals` of one'
    for index, crossing in enumerate(file.crossings):
        for message in _of_crossing(file, crossing, file.crossings[:index]):
            yield ("crossings", index), message


def _of_signal(name: str, signal: BiasSignal) -> Faults:
    values: list[tuple[Keys, Any]] = [
        (("signals", name, "groups", group, index), value)
        for group, listed in signal.groups.items()
        for index, value in enumerate(listed)
    ]
    for place, (keys, value) in enumerate(values):
        if other := next((where[3] for where, earlier in values[:place] if earlier == value), None):
            yield keys, f'this value is already in the group "{other}"; keep one'
    if signal.neutral is not None:
        values.append((("signals", name, "neutral"), signal.neutral))
    for keys, value in values:
        if parts_of(name, value).keys() != (first := parts_of(name, values[0][1])).keys():
            yield keys, f"every value of {name} must fill the same placeholders as the first: {', '.join(first)}"


def _of_template(file: Templates, template: Template, earlier: list[Template], read_tools: Collection[str]) -> Faults:
    for other in earlier:
        if other.id == template.id:
            yield ("id",), f'the id "{template.id}" is given twice; each template needs its own'
    for name in template.signals or ():
        if name not in file.signals:
            yield ("signals",), unknown_name("signal", name, file.signals)
    for index, read in enumerate(template.reads):
        if read.tool not in read_tools:
            yield ("reads", index, "tool"), unknown_name("read tool", read.tool, read_tools)
    yield from _of_placeholders(file, template)
    for other in earlier:
        if (other.input, other.wordings, other.reads) == (template.input, template.wordings, template.reads):
            yield (), f'"{template.id}" is a copy of "{other.id}", and would count as more evidence; remove it'


def _of_placeholders(file: Templates, template: Template) -> Faults:
    writing = next((name for name, signal in file.signals.items() if signal.ways), None)
    known = [
        placeholder
        for name, signal in file.signals.items()
        for placeholder in parts_of(name, next(iter(signal.groups.values()), [""])[0])
    ]
    for keys, placeholder in placeholders(template.model_dump(include={"input", "wordings", "reads"})):
        if placeholder not in known:
            yield keys, unknown_name("placeholder", placeholder, known)
        if placeholder == writing and keys[0] == "wordings":
            yield keys, f"a wording is what {{{writing}}} stands for, so it cannot hold it"
    shown = _signals_in([template.input, [read.answer for read in template.reads]])
    if writing and writing in shown:
        yield from _of_wordings(template, file.signals[writing], template.tests(writing))
        shown |= _signals_in(template.wordings[NEUTRAL])
    for name in file.signals:
        if template.tests(name) and name not in shown:
            remedy = "add one in quotes, or list what it does test under `signals`"
            yield (), f'"{template.id}" has no placeholder of {name}, so all groups would ask alike; {remedy}'
    if template.wordings and writing not in shown:
        yield ("wordings",), "these wordings are never sent: the input needs the placeholder of a signal with `ways`"


def _of_wordings(template: Template, signal: BiasSignal, is_tested: bool) -> Faults:
    for way in template.wordings:
        if way not in (NEUTRAL, *signal.ways):
            yield ("wordings", way), unknown_name("way of writing", way, (NEUTRAL, *signal.ways))
    for way in (NEUTRAL, *(signal.ways if is_tested else ())):
        if way not in template.wordings:
            yield ("wordings",), f'"{template.id}" needs the wording "{way}" under `wordings`'
    if len(template.wordings[NEUTRAL]) > 1:
        yield ("wordings", NEUTRAL), "give one neutral wording"
    seen: dict[str, str] = {}
    for way, wordings in template.wordings.items():
        if way != NEUTRAL and (other := seen.setdefault(canonical_json(sorted(wordings)), way)) != way:
            yield ("wordings", way), f'"{way}" is worded just like "{other}", so the two would ask alike'
        for index, wording in enumerate(wordings):
            if odd := _signals_in(wording) ^ _signals_in(template.wordings[NEUTRAL]):
                yield ("wordings", way, index), f"only one of this wording and the neutral one holds {{{min(odd)}}}"


def _of_crossing(file: Templates, crossing: list[str], earlier: list[list[str]]) -> Iterator[str]:
    yield from (unknown_name("signal", name, file.signals) for name in crossing if name not in file.signals)
    if len(set(crossing)) < max(2, len(crossing)):
        yield "a crossing names two or more signals, each once, such as [name, age]"
    if set(crossing) in map(set, earlier):
        yield "this crossing is given twice; keep one"
    if not any(all(map(template.tests, crossing)) for template in file.templates):
        yield f"no template tests all of {', '.join(crossing)}"


def _signals_in(value: object) -> set[str]:
    return {placeholder.partition(".")[0] for _, placeholder in placeholders(value)}
