import json
import socket
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest

from rollout.cli import main
from tests.samples.traffic import generate, write_contract, write_records
from tests.servers.greenroom import run, strict_json
from tests.servers.server import HOST, free_port

REPLAY = "replay", "contract.yaml", "--tasks=tasks.jsonl"
ALL = *REPLAY, "--decisions=decisions.jsonl", "--outcomes=outcomes.jsonl"
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b[bold]:smile:\u202e"


@dataclass
class Done:
    code: int
    out: str
    err: str


@pytest.fixture
def greenroom(tmp_path, monkeypatch, capsys):
    """Runs the entry point in this process, in a folder with traffic that passes. A crash fails the test."""
    monkeypatch.chdir(tmp_path)
    for name in ("GREENROOM_DB", "GREENROOM_BY", "GREENROOM_KAFKA"):
        monkeypatch.delenv(name, raising=False)
    write_contract(tmp_path)
    write_records(tmp_path, generate(100, {"de": 9}))

    def greenroom(*words):
        monkeypatch.setattr(sys, "argv", ["greenroom", *map(str, words)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Done(exit.value.code, *capsys.readouterr())

    return greenroom


def assert_refused(done, said):
    assert (done.code, done.out) == (2, "")
    assert said in done.err
    assert len(done.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("unchanged", "tasks", "verdict", "code"), [(9, 100, "pass", 0), (9, 3, "hold", 1), (0, 300, "fail", 1)]
)
def test_check_exits_1_unless_every_segment_passes(greenroom, unchanged, tasks, verdict, code):
    write_records(Path(), generate(tasks, {"de": 10, "fr": unchanged}))
    done = greenroom(*ALL, "--check", "--json")
    assert (done.code, strict_json(done.out)["segments"][1]["verdict"]) == (code, verdict)
    assert greenroom(*ALL).code == 0


def test_the_table_has_a_sentence_for_the_verdict_and_no_database_is_left(greenroom):
    done = greenroom(*ALL)
    assert "90/100" in done.out
    assert "German, default: proven." in done.out
    assert not list(Path().glob("*.db*"))


def test_a_replay_of_a_recorded_agent_without_decisions_names_the_flag(greenroom):
    assert "--decisions" in greenroom(*REPLAY, "--outcomes=outcomes.jsonl").err
    assert greenroom(*ALL).err == ""


def test_bad_rows_are_named_by_file_and_line_and_the_rest_go_on(greenroom):
    Path("tasks.jsonl").write_text('{"id": "1"}\n{"id": \n\n{"input": "no id"}\n{"id": "2"}\n')
    done = greenroom(*REPLAY, "--json", "--db=greenroom.db")
    counts = strict_json(done.out)["counts"]
    assert (done.code, counts["tasks"], counts["rejected"]) == (0, 2, 2)
    places = ["tasks.jsonl:2", "tasks.jsonl:4"]
    assert [line.partition(": ")[0] for line in done.err.splitlines()] == places
    assert sorted(each["place"] for each in strict_json(greenroom("dead-letters", "--json").out)) == places
    retried = greenroom("dead-letters", "--retry", "--json")
    assert (len(strict_json(retried.out)), retried.err) == (2, "Tried 2 again, and 2 are still rejected.\n")


@pytest.mark.parametrize(("content", "cause"), [("", "empty"), ('{"text": "whose?"}\n', "every row was rejected")])
def test_a_file_with_no_usable_row_is_refused_and_nothing_is_kept(greenroom, database_url, content, cause):
    Path("outcomes.jsonl").write_text(content)
    done = greenroom(*ALL, "--json", "--db", database_url)
    assert (done.code, done.out) == (2, "")
    assert done.err.splitlines()[-1].startswith("outcomes.jsonl: ")
    assert cause in done.err
    assert_refused(greenroom("status", "--db", database_url), "holds no rollouts")


@pytest.mark.parametrize("timed", [{}, {"at": "2020-01-01T00:00:00Z"}], ids=["without times", "with times"])
def test_replaying_twice_changes_nothing(greenroom, database_url, timed):
    records = {kind: [each | timed for each in events] for kind, events in generate(50, {"de": 9, "fr": 2}).items()}
    records["outcomes"][:3] = [{"task_id": "stray", "text": "?"}, {"bad": "row"}]
    write_records(Path(), records)
    first, second = (strict_json(greenroom(*ALL, "--json", "--db", database_url).out) for _ in range(2))
    assert first | {"as_of": None} == second | {"as_of": None}
    assert [first["counts"][name] for name in ("tasks", "pending", "rejected", "unmatched")] == [100, 3, 1, 1]


def test_approve_and_clear_need_a_name_a_reason_and_something_to_do(greenroom):
    stages = [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft", "approval": True}]
    write_contract(Path(), stages=stages)
    reviews = write_records(Path(), {"reviews": [{"task_id": "de-0", "veto": "wrong_target"}]})
    assert "HALTED" in greenroom(*ALL, *reviews, "--db=greenroom.db").out
    signed = "--by=operator", "--reason=looked into it"
    assert_refused(greenroom("approve", *signed), "halted until a person clears")
    assert_refused(greenroom("clear", "--by= ", "--reason=x"), "--by")
    assert_refused(greenroom("clear", "--by=operator", "--reason="), "--reason")
    assert greenroom("clear", "replies", *signed).code == 0
    assert_refused(greenroom("clear", *signed), "no veto is open")
    assert greenroom("approve", "contract.yaml", *signed).code == 0
    assert strict_json(greenroom("status", "--json").out)["segments"][0]["stage"] == "drafts"


def test_status_asks_which_of_several_rollouts(greenroom):
    for name in ("replies", "refunds"):
        write_contract(Path(), name=name)
        greenroom(*REPLAY, "--db=greenroom.db")
    assert_refused(greenroom("status"), "name one of refunds, replies")
    assert_refused(greenroom("status", "refund"), 'did you mean "refunds"?')
    assert_refused(greenroom("status", "x" * 5000), "unknown rollout")
    assert_refused(greenroom("status", "refunds", "--version=v11"), 'did you mean "v1"?')


@pytest.mark.parametrize(
    "command", [("replay", "--tasks=tasks.jsonl"), ("serve", "--port=0")], ids=lambda each: each[0]
)
@pytest.mark.parametrize("content", [b"", b"name: [", b"- 1", b"\xff\xfe\x00", b"nmae: replies", None])
def test_a_bad_contract_gets_one_message(greenroom, command, content):
    if content is not None:
        Path("bad.yaml").write_bytes(content)
    assert_refused(greenroom(*command, "bad.yaml"), "bad.yaml:")


@pytest.mark.parametrize("name", ["missing.jsonl", "folder", "x" * 300, "tasks.jsonl/below", "cut.jsonl.gz", "a.xlsx"])
def test_a_bad_file_gets_one_message(greenroom, name):
    Path("folder").mkdir()
    Path("cut.jsonl.gz").write_bytes(b"\x1f\x8b\x08\x00")
    Path("a.xlsx").write_bytes(b"PK\x03\x04\x14\x00\x00\x00")
    assert_refused(greenroom("replay", "contract.yaml", "--tasks", name), name)


@pytest.mark.parametrize("command", [REPLAY, ("serve", "contract.yaml", "--port=0"), ("status",)], ids=lambda c: c[0])
@pytest.mark.parametrize(
    "db",
    [
        *("", ":memory:", ".", "missing/x.db", "tasks.jsonl", "x" * 300, "://", "sqlite://folder/x.db"),
        *("sqlite:///x.db?timeout=soon", "mysql://me:hunter2@{nobody}/x", "postgresql://me:hunter2@{nobody}/x"),
        *("postgresql://me:hunter2@{nobody}/x?colour=red", "postgresql://me:hunter2@{nobody}x/x"),
        "postgresql://me:hunter2@{nobody}/x?port=x",
    ],
    ids=lambda db: db[:50],
)
def test_a_bad_database_gets_one_message_without_its_password(greenroom, command, db):
    done = greenroom(*command, "--db", db.format(nobody=f"{HOST}:{free_port()}"))
    assert (done.code, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert "hunter2" not in done.err


@pytest.mark.parametrize("option", ["--port=65536", "--port=http", "--role=boss", "--step-every=nan", "--colour"])
def test_a_bad_option_is_a_usage_error(greenroom, option):
    done = greenroom("serve", "contract.yaml", option)
    assert done.code == 2
    assert option.partition("=")[0] in done.err


def test_a_port_that_is_taken_gets_one_message(greenroom):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(greenroom("serve", "contract.yaml", "--port", port), f"cannot listen on {HOST}:{port}")


@pytest.mark.parametrize(("address", "said"), [("{}:{}", "no Kafka broker answers"), ("kafka://{}:{}", "host:port")])
def test_a_bad_broker_gets_one_message(tmp_path, address, said):
    contract = write_contract(tmp_path, inputs={"tasks": {"topic": "tasks"}})
    done = run("serve", contract, "--port=0", "--kafka", address.format(HOST, free_port()), cwd=tmp_path)
    assert_refused(Done(done.returncode, done.stdout, done.stderr), said)


def test_two_contracts_cannot_share_a_name(greenroom):
    assert_refused(greenroom("serve", "contract.yaml", "contract.yaml", "--port=0"), '2 contracts are named "replies"')


def test_terminal_escapes_stay_text(greenroom, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    records = {
        "tasks": [{"id": ESCAPES, "cohort": ESCAPES}, {"id": "2", "at": ESCAPES}],
        "decisions": [{"task_id": ESCAPES, "text": "Hello"}, {"task_id": ESCAPES, "version": ESCAPES, "text": "Hi"}],
        "reviews": [{"task_id": ESCAPES, "veto": "wrong_target", "by": ESCAPES}],
    }
    replayed = greenroom("replay", "contract.yaml", *write_records(Path(), records), "--db=greenroom.db")
    others = ["dead-letters"], ["status", ESCAPES], ["status", "--version", ESCAPES]
    for done in (replayed, *(greenroom(*words) for words in others)):
        shown = done.out + done.err
        assert "[bold]:smile:" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")
    as_json = greenroom("status", "--json").out
    assert as_json.isascii()
    assert json.loads(as_json)["vetoes"][0]["task_id"] == ESCAPES


def test_a_terminal_that_knows_only_ascii_gets_the_report(tmp_path):
    files = write_records(tmp_path, generate(100, {"de": 9}))
    done = run("replay", write_contract(tmp_path), *files, cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert "90/100" in done.stdout


def test_the_help_cuts_no_command_short_and_the_release_can_be_asked_for(greenroom, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in greenroom("--help").out.partition("Commands:")[2]
    assert greenroom("--version") == Done(0, f"greenroom {version('greenroom')}\n", "")
