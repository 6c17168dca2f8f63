import asyncio
import subprocess
import sys
import textwrap
import time

import pytest

from shadow.agents import build_agent
from shadow.agents.pool import SHARED_WORKERS
from shadow.errors import InputError, Unavailable
from shadow.gateway.server import GatewayServer
from shadow.records import Action, Decision, Task
from shadow.settings import AgentSettings, ToolSettings

pytestmark = pytest.mark.anyio

IMPORTS = "import asyncio, decimal, os, pathlib, re, subprocess, sys, time\n"
TOOLS = {"refund": {"effect": "write", "amount": "amount"}}
LOOKUP = {"lookup": {"effect": "read", "call": "agent:lookup"}}
REFUND = Action("refund", {"amount": 5})
HOLD_THE_INTERPRETER = "re.match('(a+)+$', 'a' * 99 + 'b')"

both_styles = pytest.mark.parametrize("define", ["def", "async def"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Where the scratch folders go.
    agents = []

    async def start_agent(source, tools=TOOLS, folder=tmp_path, **settings):
        folder.mkdir(exist_ok=True)
        (folder / "agent.py").write_text(IMPORTS + textwrap.dedent(source))
        settings = AgentSettings(**{"kind": "python", "version": "v1", "call": "agent:reply"} | settings)
        agents.append(
            build_agent(settings, {name: ToolSettings(**t) for name, t in tools.items()}, folder, GatewayServer())
        )
        await agents[-1].start()
        return agents[-1]

    yield start_agent
    for agent in agents:
        await agent.close()


@pytest.fixture
def decide(start):
    async def decide_once(source, **options):
        return await (await start(source, **options)).decide(Task("1"))

    return decide_once


async def decide_all(agent, ids):
    return await asyncio.gather(*(agent.decide(Task(str(each))) for each in ids))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


async def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)


@both_styles
async def test_an_agent_sees_the_task_and_its_string_is_the_text(start, define):
    source = f"{define} reply(task, tools): return f'{{task.input}} {{task.language}} {{task.history[0]}}'"
    agent = await start(source, model="m", prompt="p", knowledge="k")
    task = Task("1", input="Grüße", language="de")
    task.history = [{"text": "before"}]
    decision = await agent.decide(task)
    assert decision.latency_ms > 0
    decision.latency_ms = None
    text = "Grüße de {'text': 'before'}"
    assert decision == Decision("1", "v1", text=text, actions=[], model="m", prompt="p", knowledge="k")


async def test_an_agent_may_state_its_model_but_not_its_task_version_or_time(decide):
    source = """
        from shadow.records import Action, Decision
        def reply(task, tools):
            return Decision("2", "v9", at=5, behaviour="ask", model="real", actions=[Action("close")])
    """
    decision = await decide(source, model="planned")
    assert (decision.task_id, decision.version, decision.at, decision.model) == ("1", "v1", None, "real")
    assert (decision.behaviour, decision.actions) == ("ask", [Action("close")])


@pytest.mark.parametrize("stated", [[], [{"tool": "refund", "arguments": {"amount": 5.0}}]])
async def test_the_answer_neither_drops_nor_doubles_a_recorded_write(decide, stated):
    source = f"""
        def reply(task, tools):
            tools.call("refund", amount=decimal.Decimal("5.00"))
            return {{"actions": {stated}}}
    """
    decision = await decide(source)
    assert (decision.actions, decision.error) == ([REFUND], None)


@pytest.mark.parametrize(
    ("define", "use"),
    [
        ("def", "{}"),
        ("async def", "{}"),
        ("async def", "(await {})"),
        ("async def", "(await asyncio.create_task({}))"),
        ("async def", "(await asyncio.gather({}))[0]"),
    ],
)
async def test_tools_work_in_every_style_and_are_recorded_in_order(decide, define, use):
    source = f"""
        def lookup(name): return {{"greeting": f"Hello {{name}}", "owed": 5}}
        {define} reply(task, tools):
            found = {use.format("tools.call('lookup', name='Ada')")}
            {use.format("tools.call('refund', amount=found['owed'])")}
            return found.get("greeting") if found and "owed" in found else "nothing"
    """
    decision = await decide(source, tools=TOOLS | LOOKUP)
    assert (decision.error, decision.text) == (None, "Hello Ada")
    assert decision.actions == [Action("lookup", {"name": "Ada"}), REFUND]


@both_styles
async def test_an_unlisted_tool_raises_in_the_agent_and_is_recorded(decide, define):
    source = f"""
        {define} reply(task, tools):
            try:
                tools.call("delete_account", id=1)
            except tools.Error as error:
                return str(error)
    """
    decision = await decide(source)
    assert "does not list it" in decision.text
    assert decision.actions == [Action("delete_account", {"id": 1})]


@pytest.mark.parametrize("note", ["object()", "'x' * 5_000_000", "eval('[' * 70 + ']' * 70)"])
async def test_a_write_that_cannot_be_recorded_whole_is_an_error_even_if_caught(decide, note):
    source = f"""
        def reply(task, tools):
            try:
                tools.call("refund", amount=5, note={note})
            except tools.Error:
                return "done"
    """
    decision = await decide(source)
    assert "cannot be recorded whole" in decision.error
    assert decision.actions == [REFUND]


@both_styles
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise KeyError('order')", "raised KeyError: 'order' (agent.py:6)"),
        ("raise ValueError('a\\0b\\ud800')", "raised ValueError: a\ufffdb\ufffd"),
        ("next(iter([]))", "StopIteration"),
        ("sys.exit(2)", "raised SystemExit: 2"),
        ("os._exit(3)", "exit code 3"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("os.fork() and os._exit(3); time.sleep(999)", "exit code 3"),
        ("return None", "returned None"),
        ("return [1]", "type list"),
        ("return object()", "type object"),
        ("return {'txt': 'Hello'}", 'did you mean "text"'),
        ("return {'behaviour': 'dance'}", "malformed: behaviour"),
        ("return 'é' * 2_200_000", "limit of 4 MiB"),
        ("loop = {}; loop['text'] = loop; return loop", "not JSON"),
    ],
)
async def test_a_fault_is_an_error_that_keeps_the_attempts_and_spares_the_next_task(start, define, fault, cause):
    agent = await start(f"""
        {define} reply(task, tools):
            if task.id == "good": return "fine"
            for _ in range(3): tools.call("refund", amount=5)
            {fault}
    """)
    decision = await agent.decide(Task("bad"))
    assert cause in decision.error
    assert (decision.version, decision.actions) == ("v1", [REFUND] * 3)
    assert (await agent.decide(Task("good"))).text == "fine"


async def test_the_writes_in_a_malformed_answer_still_count(decide):
    source = "def reply(t, _): return {'cost': -1, 'actions': [{'tool': 'refund', 'arguments': {'amount': 5}}]}"
    decision = await decide(source)
    assert "malformed: cost" in decision.error
    assert decision.actions == [REFUND]


@pytest.mark.parametrize(
    ("define", "fault", "cause"),
    [
        ("def", "time.sleep(999)", "timed out after 1.5 s"),
        ("def", "while True: pass", "timed out"),
        ("def", HOLD_THE_INTERPRETER, "timed out"),
        ("def", "os._exit(1)", "exit code 1"),
        ("async def", "await asyncio.sleep(999)", "timed out"),
        ("async def", "time.sleep(999)", "timed out"),
    ],
)
async def test_a_culprit_is_really_ended_and_its_neighbours_succeed(start, tmp_path, define, fault, cause):
    source = f"""
        {define} reply(task, tools):
            tools.call("refund", amount=5)
            {"time.sleep" if define == "def" else "await asyncio.sleep"}(0.05 if task.id == "0" else 0.15)
            if task.id == "0":
                pathlib.Path(f"{{os.getpid()}}.pid").touch()
                {fault}
            return task.id
    """
    culprit, *others = await decide_all(await start(source, timeout="1.5s", confine="off"), range(9))
    assert cause in culprit.error
    assert culprit.actions == [REFUND]
    assert [(d.text, d.error, d.actions) for d in others] == [(str(n), None, [REFUND]) for n in range(1, 9)]
    assert {is_running(path.stem) for path in tmp_path.glob("*.pid")} == {False}


async def test_a_write_before_an_interruption_is_kept_and_cannot_go_live(start):
    source = """
        def reply(task, tools):
            first_run = pathlib.Path("ran")
            if task.id == "0":
                tools.call("refund", amount=5 if first_run.exists() else 9000)
                if not first_run.exists():
                    time.sleep(0.2)
                    first_run.touch()
                    os._exit(1)
            while not first_run.exists(): time.sleep(0.01)
            return "done"
    """
    decision, *_ = await decide_all(await start(source, confine="off"), range(9))
    assert decision.actions == [Action("refund", {"amount": 9000}), REFUND]
    assert "chose other writes" in decision.error


@both_styles
async def test_two_hundred_calls_run_at_once_in_a_few_processes(start, define):
    source = f"""
        {define} reply(task, tools):
            pathlib.Path(task.id + ".here").touch()
            while not os.path.exists("all"):
                if task.id == "0" and len(list(pathlib.Path().glob("*.here"))) == 200: open("all", "w")
                {"time.sleep" if define == "def" else "await asyncio.sleep"}(0.05)
            return str(os.getpid())
    """
    decisions = await decide_all(await start(source, concurrency=200, confine="off"), range(200))
    assert {each.error for each in decisions} == {None}
    assert len({each.text for each in decisions}) <= SHARED_WORKERS


async def test_calls_past_the_concurrency_wait_and_their_timeout_with_them(start):
    source = """
        def reply(task, tools):
            os.mkdir("only-one")
            time.sleep(0.1)
            os.rmdir("only-one")
            return "done"
    """
    decisions = await decide_all(await start(source, concurrency=1, timeout="1s", confine="off"), range(13))
    assert {each.text for each in decisions} == {"done"}


async def test_a_slow_import_is_not_part_of_the_call(decide):
    decision = await decide("time.sleep(1.2)\ndef reply(task, tools): return 'done'", timeout="1s")
    assert decision.text == "done"


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("", {"call": "absent:reply"}, "cannot import \"absent:reply\" from .*No module named 'absent'"),
        ("", {}, "no attribute 'reply'"),
        ("reply = 5", {}, "cannot be called"),
        ("def reply(:", {}, "SyntaxError.*agent.py, line 2"),
        ("1 / 0", {}, r"ZeroDivisionError.*\(agent.py:2\)"),
        ("os._exit(4)", {}, "importing agent:reply ended its process with exit code 4"),
        ("reply = print", {"tools": LOOKUP}, 'cannot import "agent:lookup"'),
        ("reply = print", {"tools": {"order": {"effect": "read", "url": "${NOT_SET}"}}}, "NOT_SET"),
    ],
)
async def test_an_agent_that_could_never_be_called_does_not_start(start, source, options, cause):
    with pytest.raises(InputError, match=cause):
        await start(source, **options)


async def test_what_agents_and_tools_print_goes_to_standard_error(decide, capfd):
    source = """
        print("importing")
        def lookup(): print("looking")
        def reply(task, tools):
            os.write(1, b'{"type": "answer"}\\n')
            tools.call("lookup")
            return "read: " + sys.stdin.read()
    """
    assert (await decide(source, tools=LOOKUP)).text == "read: "
    out, err = capfd.readouterr()
    assert out == ""
    assert {"importing", "looking", '{"type": "answer"}'} <= set(err.splitlines())


async def test_credentials_reach_only_the_reads_that_need_them(decide, monkeypatch):
    names = ["GREENROOM_ADMIN_TOKEN", "READ_KEY", "WRITE_KEY", "MODEL_KEY"]
    for name in names:
        monkeypatch.setenv(name, "secret")
    tools = {
        "lookup": LOOKUP["lookup"] | {"headers": {"key": "${READ_KEY}"}},
        "refund": {"effect": "write", "url": "${WRITE_KEY}"},
    }
    source = f"""
        def lookup(): return [name for name in {names} if name in os.environ]
        def reply(task, tools): return {{"text": "Hi.", "sources": [lookup(), tools.call("lookup")]}}
    """
    assert (await decide(source, tools=tools, confine="off")).sources == [["MODEL_KEY"], ["READ_KEY", "MODEL_KEY"]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise OSError(os.environ['KEY'])", "OSError: ${KEY}"), ("os._exit(5)", "exit code 5")],
)
async def test_a_read_function_that_fails_raises_in_the_agent(decide, monkeypatch, fault, cause):
    monkeypatch.setenv("KEY", "secret")
    tools = {"lookup": LOOKUP["lookup"] | {"headers": {"key": "${KEY}"}}}
    decision = await decide(f"def lookup(): {fault}\ndef reply(_, tools): tools.call('lookup')", tools=tools)
    assert 'the read tool "lookup" failed' in decision.error
    assert cause in decision.error


async def test_modules_of_the_same_name_in_two_folders_stay_apart(decide, tmp_path):
    for name in ("one", "two"):
        source = f"def lookup(): return '{name}'\ndef reply(_, tools): return tools.call('lookup')"
        assert (await decide(source, tools=LOOKUP, folder=tmp_path / name)).text == name


STUCK = f"""
def reply(task, tools):
    child = subprocess.Popen(["sleep", "999"])
    os.chdir(os.environ["TMPDIR"])
    pathlib.Path("writing").write_text(f"{{os.getpid()}} {{child.pid}}")
    os.rename("writing", "pids")
    {HOLD_THE_INTERPRETER}
"""


async def stuck_processes(folder):
    await until(lambda: any(folder.glob("*/pids")))
    pids = next(folder.glob("*/pids")).read_text().split()
    assert all(map(is_running, pids))
    return pids


async def test_closing_ends_running_calls_without_blaming_the_agent(start, tmp_path):
    agent = await start(STUCK, concurrency=1)
    calls = [asyncio.create_task(agent.decide(Task(name))) for name in ("running", "waiting")]
    pids = await stuck_processes(tmp_path)
    await agent.close()
    for call in calls:
        with pytest.raises(Unavailable):
            await call
    await until(lambda: not any(map(is_running, pids)))


async def test_a_cancelled_call_is_really_ended(start, tmp_path):
    call = asyncio.create_task((await start(STUCK)).decide(Task("1")))
    pids = await stuck_processes(tmp_path)
    call.cancel()
    await until(lambda: not any(map(is_running, pids)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a call that holds the interpreter")
async def test_workers_and_their_children_die_with_a_killed_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "agent.py").write_text(IMPORTS + STUCK)
    program = """
        import asyncio, pathlib
        from shadow.agents import build_agent
        from shadow.gateway.server import GatewayServer
        from shadow.records import Task
        from shadow.settings import AgentSettings
        settings = AgentSettings(kind="python", version="1", call="agent:reply")
        agent = build_agent(settings, {}, pathlib.Path(), GatewayServer())
        with asyncio.Runner() as runner:
            runner.run(agent.start())
            runner.run(agent.decide(Task("1")))
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(program)], cwd=tmp_path) as parent:
        try:
            pids = await stuck_processes(tmp_path)
        finally:
            parent.kill()
    await until(lambda: not any(map(is_running, pids)))


async def test_the_gateway_and_not_the_agent_says_which_sources_were_read(start):
    source = """
        def lookup():
            return {"hits": [{"id": 7, "text": "See kb-12, or 参照kb-3を."}], "kb-4": {}}

        def reply(task, tools):
            tools.call("refund", amount=5, note="kb-1")
            if task.id == "reads":
                tools.call("lookup")
            return {"sources": ["kb-1", "kb-12", {"id": 7}, "kb-3", "kb-4"], "read": ["kb-1"]}
    """
    decisions = await decide_all(await start(source, tools=TOOLS | LOOKUP), ["reads", "does not"])
    assert [each.read for each in decisions] == [["kb-12", "7", "kb-3", "kb-4"], None]


async def test_an_agent_learns_which_version_and_prompt_it_is_called_as(decide):
    source = "def reply(task, tools): return f'{tools.version} {tools.prompt}'"
    assert (await decide(source, version="v2", prompt="warmer")).text == "v2 warmer"
