"""`greenroom init`, `greenroom check` and `greenroom schema`."""

import json
import re
import shlex
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollout.cli.options import Json, print_json
from rollout.cli.terminal import printable
from shadow.errors import InputError
from shadow.times import format_duration

if TYPE_CHECKING:
    from comparators.judges.settings import JudgeSettings
    from rollout.contract.loader import ContractFile
    from rollout.contract.mapping_guess import Guess
    from rollout.contract.model import Contract, Gate, Stage
    from rollout.contract.samples import MappedSample
    from rollout.contract.trace_guess import TraceGuess
    from shadow.records import Kind
    from shadow.settings import AgentSettings

_VALUE_WIDTH = 60


def schema() -> None:
    """Print the JSON Schema of a contract, for your editor."""
    from rollout.contract.schema import contract_schema

    print_json(contract_schema())


def _sample_option(kind: str) -> Any:
    return typer.Option(metavar="FILE", help=f"Sample {kind}: JSON Lines, JSON, CSV or xlsx.")


Tasks = Annotated[Path | None, _sample_option("tasks")]
Decisions = Annotated[Path | None, _sample_option("decisions")]
Traces = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Sample traces, as the OpenTelemetry Collector writes them.")
]
Outcomes = Annotated[Path | None, _sample_option("outcomes")]
Reviews = Annotated[Path | None, _sample_option("reviews")]


def init(
    contract: Annotated[Path, typer.Argument(help="The file to write.")] = Path("greenroom.yaml"),
    tasks: Tasks = None,
    decisions: Decisions = None,
    traces: Traces = None,
    outcomes: Outcomes = None,
    name: Annotated[str | None, typer.Option(help="The rollout's name. By default, the file's.")] = None,
    files: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A key of the contract's `files`, such as encoding=cp1250."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a starter contract, with the mapping guessed from your own events."""
    from rollout.contract.starter import guess_inputs, starter_contract

    if name is None:
        name = re.sub(r"[^A-Za-z0-9]+", "-", contract.stem).strip("-")[:64] or "my-agent"
    samples = _given({"tasks": tasks, "decisions": decisions, "outcomes": outcomes})
    settings = {key: value for key, _, value in (each.partition("=") for each in files or ())}
    guesses = guess_inputs(samples, _valid(starter_contract(name, {}, settings), contract).files)
    traced = _guess_traces(traces, guesses) if traces else None
    text = starter_contract(name, guesses, settings, traced)
    written = _valid(text, contract)
    try:
        with contract.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{contract} exists already; name another file, or add --force") from None
    except OSError as error:
        raise InputError(f"{contract}: cannot be written: {error.strerror}") from None

    lines = [f"Wrote {contract}."]
    for kind, guess in guesses.items():
        found = [f"{field} from {path}" for field, path in guess.fields.items() if field not in guess.not_found]
        if found or not guess.fields:
            lines += _wrapped(", ".join(found) or "read as they are", f"  {kind}: ")
        lines += [f"  {kind}: no {field} was found; write its path into the file" for field in guess.not_found]
        for field, path in guess.not_understood.items():
            unread = f"{path!r} could not be read as {field}; events that fill it are rejected until you map `{field}`"
            lines += _wrapped(unread, f"  {kind}: ")
    if traced:
        lines += _wrapped(_how_matched(traced), "  traces: ")
    if written.compare.format != "plain":
        lines.append(f"  replies: compared as {written.compare.format}")
    if reads := [name for name, tool in written.tools.items() if tool.effect == "read"]:
        guessed = f"guessed to be reads, by their names: {', '.join(reads)}. Make any that changes something a write"
        lines += _wrapped(guessed, "  tools: ")
    if notes := [f"the {note} of {name}" for name, tool in written.tools.items() for note in tool.ignore]:
        lines += _wrapped(f"guessed to be notes for a colleague, and not compared: {', '.join(notes)}", "  tools: ")
    lines.append("  privacy: a service erases customers' texts after 90 days")
    flags = [word for kind, path in samples.items() for word in (f"--{kind}", str(path))]
    flags += ["--traces", str(traces)] if traces else []
    _show([*lines, f"Read it through, then run: {shlex.join(['greenroom', 'check', str(contract), *flags])}"])


def check(
    contract: Annotated[Path, typer.Argument(help="The contract's YAML file.")],
    tasks: Tasks = None,
    decisions: Decisions = None,
    traces: Traces = None,
    outcomes: Outcomes = None,
    reviews: Reviews = None,
    as_json: Json = False,
) -> None:
    """Validate a contract and its tests, and show how it maps sample events. Exits 1 if any is rejected."""
    from rollout.contract.advice import warnings_about
    from rollout.contract.loader import load_contract
    from rollout.contract.samples import try_mapping, try_traces

    file = load_contract(contract)
    _read_tests(file)
    _screen_options(file.contract)
    loaded = file.contract
    files = _given({"tasks": tasks, "decisions": decisions, "outcomes": outcomes, "reviews": reviews})
    samples = [try_mapping(loaded, kind, path) for kind, path in files.items()]
    if traces:
        _refuse_both(decisions)
        samples += try_traces(loaded, traces, gives_tasks=tasks is None)
    warnings = [*warnings_about(loaded), *(warning for sample in samples for warning in sample.warnings)]
    rejected = sum(sample.rejected for sample in samples)
    if as_json:
        report = {
            "name": loaded.name,
            "version": loaded.agent.version,
            "ok": not rejected,
            "stages": [{"name": stage.name, "mode": stage.mode} for stage in loaded.stages],
            "warnings": warnings,
            "samples": {sample.kind: asdict(sample) for sample in samples},
        }
        print_json(report)
    else:
        _show(_ladder(loaded))
        for sample in samples:
            _show(_mapping(sample))
        _show(line for warning in warnings for line in _wrapped(warning, "warning: "))
        noted = f", with {len(warnings)} warning{'s' if len(warnings) > 1 else ''}" if warnings else ""
        failed = f", but {rejected:,} of the samples cannot be used" if rejected else ""
        _show([*([""] if warnings else []), f"{contract} is valid{noted}{failed}."])
    if rejected:
        raise typer.Exit(1)


def _guess_traces(path: Path, guesses: "dict[Kind, Guess]") -> "TraceGuess":
    from rollout.contract.trace_guess import guess_traces

    _refuse_both(guesses.get("decisions"))
    ids = (
        each for kind, guess in guesses.items() for each in guess.seen.get("id" if kind == "tasks" else "task_id", [])
    )
    return guess_traces(path, {str(each).strip() for each in ids})


def _refuse_both(decisions: object) -> None:
    if decisions is not None:
        raise InputError("the traces are the decisions; give either --traces or --decisions")


def _how_matched(guess: "TraceGuess") -> str:
    attribute = guess.keys["task_id"]
    if guess.is_matched:
        return f"task_id from {attribute or 'the id of each trace'}"
    if attribute:
        return f"task_id from {attribute}, guessed by its name. It must be what your outcomes call the task"
    return "each is a task with the trace's id. If your outcomes call it otherwise, name that attribute as task_id"


def _read_tests(file: "ContractFile") -> None:
    """As a run would, since the metrics that a suite's gates may name depend on its file."""
    if file.contract.tests or file.contract.drill.pressures:
        from rollout.assurance.runs.exams import prepare

        for requirement in (*file.contract.tests, "drill"):
            prepare(file, requirement)


def _screen_options(contract: "Contract") -> None:
    """As the gateway would, when the agent or the judge starts."""
    callers: list[AgentSettings | JudgeSettings] = [contract.agent, *contract.candidates, *contract.judges]
    for each in callers:
        if upstream := each.upstream:
            from shadow.gateway.request_filter import why_refused
            from shadow.model_apis import APIS

            if cause := why_refused({**each.options, "model": upstream.model}, upstream.may_send, APIS[upstream.api]):
                raise InputError(f"with these options, each request to {upstream.model} {cause}")


def _valid(text: str, path: Path) -> "Contract":
    from rollout.contract.loader import parse_contract

    try:
        return parse_contract(text, "draft").contract
    except InputError as error:
        raise InputError(f"{path} was not written: {str(error).partition(': ')[2]}") from None


def _given(files: "dict[Kind, Path | None]") -> "dict[Kind, Path]":
    return {kind: path for kind, path in files.items() if path is not None}


def _ladder(contract: "Contract") -> Iterator[str]:
    candidates = "".join(f", candidate {each.version}" for each in contract.candidates)
    start = f", starting at {contract.start_at}" if contract.start_at else ""
    yield f"{contract.name}: {contract.agent.kind} agent, version {contract.agent.version}{start}{candidates}"
    yield ""
    width = max(len(stage.name) for stage in contract.stages)
    for number, stage in enumerate(contract.stages, 1):
        lead = f"{number:>3}. {stage.name:<{width}}  {stage.mode:<6}  "
        yield from _wrapped("; ".join(_reach(stage)), lead)
        needs = [_bar(gate) for gate in contract.gates_of(stage)]
        needs += [f"{format_duration(stage.lasts)} here"] if stage.lasts else []
        yield from _wrapped(f"needs {', '.join(needs)}", " " * len(lead))
    yield ""


def _reach(stage: "Stage") -> Iterator[str]:
    yield "all tasks" if stage.percent == 100 else f"{stage.percent:g}% of {stage.pick_by}s"
    for what, names in (("languages", stage.languages), ("cohorts", stage.cohorts)):
        if "*" not in names:
            yield f"{what} {', '.join(names)}"
    if budget := stage.budget:
        limits = {"actions": budget.actions, "in amount": budget.amount, "in cost": budget.cost}
        spent = " and ".join(f"{limit:,} {what}" for what, limit in limits.items() if limit is not None)
        yield f"at most {spent} in {format_duration(budget.per)}"
    elif stage.mode == "live":
        yield "no budget of its own"
    if stage.approval:
        yield "opens on approval"


def _bar(gate: "Gate") -> str:
    metric = gate.metric if gate.value is None else f"{gate.metric} {gate.value}"
    if gate.is_on_signal:
        metric, times = f"signal:{gate.measure.signal}", gate.at_most_times_people
        bar = f"{times:g} times people's rate" if times else f"{gate.stated_bar * 100:g}%"
        return f"{metric} <= {bar} (alarm at {gate.alarm_times:g} times people's)"
    sign, share = (">=", gate.at_least) if gate.at_least else ("<=", gate.at_most or 0)
    return f"{metric} {sign} {share * 100:g}%"


def _mapping(sample: "MappedSample") -> Iterator[str]:
    counts = f"{sample.mapped:,} mapped, {sample.skipped:,} skipped, {sample.rejected:,} rejected"
    yield f"{sample.kind} from {sample.file}: {counts}"
    width = max((len(name) for record in sample.records for name in record), default=0)
    for record in sample.records:
        for index, (name, value) in enumerate(record.items()):
            text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            shown = text if len(text) <= _VALUE_WIDTH else f"{text[: _VALUE_WIDTH - 3]}..."
            yield f"  {' ' if index else '-'} {name:<{width}}  {shown}"
    if sample.always_empty:
        yield from _wrapped(", ".join(sample.always_empty), "  always empty: ")
    for cause in sample.causes:
        others = f" and {cause.count - 1:,} more" if cause.count > 1 else ""
        yield from _wrapped(f"{cause.first_at}{others}: {cause.cause}", "  rejected: ")
    yield ""


def _wrapped(text: str, lead: str) -> list[str]:
    # Only a terminal's lines are folded, so that piped output can be searched.
    width = shutil.get_terminal_size((10_000, 24)).columns
    indent = " " * len(lead)
    return textwrap.wrap(printable(text), width, initial_indent=lead, subsequent_indent=indent, break_long_words=False)


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(printable(line))
