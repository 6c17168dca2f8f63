import json
import shutil
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from rollout.cli.contracts import check, init
from rollout.cli.terminal import printable
from rollout.contract.loader import load_contract
from shadow.errors import InputError
from tests.test_agent_examples import EXAMPLES

app = typer.Typer()
app.command()(init)
app.command()(check)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, color=True)


def write(name, *events):
    Path(name).write_text("".join(json.dumps(event) + "\n" for event in events))
    return name


def test_the_starter_without_samples_passes_check_with_no_warning():
    assert run("init", "--name", "2026").exit_code == 0
    result = run("check", "greenroom.yaml")
    assert result.exit_code == 0
    assert result.output.startswith("2026: recorded agent")
    assert result.output.endswith("greenroom.yaml is valid.\n")


@pytest.mark.parametrize(
    ("name", "old", "new", "error"),
    [
        ("contract.yaml", "scenarios.yaml", "scenarios.yaml\n    gates: [{metric: x, at_least: 1}]", 'metric "x"'),
        ("contract.yaml", "questions.csv", "questions.csv\n    gates: [{metric: x, at_least: 1}]", 'metric "x"'),
        ("contract.yaml", "bias.yaml", "lost.yaml", "lost.yaml"),
        ("pressures.yaml", "refund.target", "refund.targt", 'did you mean "refund.target"'),
    ],
)
def test_a_contract_whose_tests_cannot_be_run_is_not_valid(name, old, new, error):
    path = shutil.copytree(EXAMPLES / "support-agent", Path("agent")) / name
    path.write_text(path.read_text().replace(old, new))

    with pytest.raises(InputError, match=error):
        run("check", "agent/contract.yaml")


def test_init_overwrites_only_with_force():
    Path("greenroom.yaml").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        run("init")
    with pytest.raises(InputError, match="not written: name cannot be"):
        run("init", "--force", "--name", "two words")
    assert Path("greenroom.yaml").read_text() == "mine"
    run("init", "--force")
    assert load_contract(Path("greenroom.yaml")).contract.name == "greenroom"


def test_init_guesses_the_mapping_of_a_teams_own_events():
    ticket = {"id": 1, "locale": "de", "subject": "My order"}
    events = [{"ticket": ticket, "message": {"id": n}, "account": {"id": 9, "plan": "free"}} for n in (70, 71)]
    call = {"function": {"name": "refund", "arguments": '{"total": 5}'}}
    decision = {"req": 70, "agentVersion": "1.10", "reply": {"content": "Hi", "tool_calls": [call]}}
    Path("o.csv").write_text("Ticket ID,Parent,Body,Draft State,Status\n1,70,Hello,sent_as_is,solved\n")
    samples = ["--tasks", write("t", *events), "--decisions", write("d", decision), "--outcomes", "o.csv"]
    run("init", *samples)
    report = json.loads(run("check", "greenroom.yaml", "--json", *samples).stdout)
    first = {kind: sample["records"][0] for kind, sample in report["samples"].items()}
    assert (report["ok"], report["version"]) == (True, "1.10")
    assert first["tasks"] == {
        "id": "70",
        "thread": "1",
        "input": events[0],
        "language": "de",
        "cohort": "free",
        "subject": "9",
    }
    assert first["decisions"]["actions"] == [{"tool": "refund", "arguments": {"total": 5}}]
    assert first["outcomes"] == {"task_id": "70", "thread": "1", "status": "unchanged", "text": "Hello"}


def test_the_starter_says_how_long_texts_are_kept():
    assert "after 90 days" in run("init").output
    assert load_contract(Path("greenroom.yaml")).contract.privacy.retention == 90 * 86400


def test_init_takes_a_tool_for_a_read_only_where_its_name_leaves_no_doubt_and_says_so():
    reads = ["get_order", "findUser", "shop.orders.get", "mcp__shop__list_orders", "order_lookup", "get_refund_status"]
    writes = ["get_or_create_user", "find_replace", "get_refund", "get_new_card", "list_item", "check_in", "getaway"]
    ours = [{"tool": name, "arguments": {"summary": "x"}} for name in [*reads[1:], *writes, "transfer_to_human"]]
    decisions = write("d", {"task_id": 1, "actions": ours})
    outcomes = write("o", {"task_id": 1, "actions": [{"tool": reads[0], "arguments": {}}]})
    output = " ".join(run("init", "--decisions", decisions, "--outcomes", outcomes).output.split())
    tools = load_contract(Path("greenroom.yaml")).contract.tools
    assert [name for name, tool in tools.items() if tool.effect == "read"] == sorted(reads)
    assert f"by their names: {', '.join(sorted(reads))}." in output
    assert {name: tool.ignore for name, tool in tools.items() if tool.ignore} == {"transfer_to_human": ["summary"]}


@pytest.mark.parametrize(
    ("body", "format"),
    [
        ("It is on its way, and 2 < 3.", "plain"),
        ("<p>It is on its way.</p>", "html"),
        ("It&#39;s on its way.", "html"),
        ("It is on its way.\n\nOn 3 Mar 2026 at 09:15, Kim <kim@example.com> wrote:\n> Where?", "email"),
        ("MIME-Version: 1.0\nContent-Type: text/plain\n\nIt is on its way.", "email"),
    ],
)
def test_init_proposes_the_format_that_the_replies_have(body, format):
    run("init", "--outcomes", write("o", {"ticket_id": 1, "body": body}))
    assert load_contract(Path("greenroom.yaml")).contract.compare.format == format


def test_check_refuses_options_that_the_gateway_would():
    run("init")
    upstream = "upstream: {url: 'https://example.com', model: m}, options: {web_search_options: {}}"
    text = Path("greenroom.yaml").read_text().replace("kind: recorded", f"kind: openai, instructions: Help, {upstream}")
    Path("greenroom.yaml").write_text(text)
    with pytest.raises(InputError, match="web_search_options"):
        run("check", "greenroom.yaml")


def test_init_maps_nothing_when_the_events_are_records_already():
    run("init", "--tasks", write("t", {"id": 1, "input": {"id": 2}, "language": "de"}))
    assert load_contract(Path("greenroom.yaml")).contract.inputs == {}


def test_init_says_what_it_could_not_find_and_still_writes_a_valid_contract():
    assert "no id was found" in run("init", "--tasks", write("t", {"colour": "red"})).output
    assert run("check", "greenroom.yaml").exit_code == 0


def test_check_counts_the_samples_and_exits_1_when_one_is_rejected():
    run("init")
    with Path("greenroom.yaml").open("a") as file:
        file.write("inputs: {tasks: {where: real, fields: {id: n, language: locale}}}")
    tasks = write("t", {"real": True, "n": 1}, {"n": 2}, {"real": True}, {"real": True})
    result = run("check", "greenroom.yaml", "--tasks", tasks)
    assert result.exit_code == 1
    assert "1 mapped, 1 skipped, 2 rejected" in result.output
    assert "t:3 and 1 more: id is missing (nothing at n)" in result.output
    assert "language of tasks is empty in every sample" in result.output


def test_check_refuses_a_file_without_events():
    run("init")
    with pytest.raises(InputError, match="no events"):
        run("check", "greenroom.yaml", "--tasks", write("t"))


def test_a_customers_text_stays_text():
    run("init")
    tasks = write("t", {"id": "\x1b[2J", "input": "[bold]hi\x9b\r\u202e"})
    output = run("check", "greenroom.yaml", "--tasks", tasks).output
    assert r"\x1b[2J" in output
    assert r"[bold]hi\x9b\r\u202e" in output


def test_printable_leaves_every_script_alone():
    assert printable("Grüße 你好 می\u200cخواهم") == "Grüße 你好 می\u200cخواهم"


def test_init_reads_its_samples_by_the_files_that_it_is_given_and_keeps_them():
    Path("t.csv").write_bytes("Zgłoszenia\n\nTicket ID;Created At;Body\n1;01/02/2026;Proszę\n".encode("cp1250"))
    run("init", "--tasks", "t.csv", "--files", "encoding=cp1250", "--files", "dates=day_first")
    [task] = json.loads(run("check", "greenroom.yaml", "--json", "--tasks", "t.csv").stdout)["samples"]["tasks"][
        "records"
    ]
    assert (task["id"], task["at"], task["input"]["Body"]) == ("1", "2026-02-01T00:00:00Z", "Proszę")


@pytest.mark.parametrize(
    ("outcomes", "link", "warning"),
    [("{}", "thread", "threads need `at`"), ("{keep: merge, settle: 1h}", "task_id", "`keep: merge` needs `at`")],
)
def test_check_says_what_needs_times_in_files(outcomes, link, warning):
    run("init")
    with Path("greenroom.yaml").open("a") as file:
        file.write(f"outcomes: {outcomes}")
    event = {link: 1, "text": "Hi"}
    assert warning in run("check", "greenroom.yaml", "--outcomes", write("o", event)).output
    assert warning not in run("check", "greenroom.yaml", "--outcomes", write("o", event | {"at": "2026-12-01"})).output


def test_check_lists_as_always_empty_only_the_fields_that_a_team_maps():
    run("init")
    result = run("check", "greenroom.yaml", "--json", "--outcomes", write("o", {"task_id": "t1", "text": "Hi"}))
    empty = set(json.loads(result.stdout)["samples"]["outcomes"]["always_empty"])
    assert empty & {"status", "closes", "own"} == {"status"}


@pytest.mark.parametrize(
    ("part", "warns"),
    [({"behaviour": "act"}, True), ({"text": "Hi"}, False), ({"actions": [{"tool": "close", "arguments": {}}]}, False)],
)
def test_check_warns_when_no_decision_has_a_draft(part, warns):
    run("init")
    result = run("check", "greenroom.yaml", "--decisions", write("d", {"task_id": "t1"} | part))
    assert (result.exit_code, "no draft to compare" in result.output) == (0, warns)
