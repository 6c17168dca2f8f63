"""The team's files: whatever they are named, and when they are replaced under a running agent."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from comparators.judges.answers import Exchange
from comparators.judges.judge import started_judge
from comparators.judges.settings import JudgeSettings
from shadow.agents import started_agent
from shadow.errors import Unavailable
from shadow.records import Task
from shadow.settings import AgentSettings
from tests.samples.traffic import write_contract
from tests.servers.greenroom import eventually, run, strict_json

pytestmark = pytest.mark.anyio

READS = """
import os, time
def reply(task, tools):
    if task.input == "crash":
        os._exit(1)
    if task.input == "wait":
        time.sleep(0.3)
    try:
        open(".env").close()
    except OSError:
        return open((task.labels or {}).get("file", "prompts/v1.md")).read()
    return "The secret can be read."
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


def project(volume, files):
    """The steps of the kubelet's AtomicWriter, in pkg/volume/util/atomic_writer.go."""
    volume.mkdir(exist_ok=True)
    data, new = volume / "..data", Path(tempfile.mkdtemp(prefix="..2026_12_31_", dir=volume))
    old = data.resolve() if data.exists() else None
    for name, text in files.items():
        (new / name).parent.mkdir(exist_ok=True)
        (new / name).write_text(text)
    (volume / "..data_tmp").symlink_to(new.name)
    (volume / "..data_tmp").rename(data)
    for entry in new.iterdir():
        if not (volume / entry.name).is_symlink():
            (volume / entry.name).symlink_to(f"..data/{entry.name}")
    if old:
        shutil.rmtree(old)


def python(folder, call="agent:reply", **more):
    return started_agent(AgentSettings(kind="python", version="v1", call=call, **more), {}, folder)


async def said(agent, input=None, **labels):
    decision = await agent.decide(Task("1", input=input, labels=labels))
    return decision.error or decision.text


@pytest.mark.parametrize("secrets", [{}, {".env": "KEY=1"}])
async def test_a_confined_agent_reads_on_after_the_kubelet_has_swapped_its_volumes(tmp_path, secrets):
    code, facts = tmp_path / "code", tmp_path / "facts"
    project(code, {"agent.py": READS, "prompts/v1.md": "old"} | secrets)
    project(facts, {"hours": "9-5"})
    async with python(code, may_read=["../facts/hours"], confine="required") as agent:
        assert await said(agent) == "old"
        project(code, {"agent.py": READS, "prompts/v1.md": "new"} | secrets)
        assert await said(agent) == "new"
        project(facts, {"hours": "8-6"})
        assert await said(agent, file="../facts/hours") == "8-6"
        assert "PermissionError" in await said(agent, file="..data/.env") if secrets else agent.fault is None


async def test_a_call_that_fails_because_its_file_was_replaced_under_it_is_run_again(tmp_path):
    project(tmp_path, {"agent.py": READS, "prompts/v1.md": "old", ".env": ""})
    async with python(tmp_path) as agent:
        call = asyncio.create_task(said(agent, "wait"))
        await asyncio.sleep(0.05)
        project(tmp_path, {"agent.py": READS, "prompts/v1.md": "new", ".env": ""})
        assert await call == "new"


async def test_a_later_worker_never_runs_other_code_under_the_same_version(tmp_path):
    project(tmp_path, {"agent.py": READS})
    async with python(tmp_path) as agent:
        project(tmp_path, {"agent.py": "def reply(task, tools): return 'Unproven.'"})
        assert "exit code 1" in await said(agent, "crash")
        with pytest.raises(Unavailable, match=r"agent\.py has changed"):
            await said(agent)
        assert "agent.py has changed" in agent.fault


def test_a_replica_is_not_ready_while_its_agent_cannot_start_and_charges_it_with_nothing(tmp_path, serve):
    settings = {"kind": "python", "version": "v1", "call": "agent:reply"}
    files = {"contract.yaml": write_contract(tmp_path, agent=settings).read_text(), "prompts/v1.md": "Hi.", ".env": ""}
    project(volume := tmp_path / "volume", files | {"agent.py": READS})
    replica = serve(volume / "contract.yaml").ready()

    project(volume, files | {"agent.py": "import missing"})
    replica.send("replies", tasks=[{"id": "1"}])
    eventually(lambda: replica.http.get("/readyz").status_code == 503)
    project(volume, files | {"agent.py": READS})
    replica.ready().send("replies", tasks=[{"id": "2"}], outcomes=[{"task_id": "2", "text": "Hi."}])

    counts = eventually(lambda: replica.report("replies")["counts"], lambda counts: counts["unchanged"])
    assert counts["agent_errors"] == 0


async def test_the_teams_modules_may_have_the_names_of_greenrooms(tmp_path):
    (tmp_path / "consumers").mkdir()
    (tmp_path / "consumers/words.py").write_text("HELLO = 'Hello.'")
    (tmp_path / "shadow.py").write_text(
        "from consumers.words import HELLO\ndef reply(task, tools): return HELLO\ndef check(exchange): return True"
    )
    settings = JudgeSettings.model_validate({"name": "j", "checks": [{"name": "c", "call": "shadow:check"}]})

    async with python(tmp_path, "shadow:reply") as agent, started_judge(settings, tmp_path) as judge:
        assert (await said(agent), (await judge.answer("c", Exchange("", ""))).finding) == ("Hello.", "pass")


def test_greenroom_and_the_agent_each_import_their_own_from_one_path(tmp_path):
    (library := tmp_path / "library").mkdir()
    for name in ("shadow", "comparators", "consumers", "rollout"):
        (library / f"{name}.py").write_text("WORD = 'Hello.'")
    (tmp_path / "agent.py").write_text("import shadow, rollout\ndef reply(task, tools): return shadow.WORD")
    (tmp_path / "tasks.jsonl").write_text('{"id": "1"}')
    (tmp_path / "outcomes.jsonl").write_text('{"task_id": "1", "text": "Hello."}')
    contract = write_contract(tmp_path, agent={"kind": "python", "version": "v1", "call": "agent:reply"})

    files = "--tasks=tasks.jsonl", "--outcomes=outcomes.jsonl"
    done = run("replay", contract, *files, "--json", cwd=library.parent, PYTHONPATH=os.fspath(library))

    assert strict_json(done.stdout or done.stderr)["counts"]["unchanged"] == 1
