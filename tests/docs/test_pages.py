"""The README and the docs say nothing that the code does not bear out."""

import math
import re
import subprocess
import sys
from typing import get_args

import pytest
from typer.main import get_command

from comparators.settings import CompareSettings
from comparators.statistics.sequential import log_evidence
from comparators.text.comparison import compare_text
from rollout.cli import app
from rollout.contract.loader import parse_contract
from rollout.reports.model import Report, SegmentReport
from shadow.records import VetoKind
from tests.docs.pages import DOCS, PAGES, README, REFERENCE, ROOT, blocks, name_of, prose, spans, table

COMMANDS = get_command(app).commands
GUIDES = sorted(DOCS.glob("guides/*.md"))
AROUND_A_PART = {
    "name": "support",
    "agent": "{kind: python, call: 'my_agent:reply', version: v1}",
    "gates": "[{metric: agreed, at_least: 0.7}]",
    "stages": "[{name: shadow, mode: shadow}]",
    "tools": "{refund: {effect: write, amount: amount, max_amount: 50}}",
    "suites": "[{name: basics, scenarios: scenarios.yaml}]",
    "bias": "[{name: customers, templates: bias.yaml, margin: 0.15}]",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def contracts(page):
    return [body for body in blocks(page, "yaml") if re.search(r"^name:", body, re.MULTILINE)]


def is_part(body):
    """Of a contract, and not the dispatcher's file or the chart's values."""
    return "rollouts:" not in body


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_of(name):
    leaves = getattr(COMMANDS[name], "commands", {"": COMMANDS[name]}).values()
    return {flag for leaf in leaves for each in leaf.params for flag in each.opts if flag[:2] == "--"}


@pytest.mark.parametrize("text", [pytest.param(text, id=name_of(page)) for page in PAGES for text in contracts(page)])
def test_every_full_contract_loads(text):
    assert parse_contract(text).contract.stages


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_link_leads_to_a_page_and_a_heading_in_a_checkout(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_manuals_first_page_lists_every_other():
    listed = {DOCS / target for target in re.findall(r"\]\(([^)#]+)", prose(DOCS / "index.md"))}

    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "index.md"}


def test_the_glossary_is_in_alphabetical_order():
    terms = re.findall(r"^## (.+)$", prose(REFERENCE / "glossary.md"), re.MULTILINE)

    assert terms == sorted(set(terms), key=str.lower)


@each_page
def test_every_command_that_is_shown_exists_and_takes_its_flags(page):
    lines = [line for body in blocks(page, "sh") for line in body.replace("\\\n", " ").splitlines()]
    for shown in lines + spans(prose(page)):
        if call := re.match(r"greenroom ([a-z][a-z-]*)(.*)", shown):
            assert call[1] in COMMANDS, shown
            assert flags_in(call[2]) <= flags_of(call[1]), shown
        elif call := re.match(r"make (\w+)", shown):
            assert f"\n{call[1]}:" in (ROOT / "Makefile").read_text(), shown


@pytest.mark.parametrize(
    "part", [pytest.param(body, id=page.name) for page in GUIDES for body in blocks(page, "yaml") if is_part(body)]
)
def test_every_part_of_a_contract_in_a_guide_fits_into_a_contract(part):
    keys = re.findall(r"^(\w+):", part, re.MULTILINE)
    rest = [f"{key}: {value}\n" for key, value in AROUND_A_PART.items() if key not in keys]
    is_whole = {"name", "agent", "gates", "stages"} <= set(keys)

    assert parse_contract(part if is_whole else part + "".join(rest)).contract.stages


def paste(commands, folder):
    """What they print, on one line."""
    script = f'greenroom() {{ "$0" -m rollout.cli "$@"; }}\n{commands}'
    ran = subprocess.run(["sh", "-ec", script, sys.executable], cwd=folder, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return " ".join(ran.stdout.split())


@pytest.mark.parametrize(("answer", "verdict", "count"), [("true", "pass", 19), ("false", "hold", 18)])
def test_the_readmes_example_waits_for_a_reading_and_passes_only_on_a_yes(tmp_path, answer, verdict, count):
    (tmp_path / "support.yaml").write_text(contracts(README)[0])
    judging, reading = [body for body in blocks(README, "sh") if "greenroom replay" in body]
    [quoted] = [span for span in spans(prose(README)) if span.endswith(" reading")]

    before = paste(judging, tmp_path)
    after = paste(reading.replace("true", answer), tmp_path)

    assert "shadow hold agreed ≥ 70% 18/20" in before
    assert quoted in before
    assert "greenroom queue" in before
    assert re.findall(r"Task (t\d+)", after) == ["t01"]
    assert "Where is my parcel?" in after
    assert f"shadow {verdict} agreed ≥ 70% {count}/20" in after


@pytest.mark.parametrize(("draft", "sent", "edit"), table(REFERENCE / "concepts.md", "Draft"))
def test_the_examples_of_edits_are_judged_as_shown(draft, sent, edit):
    compared = compare_text(draft, sent, CompareSettings())
    assert edit == ("form" if compared.form else "material" if compared.material else "wording")


def test_every_kind_of_veto_is_named():
    assert set(get_args(VetoKind)) <= set(spans(prose(REFERENCE / "concepts.md")))


@pytest.mark.parametrize(("bar", "needed"), table(DOCS / "internals" / "statistics.md", "Bar"))
def test_the_flawless_runs_are_the_shortest_that_prove_their_bars(bar, needed):
    bar, needed = float(bar), int(needed.replace(",", ""))

    assert log_evidence(needed - 1, needed - 1, bar) < -math.log(0.05) <= log_evidence(needed, needed, bar)


@pytest.mark.parametrize(("heading", "model"), [("Key", Report), ("Key of a segment", SegmentReport)])
def test_the_keys_of_the_report_are_all_described(heading, model):
    assert {key for keys, _ in table(REFERENCE / "api.md", heading) for key in spans(keys)} == set(model.model_fields)


@each_page
def test_every_file_of_the_repository_that_is_named_exists(page):
    folders = "|".join(each.name for each in ROOT.iterdir() if each.is_dir() and each.name[0].isalpha())
    named = re.findall(rf"(?<=[` ])(?:{folders})/[\w/.-]*(?:/|\.py|\.md|\.yaml)(?=[` \n])", page.read_text())

    assert [path for path in named if not (ROOT / path).exists()] == []
