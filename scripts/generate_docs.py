"""Brings the generated parts of the reference up to date: `python -m scripts.generate_docs`.

Such a part stands between `<!-- generated: WHAT -->` and `<!-- end -->`. The rest of a page is written by hand.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from typer.main import get_command

from comparators.metrics.catalogue import CATALOGUE, AreaName
from rollout.api import create_app
from rollout.cli import app
from rollout.contract.loader import parse_contract
from rollout.migrations import open_database
from rollout.rollout import Rollout

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
PAGES = [REFERENCE / "commands.md", REFERENCE / "api.md", REFERENCE / "metrics.md"]

_PART = re.compile(r"^(<!-- generated: ([\w -]+?)(?: \(.*?\))? -->\n)(.*?)^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)
_ROUTE_ROW = re.compile(r"^\| `([A-Z]+ /\S*)` \| (.*?) \|[^|]*\|$", re.MULTILINE)
_COMMANDS = get_command(app).commands
#: Options that are described once, and only named under each command that takes them in their usual sense.
_SHARED = ("ROLLOUT", "--db", "--url", "--json", "--by", "--reason", "--preview", "--shown")
_SHARED += ("--gateway-host", "--gateway-port", "--gateway-url")
_CONTRACT = """
name: any
agent: {kind: recorded, version: v1}
gates: [{metric: agreed, at_least: 0.7}]
stages: [{name: shadow, mode: shadow}]
"""

#: An option as it is typed, its meaning, its default and its variable.
Row = tuple[str, str, str, str]


class NeedsWriting(Exception):
    """The code and a page differ in a way that a person has to mend."""


def regenerate(text: str) -> str:
    """The page as it should be."""

    def part(found: re.Match[str]) -> str:
        match found[2].split():
            case ["commands"]:
                body = _overview(text)
            case ["shared", "options"]:
                body = _options_table(_shared_rows().values())
            case ["command", name]:
                body = _command(name)
            case ["routes"]:
                body = _routes(found[3])
            case ["metrics"]:
                body = _metrics()
            case ["areas"]:
                body = _areas()
            case _:
                raise NeedsWriting(f'there is no generated part "{found[2]}"')
        return f"{found[1]}\n{body.strip()}\n\n"

    return _PART.sub(part, text)


def _overview(page: str) -> str:
    described = re.findall(r"<!-- generated: command (\S+) -->", page)
    _require_same("commands.md needs one section for each command", described, _COMMANDS)
    rows = [
        (f"[`{name}`](#greenroom-{name})", _COMMANDS[name].help.partition(". ")[0].rstrip(".")) for name in described
    ]
    return _table(("Command", "Does"), rows)


def _command(name: str) -> str:
    shared, paragraphs = _shared_rows(), []
    for words, command in _leaves(name):
        rows = {_name(each): _row(each) for each in command.params if not each.hidden}
        own = [row for key, row in rows.items() if shared.get(key) != row]
        usual = [f"`{key}`" for key, row in rows.items() if shared.get(key) == row]
        paragraphs += [f"```text\n{_usage(words, command)}\n```", " ".join(command.help.split())]
        if own:
            paragraphs.append(_options_table(own))
        if usual:
            paragraphs.append(f"[Shared options](#shared-options): {', '.join(usual)}.")
    return "\n\n".join(paragraphs)


def _leaves(name: str) -> Iterator[tuple[str, Any]]:
    """The command, or each of its subcommands, with the words that call it."""
    for word, command in getattr(_COMMANDS[name], "commands", {"": _COMMANDS[name]}).items():
        yield f"greenroom {name} {word}".strip(), command


def _shared_rows() -> dict[str, Row]:
    params = [each for name in _COMMANDS for _, command in _leaves(name) for each in command.params]
    return {key: Counter(_row(each) for each in params if _name(each) == key).most_common(1)[0][0] for key in _SHARED}


def _is_argument(param: Any) -> bool:
    return param.param_type_name == "argument"


def _name(param: Any) -> str:
    return re.sub(r"[\[\].]", "", param.metavar or param.name.upper()) if _is_argument(param) else param.opts[0]


def _typed(param: Any) -> str:
    if _is_argument(param):
        return _name(param) + "..." * (param.nargs == -1)
    if param.is_flag:
        return _name(param)
    value = "N" if isinstance(param.default, int | float) else _name(param).split("-")[-1].upper()
    return f"{_name(param)} {param.metavar or value}"


def _usage(words: str, command: Any) -> str:
    arguments = [
        _typed(each) if each.required else f"[{_typed(each)}]" for each in command.params if _is_argument(each)
    ]
    options = [each for each in command.params if not _is_argument(each)]
    required = [_typed(each) for each in options if each.required]
    return " ".join([words, *arguments, *required, *["[OPTIONS]"] * (len(options) > len(required))])


def _row(param: Any) -> Row:
    default = param.default.value if isinstance(param.default, Enum) else param.default
    has_default = default is not None and default is not False and default != ""
    meaning = param.help or ""
    choices = [str(each) for each in getattr(param.type_descriptor, "choices", None) or ()]
    if not all(each in meaning for each in choices):
        meaning += f" One of {', '.join(f'`{each}`' for each in choices)}."
    return (
        f"`{_typed(param)}`",
        meaning,
        f"`{default}`" if has_default else "",
        f"`{param.envvar}`" if param.envvar else "",
    )


def _options_table(rows: Iterable[Row]) -> str:
    """Columns that would be empty are left out."""
    columns = zip(("Option", "Meaning", "Default", "Variable"), *rows, strict=True)
    head, *body = zip(*(column for column in columns if any(column[1:])), strict=True)
    return _table(head, body)


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    first, *rest = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *rows)]
    return (
        "\n".join([first, "|---" * (first.count("|") - 1) + "|", *rest]).replace("|  |", "| |").replace("|  |", "| |")
    )


def _routes(tables: str) -> str:
    """The same tables, with each route's query parameters in the last column."""
    paths = _openapi()["paths"]
    routes = {f"{method.upper()} {path}": each for path in paths for method, each in paths[path].items()}
    _require_same("api.md needs one row for each route", [route for route, _ in _ROUTE_ROW.findall(tables)], routes)

    def row(found: re.Match[str]) -> str:
        query = [_parameter(each) for each in routes[found[1]].get("parameters", []) if each["in"] == "query"]
        return f"| `{found[1]}` | {found[2]} | {', '.join(query)}".rstrip() + " |"

    return _ROUTE_ROW.sub(row, tables)


def _parameter(parameter: dict[str, Any]) -> str:
    default = parameter["schema"].get("default")
    return f"`{parameter['name']}`" + ("" if default in (None, "", []) else f" ({default})")


def _openapi() -> dict[str, Any]:
    with TemporaryDirectory() as folder, closing(open_database(Path(folder, "docs.db"))) as database:
        return create_app(database, [Rollout.serve(database, parse_contract(_CONTRACT))], None).openapi()


def _metrics() -> str:
    rows = [
        (
            f"`{each.name}`",
            each.counts,
            each.of,
            "higher" if each.higher_is_better else "lower",
            f"`{each.counter_metric}`" if each.counter_metric else "none",
        )
        for each in CATALOGUE.values()
    ]
    return _table(("Metric", "Counts the tasks where", "Of", "Better", "Counter-metric"), rows)


def _areas() -> str:
    rows = [
        (area, ", ".join(f"`{name}`" for name, metric in CATALOGUE.items() if metric.area == area))
        for area in get_args(AreaName)
    ]
    return _table(("Area", "Metrics"), rows)


def _require_same(rule: str, described: Iterable[str], existing: Iterable[str]) -> None:
    on_page, in_code = Counter(described), Counter(list(existing))
    if on_page != in_code:
        raise NeedsWriting(f"{rule}. Add: {list(in_code - on_page)}. Remove: {list(on_page - in_code)}.")


if __name__ == "__main__":
    try:
        for page in PAGES:
            page.write_text(regenerate(page.read_text()))
    except NeedsWriting as error:
        sys.exit(str(error))
