"""The README and the docs say nothing that the code does not bear out."""

import math
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command

from comparators.metrics import CATALOGUE
from comparators.settings import CompareSettings
from comparators.statistics.sequential import log_evidence
from comparators.text.comparison import compare_text
from rollout.api import create_app
from rollout.cli import app
from rollout.contract.loader import parse_contract
from rollout.migrations import open_database
from rollout.reports.model import Report, SegmentReport
from rollout.rollout import Rollout
from shadow.records import KINDS, VetoKind

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
COMMANDS = get_command(app).commands
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [body for named, body in FENCE.findall(page.read_text()) if named == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def contracts(page):
    return [body for body in blocks(page, "yaml") if re.search(r"^(name|stages):", body, re.MULTILINE)]


def table(page, first_heading):
    text = re.search(rf"^\| {first_heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE)[1]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in text.splitlines()]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_of(*commands):
    leaves = [leaf for name in commands for leaf in getattr(COMMANDS[name], "commands", {"": COMMANDS[name]}).values()]
    return {flag for leaf in leaves for each in leaf.params for flag in each.opts if flag[:2] == "--"}


@pytest.mark.parametrize("text", [pytest.param(text, id=page.name) for page in PAGES for text in contracts(page)])
def test_every_full_contract_loads(text):
    assert parse_contract(text).contract.stages


@each_page
def test_every_link_leads_to_a_page_and_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_readme_lists_every_page():
    listed = {re.search(r"\((.+)\)", link)[1] for link, _ in table(README, "Page")}

    assert listed == {f"docs/{page.name}" for page in PAGES[1:]} | {"CHANGELOG.md"}


@each_page
def test_every_command_that_is_shown_exists_and_takes_its_flags(page):
    lines = [line for body in blocks(page, "sh") for line in body.replace("\\\n", " ").splitlines()]
    for shown in lines + spans(prose(page)):
        if call := re.match(r"greenroom ([a-z][a-z-]*)(.*)", shown):
            assert call[1] in COMMANDS, shown
            assert flags_in(call[2]) <= flags_of(call[1]), shown
        elif call := re.match(r"make (\w+)", shown):
            assert f"\n{call[1]}:" in (ROOT / "Makefile").read_text(), shown


def test_the_page_of_commands_has_every_command_and_flag_and_no_other():
    page = DOCS / "commands.md"

    assert [name for name, _ in table(page, "Command")] == [f"`greenroom {name}`" for name in COMMANDS]
    # The contract's page describes these two.
    assert flags_in(page.read_text()) == flags_of(*COMMANDS.keys() - {"init", "check"})


def paste(commands, folder):
    """What they print, on one line."""
    script = f'greenroom() {{ "$0" -m rollout.cli "$@"; }}\n{commands}'
    ran = subprocess.run(["sh", "-ec", script, sys.executable], cwd=folder, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return " ".join(ran.stdout.split())


@pytest.mark.parametrize(
    ("answer", "result"), [("true", "passes: 19 of 20 agreed"), ("false", "holds: 18 of 20 agreed")]
)
def test_the_readmes_example_waits_for_a_reading_and_passes_only_on_a_yes(tmp_path, answer, result):
    (tmp_path / "support.yaml").write_text(contracts(README)[0])
    judging, reading = [body for body in blocks(README, "sh") if "greenroom replay" in body]
    [quoted] = [span for span in spans(prose(README)) if span.endswith(" reading")]

    before = paste(judging, tmp_path)
    after = paste(reading.replace("true", answer), tmp_path)

    assert "en × default holds: 18 of 20 agreed" in before
    assert quoted in before
    assert "greenroom queue" in before
    assert re.findall(r"Task (t\d+)", after) == ["t01"]
    assert "Where is my parcel?" in after
    assert f"en × default {result}" in after


def test_the_table_of_metrics_is_the_catalogue():
    assert table(DOCS / "metrics.md", "Metric") == [
        [
            f"`{metric.name}`",
            metric.counts,
            metric.of,
            "higher" if metric.higher_is_better else "lower",
            f"`{metric.counter_metric}`" if metric.counter_metric else "none",
        ]
        for metric in CATALOGUE.values()
    ]


@pytest.mark.parametrize(("draft", "sent", "edit"), table(DOCS / "concepts.md", "Draft"))
def test_the_examples_of_edits_are_judged_as_shown(draft, sent, edit):
    compared = compare_text(draft, sent, CompareSettings())
    assert edit == ("form" if compared.form else "material" if compared.material else "wording")


def test_every_kind_of_veto_is_named():
    assert set(get_args(VetoKind)) <= set(spans(prose(DOCS / "concepts.md")))


@pytest.mark.parametrize(("bar", "needed"), table(DOCS / "statistics.md", "Bar"))
def test_the_flawless_runs_are_the_shortest_that_prove_their_bars(bar, needed):
    bar, needed = float(bar), int(needed.replace(",", ""))

    assert log_evidence(needed - 1, needed - 1, bar) < -math.log(0.05) <= log_evidence(needed, needed, bar)


def test_the_table_of_routes_is_the_api(tmp_path):
    with closing(open_database(tmp_path / "docs.db")) as database:
        api = create_app(database, [Rollout.serve(database, parse_contract(contracts(README)[0]))], None)
    routes = {f"{method.upper()} {path}" for path, methods in api.openapi()["paths"].items() for method in methods}
    listed = {route.strip("`") for route, _ in table(DOCS / "api.md", "Route")}

    assert listed | {f"POST /v1/rollouts/{{name}}/{kind}" for kind in KINDS} == routes


@pytest.mark.parametrize(("heading", "model"), [("Key", Report), ("Key of a segment", SegmentReport)])
def test_the_keys_of_the_report_are_all_described(heading, model):
    assert {key for keys, _ in table(DOCS / "api.md", heading) for key in spans(keys)} == set(model.model_fields)
