"""Candidates, sampling, the daily cost ceiling and backfill, through the real commands."""

import asyncio
import json
import socket
from contextlib import closing

import pytest

from rollout.migrations import open_database
from shadow.settings import AgentSettings
from tests.driver import SIMPLE, Driver
from tests.servers.greenroom import Greenroom, eventually, run, strict_json
from tests.servers.scripted import scripted
from tests.sql import run_sql, sql_value

AGENTS = """
import os

def status(order):
    return {"status": os.environ["ORDER_STATUS"]}

def old(task, tools):
    tools.call("status", order=task.input)
    return {"text": "Please wait.", "cost": 0.25}

def new(task, tools):
    return {"text": "Your order is " + tools.call("status", order=task.input)["status"] + ".", "cost": 0.25}

def curious(task, tools):
    return tools.call("status", order="another")["status"]
"""


@pytest.fixture
def greenroom(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    ids = [f"t{number}" for number in range(20)]
    records = {
        "tasks": [{"id": id, "input": f"order-{id}", "language": "en", "subject": "c1"} for id in ids],
        "outcomes": [{"task_id": id, "text": "Your order is packed."} for id in ids],
    }
    for kind, rows in records.items():
        (tmp_path / f"{kind}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def command(name, *flags, agent=None, candidate=None, status="packed"):
        contract = {
            "name": "replies",
            "agent": {"kind": "python", "call": "agents:old", "version": "v1"} | (agent or {}),
            "candidates": [{"kind": "python", "version": "v2"} | candidate] if candidate else [],
            "tools": {"status": {"effect": "read", "call": "agents:status"}},
            "gates": [{"metric": "unchanged", "at_least": 0.5}],
            "stages": [
                {"name": "shadow", "mode": "shadow", "max_subject_share": 1},
                {"name": "drafts", "mode": "draft"},
            ],
        }
        (tmp_path / "c.yaml").write_text(json.dumps(contract))
        files = ["--tasks=tasks.jsonl", "--outcomes=outcomes.jsonl"] if name == "replay" else []
        done = run(name, "c.yaml", *files, "--json", *flags, cwd=tmp_path, ORDER_STATUS=status)
        assert done.returncode == 0, done.stderr
        return strict_json(done.stdout)

    return command


def test_a_candidate_runs_beside_the_agent_on_the_same_tasks(greenroom):
    report = greenroom("replay", "--version=v2", candidate={"call": "agents:new"})
    assert (report["counts"]["tasks"], report["counts"]["unchanged"]) == (20, 20)
    assert "only the contract's agent climbs" in report["segments"][0]["reason"]


def test_a_backfill_gets_the_answers_of_the_day_and_goes_on_where_it_stopped(greenroom, database_url):
    db, later = f"--db={database_url}", {"candidate": {"call": "agents:new"}, "status": "delivered"}
    before = greenroom("replay", db)

    assert greenroom("backfill", db, "--limit=5", **later)["tasks"] == 5
    rest = greenroom("backfill", db, **later)
    assert (rest["tasks"], rest["errors"], rest["with_unrecorded_reads"]) == (15, 0, 0)

    [*_, overall] = greenroom("drift", db, "--baseline=v1", "--candidate=v2")["changes"]
    assert (overall["candidate"], overall["candidate_only"], overall["finding"]) == (
        {"count": 20, "of": 20},
        20,
        "better",
    )
    # It is compared, and is evidence for no gate. The contract in force has not changed.
    assert greenroom("status", db, "--version=v2")["segments"][0]["gates"] == []
    after = greenroom("status", db)
    assert (after["counts"], after["revision"]) == (before["counts"], 1)


def test_a_read_that_was_not_recorded_fails_unless_live_reads_are_asked_for(greenroom):
    greenroom("replay", "--db=g.db")
    curious = {"candidate": {"call": "agents:curious"}}
    refused = greenroom("backfill", "--db=g.db", "--limit=3", **curious)
    forwarded = greenroom("backfill", "--db=g.db", "--limit=3", "--live-reads", **curious)
    assert [(each["errors"], each["with_unrecorded_reads"]) for each in (refused, forwarded)] == [(3, 3), (0, 3)]


def test_past_its_daily_cost_an_agent_is_not_called(greenroom, tmp_path):
    report = greenroom("replay", "--db=g.db", agent={"max_cost": 2})
    assert (report["counts"]["discarded"], report["counts"]["agent_errors"]) == (8, 12)
    with closing(open_database(tmp_path / "g.db")) as database, database.read() as db:
        [(cause,)] = run_sql(db, "SELECT DISTINCT error FROM decisions WHERE error IS NOT NULL")
    assert "max_cost of 2" in cause

    stopped = greenroom("backfill", "--db=g.db", candidate={"call": "agents:new", "max_cost": 1})
    assert (stopped["tasks"], stopped["cost"], stopped["reached_max_cost"]) == (4, 1, True)


def test_only_sampled_tasks_are_paid_for(greenroom, tmp_path):
    sampled = sum(map(AgentSettings(kind="recorded", version="v", sample=0.5).samples, (f"t{n}" for n in range(20))))
    report = greenroom("replay", "--db=g.db", agent={"sample": 0.5})
    with closing(open_database(tmp_path / "g.db")) as database, database.read() as db:
        assert 0 < sql_value(db, "SELECT sum(calls) FROM bills") == report["counts"]["tasks"] == sampled < 20


def test_a_replay_ends_although_the_agent_is_down_and_keeps_the_calls_owed(greenroom):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody.getsockname()[1]}/"
        report = greenroom("replay", agent={"kind": "http", "call": None, "url": url, "timeout": "500ms"})
    assert (report["counts"]["pending"], report["segments"][0]["verdict"]) == (20, "hold")
    assert "20 tasks are waiting for the agent." in report["notes"]


def beside_an_agent_that_trips_on(task_id, work):
    async def answer(body, _request):
        return 500 if body["task"]["id"] == task_id else {"text": "Your order is packed."}

    async def main():
        async with scripted(answer) as service:
            return await asyncio.to_thread(work, {"kind": "http", "call": None, "url": service.url, "timeout": "1s"})

    return asyncio.run(main())


def test_a_backfill_goes_past_a_task_that_trips_the_agent_up(greenroom):
    greenroom("replay", "--db=g.db")
    done = beside_an_agent_that_trips_on(
        "t7", lambda agent: greenroom("backfill", "--db=g.db", candidate=agent | {"concurrency": 1})
    )
    assert (done["tasks"], done["errors"], done["put_off"]) == (19, 0, 1)


def test_a_running_backfill_sends_no_task_that_has_been_erased_and_keeps_no_text(greenroom, tmp_path):
    greenroom("replay", "--db=g.db")

    async def erase_and_answer(_body, _request):
        erased = run("erase", "--db=g.db", "--subject=c1", "--by=ada", "--reason=asked", cwd=tmp_path)
        assert erased.returncode == 0, erased.stderr
        return {"text": "Your order is packed."}

    async def main():
        async with scripted(erase_and_answer) as service:
            agent = {"kind": "http", "url": service.url, "concurrency": 1}
            await asyncio.to_thread(greenroom, "backfill", "--db=g.db", candidate=agent)
            return service.bodies

    assert len(asyncio.run(main())) == 1
    with closing(open_database(tmp_path / "g.db")) as database, database.read() as db:
        assert run_sql(db, "SELECT text FROM decisions UNION SELECT answer FROM reads") == [(None,)]


def test_a_call_that_still_fails_when_its_window_has_closed_is_an_agent_error_and_no_longer_owed(tmp_path):
    def serve(agent):
        contract = {
            "name": "replies",
            "agent": agent | {"version": "v1"},
            "outcome_window": "100ms",
            "gates": [{"metric": "unchanged", "at_least": 0.5}],
            "stages": [{"name": "shadow", "mode": "shadow"}],
        }
        (tmp_path / "c.yaml").write_text(json.dumps(contract))
        with Greenroom(tmp_path, "c.yaml", "--db=g.db") as service:
            service.start().ready().send("replies", tasks=[{"id": "t7"}])
            with closing(open_database(tmp_path / "g.db")) as database:

                def errors_and_calls():
                    with database.read() as db:
                        return run_sql(db, "SELECT error FROM decisions"), run_sql(db, "SELECT task_id FROM calls")

                return eventually(errors_and_calls, lambda seen: seen[0])

    [(cause,)], owed = beside_an_agent_that_trips_on("t7", serve)
    assert (cause, owed) == ("given up after the outcome window: the agent answered with status 500", [])


def test_a_task_that_the_sample_skips_is_not_that_versions(database_url, clock):
    with Driver(database_url, clock) as driver:
        driver.serve(SIMPLE, candidates=[{"kind": "recorded", "version": "v2", "sample": 0.25}])
        driver.traffic(1000)
        assert driver.counts()["tasks"] == 1000
        assert 210 < driver.counts("v2")["tasks"] < 290


def test_a_smaller_sample_is_part_of_a_larger_one():
    small, large = (AgentSettings(kind="recorded", version="v", sample=share) for share in (0.1, 0.3))
    ids = [str(number) for number in range(5000)]
    assert set(filter(small.samples, ids)) < set(filter(large.samples, ids))
