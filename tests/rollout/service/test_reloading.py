"""A contract that changes under running replicas."""

import asyncio
import os
from contextlib import closing

from rollout.contract.loader import load_contract
from rollout.ladder.commands import Order
from rollout.migrations import open_database
from rollout.rollout import Rollout
from rollout.service.deployment import Deployment
from rollout.service.file_watch import FileWatch
from rollout.service.server import running
from rollout.service.supervisor import Supervisor
from rollout.service.workers import Workers
from shadow.gateway.server import GatewayAddress, GatewayServer
from tests.samples.traffic import write_contract
from tests.servers.greenroom import eventually, run
from tests.servers.server import free_port

AGENT = """
def polite(task, tools):
    return "Thank you."

def curt(task, tools):
    return "No."
"""


def agent(call="polite", version="v1"):
    return {"kind": "python", "call": f"agent:{call}", "version": version}


def test_a_new_agent_and_mapping_are_taken_up_and_a_broken_contract_is_not(kafka, serve, tmp_path):
    name, (old, new) = f"reloaded-{free_port()}", [kafka.create_topic() for _ in range(2)]
    (tmp_path / "agent.py").write_text(AGENT)
    path = write_contract(tmp_path, name=name, agent=agent(), inputs={"tasks": {"topic": old}})
    service = serve(path, "--kafka", kafka.address, GREENROOM_STEP_EVERY="0.1").ready()

    for changes, cause in (
        ({"agent": agent("missing")}, "missing"),
        ({"inputs": {"tasks": {"topic": "nowhere"}}}, "unknown topic"),
        ({"gates": [{"metric": "unchaged", "at_least": 0.5}]}, 'did you mean "unchanged"'),
        ({"name": "other"}, "takes a restart"),
    ):
        write_contract(tmp_path, **{"name": name, "agent": agent()} | changes)
        eventually(lambda cause=cause: any("is refused" in line and cause in line for line in service.log.splitlines()))
    kafka.produce(old, [{"id": "1"}])
    service.send(name, outcomes=[{"task_id": "1", "text": "Thank you."}, {"task_id": "2", "text": "No."}])
    assert eventually(lambda: service.ready().report(name), lambda it: it["counts"]["unchanged"])["revision"] == 1

    inputs = {"tasks": {"topic": new, "fields": {"id": "ticket"}}}
    write_contract(tmp_path, name=name, agent=agent("curt", "v2"), inputs=inputs)
    kafka.produce(new, [{"ticket": "2"}])

    report = eventually(lambda: service.report(name), lambda it: it["version"] == "v2" and it["counts"]["unchanged"])
    assert (report["revision"], report["counts"]["rejected"], service.ready().stop()) == (2, 0, 0)
    assert "Traceback" not in service.log


def test_a_replica_whose_file_is_late_rests_its_agent_and_brings_no_old_contract_back(serve, postgres_url, tmp_path):
    folders = [tmp_path / "early", tmp_path / "late"]
    for folder in folders:
        folder.mkdir()
        (folder / "agent.py").write_text(AGENT)
    early, late = [serve(write_contract(each, agent=agent()), "--db", postgres_url) for each in folders]
    early.ready(), late.ready()

    for revision, version in ((2, "v2"), (3, "v3")):
        write_contract(folders[0], agent=agent(version=version))
        eventually(lambda revision=revision: late.report("replies")["revision"] == revision)
    assert "not running" in eventually(lambda: late.http.get("/readyz"), lambda it: it.status_code == 503).text

    write_contract(folders[1], agent=agent(version="v2"))
    eventually(lambda: "the changed contract is revision 2" in late.log)
    write_contract(folders[1], agent=agent(version="v3"))
    assert late.ready().report("replies")["revision"] == 3

    write_contract(folders[1], agent=agent(version="v2"))
    assert eventually(lambda: early.report("replies"), lambda it: it["version"] == "v2")["revision"] == 4


def start_and_stop(database, path, role):
    """Gives the revision that is then in force."""

    async def serve():
        async with running(database, [load_contract(path)], Deployment(role=role)):
            pass

    asyncio.run(serve())
    return Rollout(database, "replies").in_force()[0]


def test_a_replica_that_starts_leaves_a_contract_that_it_cannot_try_out_to_a_worker(tmp_path):
    with closing(open_database(tmp_path / "greenroom.db")) as database:
        assert start_and_stop(database, write_contract(tmp_path), "api") == 1

        broken = write_contract(tmp_path, agent=agent("missing", "v2"))
        assert [start_and_stop(database, broken, role) for role in ("api", "controller")] == [1, 1]

        sound = write_contract(tmp_path, owner="billing")
        assert [start_and_stop(database, sound, role) for role in ("api", "controller")] == [1, 2]


def test_a_replica_that_starts_with_an_older_file_brings_it_back_only_on_purpose(tmp_path, caplog):
    (tmp_path / "old").mkdir()
    old = write_contract(tmp_path / "old")
    with closing(open_database(tmp_path / "greenroom.db")) as database:
        assert start_and_stop(database, old, "all") == 1
        new = write_contract(tmp_path, owner="billing")
        assert [start_and_stop(database, path, "all") for path in (new, old)] == [2, 2]
        assert "holds revision 1" in caplog.text

        # As a revert in git does, or a new pod's volume.
        os.utime(old)
        assert [start_and_stop(database, path, "all") for path in (old, new)] == [3, 3]

        flags = "--by=kim", "--reason=an older image", "--db=greenroom.db"
        assert "Revision 4 of replies brings back revision 2" in run("revert", new, *flags, cwd=tmp_path).stdout
        never = run("revert", write_contract(tmp_path, owner="nobody"), *flags, cwd=tmp_path)
        assert (never.returncode, "no earlier revision" in never.stderr) == (2, True)


def test_a_write_that_a_revision_calls_a_read_is_not_carried_out_until_that_is_approved(tmp_path, monkeypatch):
    async def launch(file, gateway, tests_of):
        workers = await real_launch(file, gateway, tests_of)
        effects[workers] = file.contract.tools["refund"].effect
        return workers

    def start(effect):
        file = load_contract(write_contract(tmp_path, tools={"refund": {"effect": effect}}))
        return Supervisor(
            Rollout(database, "replies"), file, Deployment(step_every=0.05), GatewayServer(GatewayAddress())
        )

    def at_work():
        return [effect for workers, effect in list(effects.items()) if workers.ready]

    async def serve():
        start("write").put_in_force()
        supervisor = start("read")
        async with supervisor.prepared():
            supervisor.put_in_force()
            async with supervisor.running():
                assert at_work() == ["write"]
                await asyncio.to_thread(supervisor.rollout.command, "approve", "kim", Order(reason="it only reads"))
                await asyncio.to_thread(eventually, lambda: at_work() == ["read"])

    effects, real_launch = {}, Workers.launch
    monkeypatch.setattr(Workers, "launch", launch)
    with closing(open_database(tmp_path / "greenroom.db")) as database:
        asyncio.run(serve())


def test_a_file_is_taken_only_once_it_has_stopped_changing(tmp_path):
    path = write_contract(tmp_path)
    watch = FileWatch(load_contract(path))
    assert not watch.has_changed()

    looks = []
    for owner in ("half", "whole", "whole"):
        write_contract(tmp_path, owner=owner)
        looks.append(watch.has_changed())

    assert looks == [False, False, True]
    watch.take(watch.load())
    assert not watch.has_changed()
