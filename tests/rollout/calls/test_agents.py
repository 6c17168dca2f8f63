"""A Python agent, called by real `serve` and `replay` processes."""

import time
from contextlib import closing
from pathlib import Path

import pytest

from rollout.calls.runner import LEASE
from shadow.store.database import Database
from tests.samples.traffic import DRAFT, generate, write_contract, write_records
from tests.servers.greenroom import eventually, run, strict_json
from tests.sql import run_sql, sql_value

AGENT = f"""
import os, pathlib, time

def reply(task, tools):
    with open("calls", "a") as calls:
        print(task.id, os.getpid(), file=calls)
    print("thinking aloud")
    while pathlib.Path("stuck").exists():
        time.sleep(0.02)
    return {DRAFT!r}
"""
RECORDS = generate(10, {"de": 7})
TASKS, OUTCOMES = RECORDS["tasks"], RECORDS["outcomes"]
IDS = sorted(task["id"] for task in TASKS)


class Agent:
    """Notes each call, and does not answer while `stuck` exists."""

    def __init__(self, folder):
        (folder / "agent.py").write_text(AGENT)
        settings = {"kind": "python", "version": "v1", "call": "agent:reply", "concurrency": 4, "confine": "off"}
        self.contract, self.stuck, self._calls = (
            write_contract(folder, agent=settings),
            folder / "stuck",
            folder / "calls",
        )
        self._calls.touch()

    def calls(self):
        return sorted(self._calls.read_text().split()[::2])

    def is_running(self):
        return any(map(_is_alive, self._calls.read_text().split()[1::2]))


def _is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


def settled(replica):
    counts = eventually(lambda: replica.report("replies")["counts"], lambda counts: not counts["pending"])
    return counts["unchanged"], counts["edited"]


def with_stuck_calls(agent, replica):
    agent.stuck.touch()
    replica.ready().send("replies", tasks=TASKS, outcomes=OUTCOMES)
    return eventually(agent.calls, lambda calls: len(calls) == 4)


def test_a_second_replay_pays_for_no_call_again(agent, database_url, tmp_path):
    files = write_records(tmp_path, {"tasks": TASKS * 2, "outcomes": OUTCOMES})
    for _ in range(2):
        done = run("replay", agent.contract, *files, "--db", database_url, "--json", cwd=tmp_path)
        assert strict_json(done.stdout)["counts"]["unchanged"] == 7
        assert agent.calls() == IDS


def test_two_replicas_pay_once_for_a_task_that_is_delivered_again_and_again(agent, database_url, serve):
    first, second = (serve(agent.contract, "--db", database_url) for _ in range(2))
    agent.stuck.touch()
    first.ready().send("replies", tasks=TASKS, outcomes=OUTCOMES)
    eventually(agent.calls, lambda calls: len(calls) == 8)
    second.ready().send("replies", tasks=TASKS)
    agent.stuck.unlink()
    assert settled(first) == (7, 3)
    first.send("replies", tasks=[*TASKS, {"id": "last"}], outcomes=[{"task_id": "last", "text": DRAFT}])
    assert settled(second) == (8, 3)
    assert agent.calls() == [*IDS, "last"]


def test_calls_survive_kill_9(agent, database_url, serve):
    replica = serve(agent.contract, "--db", database_url)
    lost = with_stuck_calls(agent, replica)
    replica.kill()
    eventually(lambda: not agent.is_running())
    agent.stuck.unlink()
    with closing(Database(database_url)) as database, database.write() as db:
        run_sql(db, "UPDATE calls SET free_at = free_at - ?", LEASE)  # As if that time had passed.
    assert settled(replica.start().ready()) == (7, 3)
    assert agent.calls() == sorted(IDS + lost)


def test_sigterm_lets_running_calls_finish(agent, serve):
    replica = serve(agent.contract)
    with_stuck_calls(agent, replica)
    replica.terminate()
    eventually(lambda: "waiting for 4 calls" in replica.log)
    agent.stuck.unlink()
    assert replica.wait() == 0
    assert settled(replica.start().ready()) == (7, 3)
    assert agent.calls() == IDS


def test_a_stuck_agent_holds_up_neither_outcomes_nor_sigterm(agent, serve, tmp_path):
    replica = serve(agent.contract)
    with_stuck_calls(agent, replica)
    replica.send("replies", tasks=[{"id": "spam"}], outcomes=[{"task_id": "spam", "status": "excluded"}])
    counts = replica.report("replies")["counts"]
    assert (counts["excluded"], counts["pending"], len(agent.calls())) == (1, 10, 4)

    assert replica.stop() == 0
    assert not agent.is_running()
    assert "Traceback" not in replica.log
    with closing(Database(tmp_path / "greenroom.db")) as database, database.read() as db:
        assert sql_value(db, "SELECT count(*) FROM calls WHERE free_at <= ?", time.time()) == 11


def test_an_idle_worker_does_not_take_the_rollouts_lock(agent, postgres_url, serve):
    replica = serve(agent.contract, "--db", postgres_url, "--step-every=3600").ready()
    replica.send("replies", tasks=TASKS, outcomes=OUTCOMES)
    settled(replica)
    with closing(Database(postgres_url)) as database:

        def ask(sql):
            with database.read() as db:
                return sql_value(db, sql)

        last_locker = "SELECT CAST(xmax AS TEXT) FROM rollouts"
        before = ask(last_locker)
        time.sleep(1.5)  # Several looks at the queue.
        assert ask(last_locker) == before
        replica.send("replies", tasks=[{"id": "one more"}])
        assert ask(last_locker) != before
