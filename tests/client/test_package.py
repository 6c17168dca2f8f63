"""The client as a package of its own: installed alone, across a fork and an exit, and held to the server's types."""

import re
import subprocess
import sys
import venv
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from greenroom_client import Action, Decision, Kind, Live, NotLive, Taken, Task
from greenroom_client.admission import read_admission
from greenroom_client.transport import FaultCode
from greenroom_client.work import GrantedWrite, Terms, Work
from rollout.policy.causes import RefusalCode
from tests.docs.pages import REFERENCE, blocks, spans, table
from tests.servers.greenroom import PATIENCE, environment
from tests.servers.server import ROOT

UV = Path(sys.executable).with_name("uv")
PAGE = REFERENCE / "client.md"


def call(*words, cwd, **env):
    done = subprocess.run(words, cwd=cwd, env=environment(**env), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def settings(server):
    tokens = {f"GREENROOM_{name.upper()}": f"{token}\n" for name, token in server.tokens.items()}
    # By name, so that the address is looked up, at the exit too.
    return tokens | {"GREENROOM_URL": f"http://localhost:{server.port}/"}


def test_it_installs_alone_and_runs_the_manuals_example(tmp_path, settings, task, grant_of):
    python, pip = tmp_path / "empty" / "bin" / "python", (sys.executable, "-m", "pip")
    venv.create(tmp_path / "empty", symlinks=True)
    call(*pip, "wheel", "--no-deps", ROOT / "client", cwd=tmp_path)
    wanted = f"--constraint={ROOT / 'constraints.txt'}", *tmp_path.glob("greenroom_client-*.whl")
    # uv is quicker, and pip knows a mirror's address.
    if subprocess.run([UV, "pip", "install", f"--python={python}", *wanted], cwd=tmp_path).returncode:
        call(*pip, "--python", python, "install", *wanted, cwd=tmp_path)
    around = f"""
from types import SimpleNamespace
task, decision = {task}, {{"text": "Done.", "actions": [{{"tool": "refund", "arguments": {{"order": 7}}}}]}}
desk = SimpleNamespace(reply=lambda task_id, text, key: print(text))
tools = {{"refund": lambda arguments, key: print(arguments)}}
"""
    example = blocks(PAGE, "python")[0].replace("support-replies", "live").replace('"live")', '"live", timeout=30)')

    ran = call(python, "-c", f"{around}\n{example}\nhandle(task, decision)", cwd=tmp_path, **settings)

    assert (ran.stdout, ran.stderr) == ("{'order': 7}\nDone.\n", "")
    assert grant_of(task)["went"] == "done"
    [packages] = (tmp_path / "empty").glob("lib/*/site-packages")
    assert (packages / "greenroom_client" / "py.typed").exists()
    assert not {"shadow", "rollout", "pydantic", "fastapi"} & {each.name for each in packages.iterdir()}


FORKING = """
import gc, os, sys
from greenroom_client import Greenroom, Live

client = Greenroom("live", timeout=30)

def work(name):
    assert isinstance(client.admit({"id": name, "language": "de"}, {"text": "Hallo"}), Live)
    client.send("signals", {"task_id": name, "name": "solved"})

work(sys.argv[1] + "-before")
for child in "ab":
    if os.fork() == 0:
        gc.collect()
        work(sys.argv[1] + child)
        sys.exit()
assert [os.wait()[1], os.wait()[1]] == [0, 0]
work(sys.argv[1] + "-after")
"""


def test_after_a_fork_and_at_the_exit_each_record_is_sent_once(tmp_path, settings, proxy, task):
    settings["GREENROOM_URL"] = f"http://localhost:{proxy.url.rpartition(':')[2]}"

    ran = call(sys.executable, "-Wignore::DeprecationWarning", "-c", FORKING, task["id"], cwd=tmp_path, **settings)

    sent = [record["task_id"] for each in proxy.requests if each.path.endswith("/signals") for record in each.json]
    assert sorted(sent) == [task["id"] + each for each in ("-after", "-before", "a", "b")]
    assert ran.stderr == ""


@pytest.fixture(scope="module")
def document(server):
    return server.get("openapi.json")


def opened(document, schema):
    """The one schema behind references, lists and `null`."""
    if "$ref" in schema:
        return opened(document, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if inner := schema.get("items") or next(iter(schema.get("anyOf", ())), None):
        return opened(document, inner)
    return schema


def body_of(document, route, part="answer"):
    post = document["paths"][f"/v1/{route}"]["post"]
    holder = post["responses"]["200"] if part == "answer" else post["requestBody"]
    return opened(document, holder["content"]["application/json"]["schema"])


def test_what_it_sends_is_what_the_openapi_document_asks_for(document):
    asked = body_of(document, "rollouts/{name}/admit", "request")["properties"]
    task, decision = opened(document, asked["task"]), opened(document, asked["decision"])
    action = opened(document, decision["properties"]["actions"])

    assert set(get_type_hints(Task)) == task["properties"].keys() - {"history"}
    assert set(get_type_hints(Decision)) == decision["properties"].keys()
    assert set(get_type_hints(Action)) == action["properties"].keys() - {"status", "result"}
    assert (Task.__required_keys__, Action.__required_keys__) == (set(task["required"]), set(action["required"]))
    assert set(get_args(get_type_hints(Decision)["behaviour"])) == set(decision["properties"]["behaviour"]["enum"])
    receipts = body_of(document, "rollouts/{name}/receipts", "request")
    _, receipt = Work(Terms("g", "live", "t", None, "answer", "Hallo", []))._end()
    assert receipt.keys() - {"sender"} <= receipts["properties"].keys()


def test_what_it_reads_is_what_the_openapi_document_promises(document):
    terms = body_of(document, "grants/{id}/redeem")
    assert set(Terms._fields) <= set(terms["required"])
    assert set(GrantedWrite._fields) <= opened(document, terms["properties"]["actions"])["properties"].keys()

    for kind in get_args(Kind):
        taken = body_of(document, f"rollouts/{{name}}/{kind}")
        assert {"accepted", "rejected", "rejections"} <= set(taken["required"])
        assert {"place", "cause"} <= set(opened(document, taken["properties"]["rejections"])["required"])

    admission = body_of(document, "rollouts/{name}/admit")["properties"]
    assert admission.keys() == {"mode", "code", "reason", "grant", "taken"}
    answers = [{"mode": mode, "code": "granted", "reason": "", "grant": "g"} for mode in admission["mode"]["enum"]]
    assert {type(read_admission(each)) for each in answers} == {Live, NotLive}
    assert {type(read_admission(each | {"taken": True})) for each in answers} == {Taken}


def test_the_manual_lists_each_fault_and_none_is_a_refusal_code():
    listed = {code for row in table(PAGE, "Code") for code in spans(row[0])}

    assert listed == set(get_args(FaultCode))
    assert not listed & set(re.findall(r"'(\w+)'", repr(RefusalCode)))
