"""Three workers and 100,000 tasks, while workers are killed, both servers restart and partitions are added."""

import json
from contextlib import closing, suppress

import pytest

from shadow.errors import Unavailable
from shadow.store.database import Database
from tests.samples.traffic import generate, write_contract, write_records
from tests.servers.greenroom import PROGRAM, eventually, run, strict_json
from tests.servers.server import free_port
from tests.sql import sql_value

TASKS, LIVE_TASKS, BUDGET = 100_000, 1000, {"actions": 700, "amount": 3000, "per": "1d"}
PARTS = 5
CANARY = {"name": "canary", "mode": "live", "review_percent": 0.0001, "budget": BUDGET}


def refunds():
    ids = [f"r{number}" for number in range(LIVE_TASKS)]
    calls = [[{"tool": "refund", "arguments": {"order": id, "amount": 1 + n % 9}}] for n, id in enumerate(ids)]
    decisions = [{"task_id": id, "actions": actions} for id, actions in zip(ids, calls, strict=True)]
    return {"tasks": [{"id": id} for id in ids], "decisions": decisions}


def rollout(kafka, folder, records, **changes):
    folder.mkdir()
    name, topics = f"{folder.name}-{free_port()}", {kind: kafka.create_topic(kind, 3) for kind in records}
    inputs = {kind: {"topic": topic} for kind, topic in topics.items()}
    return name, topics, write_contract(folder, name=name, inputs=inputs, **changes)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_no_count_moves_no_budget_is_exceeded_and_nothing_is_done_twice(
    kafka, postgres, postgres_url, serve, spawn, desk, tmp_path
):
    traffic, asked = generate(TASKS // 2, {"de": 8, "fr": 3}), refunds()
    name, topics, contract = rollout(kafka, tmp_path / "shadow", traffic, stages=[{"name": "shadow", "mode": "shadow"}])
    tools, stages = {"refund": {"effect": "write", "amount": "amount"}}, [{"name": "shadow", "mode": "shadow"}, CANARY]
    live, live_topics, live_contract = rollout(
        kafka, tmp_path / "live", asked, tools=tools, stages=stages, start_at="canary"
    )
    api, _, *workers = replicas = [
        serve(
            contract,
            live_contract,
            "--db",
            postgres_url,
            "--kafka",
            kafka.address,
            f"--role={role}",
            GREENROOM_STEP_EVERY="2",
        )
        for role in ("api", "controller", "worker", "worker", "worker")
    ]
    for each in replicas:
        each.ready()
    settings = {"greenroom": str(api.http.base_url), "rollouts": [live], "tools": {"refund": {"url": desk.url}}}
    (tmp_path / "dispatch.yaml").write_text(json.dumps(settings))
    dispatchers = [spawn(PROGRAM, "dispatch", "dispatch.yaml") for _ in range(2)]

    def kill(*victims):
        for each in victims:
            each.kill()
        for each in victims:
            each.start()

    def restart(server):
        server.stop()
        if server is postgres:
            assert api.http.get("/readyz").status_code == 503
        server.start()

    def add_partitions():
        with kafka.admin() as admin:
            admin.create_partitions(dict.fromkeys([*topics.values(), *live_topics.values()], 5))
        dispatchers[0].kill()

    faults = [
        lambda: kill(workers[0]),
        add_partitions,
        lambda: restart(postgres),
        lambda: restart(kafka),
        lambda: kill(*workers[1:]),
    ]
    with closing(Database(postgres_url)) as database:

        def stored():
            with suppress(Unavailable), database.read() as db:
                return sql_value(db, "SELECT coalesce(sum(stored), 0) FROM intake")
            return 0

        sent = 0
        for part, fault in enumerate(faults):
            for records, to in ((traffic, topics), (asked, live_topics)):
                for kind in reversed(records):
                    kafka.produce(to[kind], events := records[kind][part::PARTS])
                    sent += len(events)
            before = stored()
            assert eventually(stored, lambda now, before=before: now > before) < sent, "it came in a quiet moment"
            fault()
        while (before := stored()) < sent:
            eventually(stored, lambda now, before=before: now > before)

    quiet = strict_json(run("replay", contract, *write_records(tmp_path, traffic), "--json", cwd=tmp_path).stdout)
    report = api.ready().report(name)
    assert (report["counts"], report["metrics"], report["conflicts"]) == (quiet["counts"], quiet["metrics"], 0)
    assert (report["counts"]["tasks"], report["counts"]["unchanged"]) == (TASKS, TASKS * 55 // 100)

    report = eventually(lambda: api.report(live), lambda it: not it["grants"]["open"])
    eventually(lambda: len(desk.requests) + api.report(live)["grants"]["unknown"] >= report["counts"]["live"])
    orders = [each.json["order"] for each in desk.requests]
    budget = report["stages"][1]["budget"]
    assert len(orders) == len(set(orders)) <= budget["actions_spent"] <= BUDGET["actions"]
    assert BUDGET["amount"] - 50 < sum(each.json["amount"] for each in desk.requests) <= BUDGET["amount"]
    assert (report["vetoes"], api.post(f"rollouts/{live}/audit/verify")["intact"]) == ([], True)
    assert [each.ready().stop() for each in replicas] == [0] * len(replicas)
