"""Every command that reads or steers does the same with `--url` as with `--db`.

A real server and the command each get a database with the same history, the same dice and a clock that stands still.
So not a byte may differ.
"""

import csv
import json
import os
import random
import re
import secrets
import shlex
import socket
import sys
import threading
import time
import zipfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
import uvicorn
from typer.main import get_command

from rollout.api import create_app
from rollout.cli import app, main
from rollout.cli.remote import RemoteStore
from rollout.contract.loader import load_contract
from rollout.migrations import open_database
from rollout.operations import audit
from rollout.operations.operation import PAGE_SIZE, Occasion
from rollout.operations.planning import PlannedContract, PlanStart, plan_start
from rollout.planning.under_way import read_under_way
from rollout.rollout import Rollout
from tests.driver import LIVE, SIMPLE, Driver, refund
from tests.rollout.cli.test_commands import ESCAPES, Done, assert_refused
from tests.rollout.ladder.stalls import STALLS
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN, eventually, run
from tests.servers.help_desk import Reply
from tests.servers.server import HOST
from tests.sql import run_sql

#: These run agents, write history or a schema, are a service, or open no store at all.
LOCAL = {"demo", "init", "check", "schema", "replay", "serve", "migrate", "dispatch", "drill", "backfill"}
LOCAL |= {"topics", "suite run", "judge calibrate", "bias run", "allowance of"}

SUITES = [{"name": "basics", "scenarios": "basics.yaml"}, {"name": "facts", "questions": "facts.csv"}]
GATES = [{"metric": "agreed", "at_least": 0.7}]
DICE = random.Random()
WHY = "--reason 'für mia@example.com'"
#: Each command in turn, with its exit status and something that it prints. `{shown}` is from the last preview.
STORY = [
    ("status replies", 0, "readings needed"),
    ("status replies.yaml --json --version v1", 0, '"readings_wanted"'),
    ("status refunds", 0, "Decisions that wait for approval: 4"),
    ("status", 2, "name one of refunds, replies"),
    ("status replys", 2, 'did you mean "replies"'),
    ("status replies/held", 2, "unknown rollout"),
    ("status replies --version 'v 2&x=1'", 2, '"v 2&x=1"'),
    ("grants refunds --limit 5", 0, "open"),
    ("grants refunds --state unknown --json", 0, '"redeemed"'),
    ("held refunds", 0, "does refund"),
    ("held refunds --json", 0, '"provides"'),
    ("profile replies --language de_AT --week 2026-12-01", 0, "replies"),
    ("profile refunds --json", 0, '"readiness"'),
    ("advise replies --days 30", 0, "replies"),
    ("advise refunds --json", 0, '"fix_first"'),
    ("plan replies.yaml --rate 0.9", 0, "is under way"),
    ("plan changed.yaml --rate 0.9 --json", 0, "other stages, gates or tools"),
    ("drift replies --baseline model:old --candidate model:new --html d.html --markdown d.md", 0, "new against"),
    ("drift replies --baseline model:old --candidate model:new --metric unchanged --json", 0, '"changes"'),
    ("drift replies --baseline 2020-01-01..2020-01-02 --candidate v1 --check", 1, "replies"),
    ("drift replies --baseline v1 --candidate v1", 2, "are the same"),
    ("drift replies --baseline 2026-12-09..2026-12-01 --candidate v1", 2, "ends before it begins"),
    ("suite add suites.yaml basics --task asked --print", 0, "scenario_id"),
    ("suite add suites.yaml basics --task asked", 0, "Added"),
    ("suite add suites.yaml facts --task asked", 0, "Added"),
    ("suite add suites.yaml basics --incident 9", 2, "no incident 9"),
    ("queue replies --limit 7", 0, "Listed 7 tasks"),
    ("queue replies --limit 7 --out sheet.csv", 0, "--answers sheet.csv"),
    ("queue replies --out sheet.xlsx --json", 0, '"left"'),
    ("queue replies --answers sheet.csv", 2, "no answer yet"),
    ("queue replies --answers answers.jsonl", 0, "took 1 answer (0 yes, 1 no); left out 2 rows"),
    ("queue refunds --answers answers.jsonl", 2, "has no draft"),
    ("dead-letters replies --limit 4", 0, "1 more; raise --limit"),
    ("dead-letters replies --retry --json", 0, "5 are still rejected"),
    (f"dead-letters replies --dismiss nothing {WHY}", 2, "no dead letter"),
    (f"dead-letters replies --dismiss all {WHY}", 0, "dismissed: 5"),
    (f"erase refunds --subject mia {WHY}", 0, "Tasks erased: 1"),
    (f"erase refunds --subject ' ' {WHY}", 2, "--subject"),
    ("audit refunds --limit 8", 0, "erased"),
    ("audit list refunds --event granted --json", 0, '"granted"'),
    ("audit export refunds", 0, "is intact"),
    ("audit verify refunds", 0, "is intact"),
    (f"approve refunds --task big1 {WHY} --preview", 0, "goes live"),
    (f"approve refunds --task big1 {WHY} --shown {{shown}}", 0, "big1"),
    (f"approve refunds --task big1 {WHY} --shown {{shown}}", 2, "carried out already"),
    (f"decline refunds --task big2 {WHY} --json", 0, '"result"'),
    (f"pause refunds {WHY}", 0, "is paused"),
    (f"halt refunds {WHY} --preview --json", 0, '"changes"'),
    (f"halt refunds {WHY}", 0, "Unused grants revoked: 7"),
    (f"halt {WHY}", 2, "name one of"),
    (f"halt refunds.yml {WHY}", 2, "refunds.yml"),
    (f"halt refund {WHY}", 2, 'did you mean "refunds"'),
    ("halt refunds --reason ' '", 2, "--reason"),
    (f"resume refunds {WHY}", 0, "is resumed"),
    (f"resume refunds {WHY}", 2, "neither paused nor halted"),
    (f"rollback refunds --stage drafts {WHY}", 0, "moved down: 1"),
    (f"retry replies --language de {WHY}", 0, "started anew: 1"),
    (f"promote replies --force --language de {WHY}", 0, "forced up: 1"),
    (f"promote replies --force --language '?' {WHY}", 2, "--language"),
    (f"retire replies {WHY}", 2, "no former version"),
    ("incidents replies --limit 9", 0, "Cleared by operator"),
    (f"clear replies {WHY}", 2, "no veto is open"),
    ("allowance set allowance.yaml", 0, "may now apply"),
    ("allowance show replies", 0, "rollout: replies"),
    ("diff changed.yaml", 0, "would go from revision"),
    ("apply changed.yaml", 0, "is in force"),
    (f"revert replies.yaml {WHY}", 0, "evision"),
    ("token add bo --role viewer --rollout replies --rollout later --expires-in 90d", 0, "later, replies, until 2027"),
    ("token add cy --role ingest --expires-at 2030-06-30T12:00Z --json", 0, "2030-06-30T12:00"),
    ("token add di --role viewer --expires-at 2020-01-01", 2, "expired already"),
    ("token add di --role viewer --expires-in 90", 2, "--expires-in"),
    ("token add di --role viewer --rollout 'a b'", 2, "--rollout"),
    ("token revoke cy", 0, "is revoked"),
    ("token revoke ../cy", 2, "unknown token"),
    ("token list", 0, "2030-06-30"),
    ("token list --json", 0, '"later"'),
]


def commands():
    for name, command in get_command(app).commands.items():
        for word, leaf in getattr(command, "commands", {"": command}).items():
            yield f"{name} {word}".strip(), {each.name for each in leaf.params}


@contextmanager
def serving(file, *names):
    """The API on a real port. No controller runs, so the database changes only as it is asked to."""
    with closing(open_database(file)) as database, socket.create_server((HOST, 0)) as listener:
        api = create_app(database, [Rollout(database, name) for name in names], TOKEN)
        server = uvicorn.Server(uvicorn.Config(api, log_config=None, ws="none", lifespan="off"))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            eventually(lambda: server.started)
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def fill(driver, folder):
    driver.serve(SIMPLE, gates=GATES)
    called = {"agent": {"kind": "python", "call": "agent:reply", "version": "v1"}, "suites": SUITES}
    (folder / "suites.yaml").write_text(json.dumps(driver.file.document | called))
    (folder / "replies.yaml").write_text(json.dumps(driver.file.document))
    (folder / "changed.yaml").write_text(json.dumps(driver.file.document | {"gates": [GATES[0] | {"at_least": 0.8}]}))
    (folder / "allowance.yaml").write_text("rollout: replies")
    first, *_ = driver.reworded(30, language="de", input=f"Wo ist mein Paket? {ESCAPES}")
    readings = [{"task_id": id, "by": "bo", "checks": {"same_meaning": False}} for id in (first, "nobody's")]
    (folder / "answers.jsonl").write_text("\n".join([*map(json.dumps, readings), "{"]))
    for model, quality in ("old", 1), ("new", 0.6):
        records = driver.generate(20, quality, language="fr")
        driver.feed(**records | {"decisions": [each | {"model": model} for each in records["decisions"]]})
    driver.feed(
        tasks=[{"id": "asked", "input": "How long may I return it?"}, *({"language": str(n)} for n in range(5))],
        decisions=[{"task_id": "asked", "text": "Within 14 days.", "sources": ["returns"]}],
        outcomes=[{"task_id": "asked", "text": "Within 30 days.", "sources": ["returns"]}],
        reviews=[{"task_id": first, "veto": "wrong_target", "by": "cy"}],
    )
    driver.command("clear")

    driver.serve(LIVE)
    for number in range(7):
        driver.clock.advance(1)
        grant = driver.admit({"subject": f"c{number}" if number else "mia"}, actions=[refund(5)]).grant
    driver.redeem(grant)
    for number in range(4):
        driver.clock.advance(1)
        driver.admit(
            {"id": f"big{number}"}, text="It is {{r.id}}.", actions=[refund(500) | {"provides": {"r.id": "id"}}]
        )
    driver.admit(actions=[refund(5)])


class Both:
    """Two folders with the same files. In one the command opens a database, and in the other it asks a server."""

    def __init__(self, greenroom, folder, url):
        self.greenroom, self.folder, self.url = greenroom, folder, url

    def __call__(self, line):
        done, seed = [], DICE.random()
        for way, flag in ("db", "--db ../own.db"), ("url", f"--url {self.url}"):
            DICE.seed(seed)
            os.chdir(self.folder / way)
            ran = self.greenroom(*shlex.split(f"{line} {flag}"))
            done.append(
                Done(
                    ran.code,
                    *(each.replace(flag, "THERE").replace(str(Path.cwd()), ".") for each in (ran.out, ran.err)),
                )
            )
        assert vars(done[0]) == vars(done[1]), line
        return done[0]

    def files(self, way):
        def content(path):
            if path.suffix != ".xlsx":
                return path.read_bytes()
            with zipfile.ZipFile(path) as workbook:  # That part holds the time at which the file was written.
                return {name: workbook.read(name) for name in workbook.namelist() if name != "docProps/core.xml"}

        return {path.name: content(path) for path in (self.folder / way).iterdir()}


@pytest.fixture
def greenroom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GREENROOM_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GREENROOM_TOKEN", TOKEN)
    monkeypatch.setenv("COLUMNS", "120")

    def greenroom(*words, **env):
        with monkeypatch.context() as changes, pytest.raises(SystemExit) as exit:
            changes.setattr(sys, "argv", ["greenroom", *map(str, words)])
            for name, value in env.items():
                changes.setenv(f"GREENROOM_{name}", value)
            main()
        return Done(exit.value.code, *capsys.readouterr())

    return greenroom


@pytest.fixture
def both(greenroom, tmp_path, clock, monkeypatch):
    began = clock.now
    monkeypatch.setattr(time, "time", clock)
    monkeypatch.setattr(Rollout.__init__, "__defaults__", (clock,))
    monkeypatch.setenv("GREENROOM_BY", "admin")
    # So that every listing and export takes several answers.
    monkeypatch.setattr(RemoteStore, "page_size", 3)
    monkeypatch.setattr(audit, "EXPORTED_AT_ONCE", 4)
    monkeypatch.setattr(secrets, "token_bytes", DICE.randbytes)
    for way, file in ("db", "own.db"), ("url", "served.db"):  # A copy would be taken for a restore, and halt.
        DICE.seed("filling")
        clock.now = began
        (tmp_path / way).mkdir()
        with Driver(tmp_path / file, clock) as driver:
            fill(driver, tmp_path / way)
    with serving(tmp_path / "served.db", "replies", "refunds") as url:
        yield Both(greenroom, tmp_path, url)


def test_each_command_is_either_in_the_story_or_declared_local():
    told = {name for name, _ in commands() for line, *_ in STORY if line.startswith(f"{name} ") or line == name}
    assert {name for name, options in commands() if "url" in options} == told
    assert {name for name, _ in commands()} - told == LOCAL
    assert not [name for name, options in commands() if "token" in options]
    assert RemoteStore.page_size == PAGE_SIZE


def test_each_command_prints_writes_and_exits_the_same_both_ways(both):
    shown = ""
    for line, code, said in STORY:
        done = both(line.replace("{shown}", shown))
        assert (done.code, said in " ".join(f"{done.out} {done.err}".split())) == (code, True), (line, done)
        shown = next(iter(re.findall(r"--shown (\w+)", done.out)), shown)

    assert both.files("db") == both.files("url")
    assert {"d.html", "d.md", "sheet.csv", "sheet.xlsx", "basics.yaml", "facts.csv"} <= both.files("url").keys()


def test_a_log_that_was_cut_short_is_found_both_ways_and_only_verifying_raises_the_veto(both):
    for name in ("own.db", "served.db"):
        with closing(open_database(both.folder / name)) as database, database.write() as db:
            run_sql(db, "UPDATE audit SET details = 'not JSON', at = 1e300 WHERE number = 2")
            run_sql(db, "DELETE FROM audit WHERE number > 6")

    exported = both("audit export refunds")
    assert (exported.code, len(exported.out.splitlines())) == (1, 6)
    assert "row 2 of the audit log was changed" in exported.err and "after row 6" in exported.err
    assert "1e+300  " in both("audit refunds").out and both("audit refunds --json").code == 0
    assert "record_tampering" not in both("incidents refunds").out
    assert both("audit verify refunds --json").code == 1
    assert "record_tampering" in both("incidents refunds").out
    assert both(f"clear refunds {WHY}").code == 0


def test_a_team_reads_its_drafts_and_halts_with_only_a_url_and_its_token(both, greenroom, monkeypatch):
    def token(name, role):
        return greenroom("token", "add", name, "--role", role, "--rollout", "replies", URL=both.url).out.strip()

    viewer, operator = token("bo", "viewer"), token("ada", "operator")
    monkeypatch.setenv("GREENROOM_URL", both.url + "/")
    monkeypatch.setenv("GREENROOM_TOKEN", operator)

    write, back = (shlex.split(line) for line in re.findall(r"\d\. greenroom (.*)", greenroom("status").out))
    assert write == ["queue", "--url", both.url, "--out", "readings.xlsx"]
    assert greenroom(*write[:-1], "sheet.csv", "--limit=2").code == 0
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        ids = [f"{row['task_id']},{row['version']}" for row in csv.DictReader(file)]
    # She forgets her name at first, and must not then disagree with herself.
    for answer, name in ("no", ""), ("yes", "Ada L"):
        Path("back.csv").write_text(
            "task_id,version,same_meaning,your_name\n" + "".join(f"{id},{answer},{name}\n" for id in ids)
        )
        taken = greenroom(*back[:-1], "back.csv")
        assert (taken.code, "took 2 answers" in taken.err, "disagree" in taken.err) == (0, True, False)
    with closing(open_database(both.folder / "served.db")) as database, database.read() as db:
        assert "ada for Ada L" in str(run_sql(db, "SELECT * FROM reviews"))

    assert_refused(greenroom(*back[:-1], "back.csv", TOKEN=viewer), "bo has the role viewer, which may not send")
    assert_refused(greenroom("halt", "--reason=x", TOKEN=viewer), "may not steer")
    assert_refused(greenroom("halt", "refunds", "--reason=x"), 'unknown rollout "refunds"')
    assert_refused(greenroom("token", "list"), "may not manage tokens")
    halted = greenroom("halt", "--reason=x", "--by=someone else")
    assert "replies is halted" in halted.out and "--by is left out" in halted.err
    assert json.loads(greenroom("audit", "--event=halted", "--json", TOKEN=viewer).out)[0]["actor"] == "ada"


def test_a_review_that_is_no_reading_is_not_taken_for_one(both):
    for way in ("db", "url"):
        (both.folder / way / "veto.jsonl").write_text('{"task_id": "t2", "veto": "wrong_target"}')
    assert_refused(both("queue replies --answers veto.jsonl"), "nothing was stored")


@pytest.mark.parametrize("name", STALLS)
def test_a_plan_starts_from_the_same_blockers_after_their_way_through_json(on_sqlite, name):
    STALLS[name][2](on_sqlite)
    on_sqlite.step()
    contract, rollout = on_sqlite.file.contract, on_sqlite.rollout

    def blockers(under_way):
        grounds = [each for start in under_way.starts.values() for each in (*start.blockers, start.refusal_ahead)]
        return json.dumps([each and (each.code.name, each.text, each.as_blocker()) for each in grounds])

    sent = plan_start.run(Occasion(rollout.database, "", rollout), PlannedContract.of(contract)).model_dump_json()
    with rollout.view() as view:
        assert blockers(PlanStart.model_validate_json(sent).under_way()) == blockers(read_under_way(view, contract))


class TestWhichIsMeant:
    """`desk` stands where the server would, and shows whether it was asked."""

    @pytest.fixture(autouse=True)
    def stored(self, greenroom, tmp_path, desk):
        desk.answer = lambda _: Reply(body=b'{"result": "the server has halted it"}')
        with closing(open_database("greenroom.db")) as database:
            Rollout.serve(database, load_contract(write_contract(tmp_path)))

    @pytest.mark.parametrize(
        ("flags", "variables", "said"),
        [
            ("", "", "replies is halted"),
            ("", "URL", "the server has"),
            ("url", "DB", "the server has"),
            ("db", "URL", "replies is halted"),
            ("db", "DB URL", "replies is halted"),
            ("url", "DB URL", "the server has"),
            ("db url", "", "not both"),
            ("", "DB URL", "are both set"),
        ],
    )
    def test_a_flag_beats_a_variable_and_a_doubt_halts_nothing(self, greenroom, desk, flags, variables, said):
        places = {"db": "greenroom.db", "url": desk.url}
        given = [f"--{each}={places[each]}" for each in flags.split()]
        env = {each: places[each.lower()] for each in variables.split()}

        done = greenroom("halt", "replies", "--reason=x", *given, BY="ada", **env)

        assert said in done.out + done.err
        is_halted = json.loads(greenroom("status", "--json").out)["halted"]
        assert (is_halted, len(desk.requests)) == (said == "replies is halted", said == "the server has")

    def test_an_empty_url_or_name_from_a_script_halts_nothing(self, greenroom):
        assert_refused(greenroom("halt", "--url=", "--reason=x", BY="ada"), "--url: this is not an http")
        assert_refused(greenroom("halt", "", "--reason=x", BY="ada"), "unknown rollout")
        assert_refused(greenroom("halt", "--reason=x"), "needs --by")

    @pytest.mark.parametrize(
        "words", ["migrate", "backfill contract.yaml", "suite run contract.yaml", "bias run contract.yaml"]
    )
    def test_a_local_command_does_not_take_the_database_here_for_the_servers(self, greenroom, desk, words):
        assert_refused(greenroom(*words.split(), URL=desk.url), "cannot go by way of GREENROOM_URL")
        assert "GREENROOM_URL" not in greenroom(*words.split(), "--db=greenroom.db", URL=desk.url).err

    def test_a_plan_needs_no_server(self, greenroom, desk):
        assert greenroom("plan", "contract.yaml", "--fresh", URL=desk.url, TOKEN="").err == ""
        done = greenroom("plan", "contract.yaml", URL=desk.url, TOKEN="")
        assert (done.code, "This plan is from the start" in done.err, desk.requests) == (0, True, [])


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(401, body=b'{"detail": "send a valid token"}'), "does not take GREENROOM_TOKEN"),
        (Reply(body=b"<html>Log in</html>"), "not Greenroom's"),
        (Reply(body=b'{"status": "ok"}'), "not Greenroom's"),
        (Reply(403, body=b"<html>Forbidden</html>"), "status 403, and not as Greenroom would"),
        (Reply(404, body=b'{"detail": "Not Found"}'), "without /v1"),
        (Reply(400, body=json.dumps({"detail": f"Bearer {TOKEN} \x1b[2J"}).encode()), "Bearer [token] \\x1b"),
        (Reply(307, (("Location", "/elsewhere"),)), "redirects are not followed"),
        (Reply(503, body=b'{"detail": "the database cannot be reached; try again"}'), "try again"),
        (Reply(504, body=b"<html>Timeout</html>"), "may have been carried out"),
        (None, "may have been carried out"),
    ],
)
@pytest.mark.parametrize("verb", ["halt", "pause"])
def test_any_other_answer_is_named_and_never_passes_for_success(greenroom, desk, verb, reply, said):
    desk.answer = lambda _: reply
    done = greenroom(verb, "replies", "--reason=x", "--url", desk.url.replace("//", "//ada:hunter2@"))
    assert_refused(done, said)
    assert len(desk.requests) == 1
    assert TOKEN not in done.err and "hunter2" not in done.err


def test_what_keeps_a_request_from_going_out_is_named(greenroom, desk):
    assert_refused(greenroom("status", URL=desk.url, TOKEN=" "), "set GREENROOM_TOKEN")
    assert_refused(greenroom("status", URL=desk.url, TOKEN="two\nlines"), "GREENROOM_TOKEN holds a line break")
    assert_refused(greenroom("status", URL="greenroom.example.com"), "GREENROOM_URL: this is not an http")
    assert_refused(greenroom("status", URL=f"{desk.url}/?token=x"), "address alone")
    assert_refused(greenroom("status", "replies", "--version=\udcff", URL=desk.url), "--version: it holds a character")
    assert desk.requests == []
    with ExitStack() as stack:
        (closed := stack.enter_context(socket.socket())).bind((HOST, 0))
        done = greenroom("halt", "replies", "--reason=x", URL=f"http://{HOST}:{closed.getsockname()[1]}")
    assert_refused(done, "cannot be reached: no connection could be made")
    assert "may have been" not in done.err


def test_a_halt_by_way_of_a_service_imports_no_store_and_a_plan_knows_its_contract(serve, tmp_path):
    service = serve(write_contract(tmp_path)).ready()
    service.send("replies", tasks=[{"id": "1"}], decisions=[{"task_id": "1", "text": "Hello."}])
    env = {"GREENROOM_URL": f"http://{HOST}:{service.port}", "GREENROOM_TOKEN": TOKEN, "no_proxy": HOST}

    halted = run("halt", "--reason=x", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1", **env)
    planned = " ".join(run("plan", "contract.yaml", cwd=tmp_path, **env).stdout.split())

    assert "replies is halted" in halted.stdout and service.report("replies")["halted"]
    assert not re.search("sqlalchemy|fastapi|rollout.contract", halted.stderr)
    assert "is under way" in planned and "other stages" not in planned
