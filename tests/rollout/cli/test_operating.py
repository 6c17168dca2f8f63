"""The commands for a rollout that is live: steering, listings, tokens and the audit log."""

import json
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command

from rollout.api.served import AskReader
from rollout.cli import app
from rollout.contract.loader import load_contract
from rollout.ladder.commands import COMMANDS
from rollout.migrations import open_database
from rollout.reports.listings import GrantFilter
from rollout.rollout import Rollout
from tests.rollout.cli.test_commands import ESCAPES, assert_refused, greenroom  # noqa: F401 (a fixture)
from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import write_contract
from tests.servers.greenroom import strict_json
from tests.sql import run_sql

SIGNED = "--by=ada", "--reason=a test"
CLI = get_command(app).commands


@pytest.fixture
def live(greenroom, tmp_path, monkeypatch):  # noqa: F811
    """The command, beside a rollout with an open grant, one of unknown fate and a held decision."""
    monkeypatch.setenv("COLUMNS", "80")
    contract = load_contract(write_contract(tmp_path, **live_contract(actions=10, amount=500)))
    bodies = [refund("open"), refund("lost", 7.5), refund("big", 80)]
    bodies[2]["decision"]["text"] = ESCAPES
    with closing(open_database("greenroom.db")) as database:
        rollout = Rollout.serve(database, contract)
        answers = rollout.admit([AskReader({}).read(json.dumps(body).encode()) for body in bodies])
        rollout.redeem(answers[1].grant, "dispatcher")
    return greenroom


def listed(live, *words):
    done = live(*words, "--json")
    assert done.code == 0, done.err
    return strict_json(done.out)


def status(live):
    out = live("status").out
    assert max(map(len, out.splitlines())) <= 80
    return " ".join(out.split())


def tamper():
    with closing(open_database("greenroom.db")) as database, database.write() as db:
        run_sql(db, "UPDATE audit SET actor = 'nobody' WHERE number = 2")


@pytest.mark.parametrize("verb", COMMANDS)
def test_each_verb_has_the_options_that_it_takes(verb):
    assert {each.name for each in CLI[verb].params} == {
        "by",
        "reason",
        "which",
        "preview",
        "db",
        "url",
        "as_json",
        "shown",
        *COMMANDS[verb].scope,
    }
    assert {each.name for each in CLI[verb].params if each.required} - {"task_id"} == {"reason"}


def test_a_preview_says_how_to_do_just_what_it_showed(live):
    *changes, how = live("rollback", *SIGNED, "--preview").out.splitlines()
    shown = listed(live, "rollback", *SIGNED, "--preview")["shown"]
    assert changes[0].startswith("German, ") and f"--shown {shown} " in how
    assert "Segments moved down: 1." in live("rollback", *SIGNED, "--shown", shown).out
    assert_refused(live("rollback", *SIGNED, "--shown", shown), "carried out already")


def test_a_declined_decision_cannot_be_approved(live):
    assert "never goes live" in live("decline", "--task=big", *SIGNED, "--preview").out
    assert "Task big is declined" in live("decline", "--task=big", *SIGNED).out
    assert_refused(live("approve", "--task=big", *SIGNED), "ada has already declined task big")


def test_the_verbs_steer_and_the_report_says_how_to_go_on(live):
    assert listed(live, "pause", *SIGNED) == {"result": "replies is paused."}
    assert "PAUSED Nothing is granted" in status(live)
    assert "Unused grants revoked: 1." in live("halt", "replies", *SIGNED).out
    assert "HALTED Nothing goes live until a person runs `greenroom resume`" in status(live)
    assert_refused(live("resume", "--by=Greenroom", "--reason=x"), "give your own name")
    assert live("resume", *SIGNED).code == 0
    assert_refused(live("rollback", "--language=fr", "--stage=canary", *SIGNED), "no such segment")
    assert live("rollback", "--language=de", "--stage=drafts", *SIGNED).code == 0
    assert live("retry", "--cohort=default", *SIGNED).code == 0
    assert_refused(live("promote", *SIGNED), "force it")
    assert live("promote", "--force", *SIGNED).code == 0
    assert listed(live, "status")["segments"][0]["stage"] == "canary"
    assert_refused(live("retire", *SIGNED), "no former version")
    assert {"paused", "halted", "resumed", "rolled_back", "promoted", "command_refused"} <= {
        each["event"] for each in listed(live, "audit") if each["actor"] == "ada"
    }


def test_what_waits_for_a_person_is_shown_and_can_be_approved(live):
    shown = status(live)
    assert "canary has used 2 of 10 actions, 12.5 of 500 in amount within 1 day" in shown
    assert "with no receipt: 1." in shown
    assert "wait for approval: 1." in shown
    assert [each["task_id"] for each in listed(live, "grants", "--state=unknown")] == ["lost"]
    held = live("held").out
    assert 'refund {"amount": 80}' in held
    assert "\x1b" not in held

    assert_refused(live("approve", "--task= ", *SIGNED), "--task: ")
    assert live("approve", "--task=big", *SIGNED).code == 0
    assert live("held").out == "No decision is held.\n"
    assert live("grants").out.splitlines()[2].split()[2:] == ["big", "v1", "ada", "open"]
    assert {live("grants", f"--state={state}").code for state in get_args(GrantFilter)} == {0}


def test_verify_exits_1_on_a_break_and_opens_an_incident(live):
    assert live("audit", "verify").code == 0
    assert live("incidents").out == "No incidents.\n"
    tamper()
    done = live("audit", "verify", "replies")
    assert (done.code, "row 2 of the audit log was changed" in done.out) == (1, True)
    assert live("audit", "export").code == 1
    assert "not contained yet. Still open." in status(live)
    assert live("clear", *SIGNED).code == 0
    assert "Cleared by ada: a test" in " ".join(live("incidents").out.split())
    assert "veto" in live("audit", "replies", "--event=veto").out


def test_an_export_is_verified_without_the_database(live):
    exported = live("audit", "export")
    lines, head = exported.out.splitlines(keepends=True), exported.err.split()[-1]
    Path("greenroom.db").unlink()

    def verify(lines):
        Path("audit.jsonl").write_text("".join(lines))
        return live("audit", "verify", "--file=audit.jsonl", f"--head={head}")

    edited = [*lines[:-1], lines[-1].replace("dispatcher", "somebody")]
    assert [verify(each).code for each in (lines, edited, lines[1:], lines[:-1])] == [0, 1, 1, 1]
    assert_refused(verify([lines[0], "{}\n"]), "audit.jsonl:2")
    assert_refused(verify([]), "is empty")


def test_an_export_verifies_as_a_windows_shell_saves_it_and_with_empty_lines(live):
    Path("audit.jsonl").write_text(live("audit", "export").out + "\n", "utf-16", newline="\r\n")

    assert live("audit", "verify", "--file=audit.jsonl").code == 0


def test_a_token_is_printed_once_listed_and_revoked(live):
    token = live("token", "add", "desk", "--role=ingest", "--by=ada").out.strip()
    assert token.startswith("grt_")
    assert_refused(live("token", "add", "desk", "--role=viewer"), "already named")
    assert_refused(live("token", "add", "root", "--role=admin"), "'operator'")
    assert_refused(live("token", "add", "two words", "--role=viewer"), "a token's name")
    assert_refused(live("token", "revoke", "deks"), "desk")
    assert live("token", "revoke", "desk", "--by=bo").code == 0
    assert [(each["added_by"], each["revoked_by"]) for each in listed(live, "token", "list")] == [("ada", "bo")]
    assert token not in live("token", "list").out
