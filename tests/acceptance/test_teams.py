"""Two teams on one installation. Each has a URL, its own tokens and its own folder, and nothing else."""

import json

from greenroom_client import Greenroom, Live, NotLive
from tests.servers.greenroom import PROGRAM, TOKEN, eventually, run
from tests.servers.help_desk import Reply

LADDER = """
gates: [{metric: unchanged, at_least: 0.8}]
start_at: live
stages:
  - {name: shadow, mode: shadow}
  - {name: live, mode: live, review_percent: 0.0001, budget: {actions: 10, per: 1d}}
"""
BILLING = "name: billing\nagent: {kind: recorded, version: v1}\ntools: {refund: {effect: write}}" + LADDER
SUPPORT = """
name: support
agent: {kind: python, call: "agent:reply", version: v1}
tools:
  find_order: {effect: read, url: DESK/orders/find, headers: {Authorization: "Bearer ${SUPPORT_KEY}"}}
  close: {effect: write}
"""
AGENT = """
def reply(task, tools):
    tools.call("close", order=tools.call("find_order", ticket=task.id)["order"])
    return "It is on its way."
"""


class Team:
    def __init__(self, folder, url, token):
        self.folder, self._environment = folder, {"GREENROOM_URL": url, "GREENROOM_TOKEN": token}
        folder.mkdir()

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def run(self, *words, ends=0):
        done = run(*words, cwd=self.folder, **self._environment)
        assert done.returncode == ends, done.stdout + done.stderr
        return done.stdout + done.stderr

    def json(self, *words):
        return json.loads(self.run(*words, "--json"))


def test_two_teams_go_from_apply_to_a_receipt(serve, postgres_url, desk, spawn, tmp_path):
    # The platform team starts replicas that have no contract, installs support's code, and hands out tokens.
    (code := tmp_path / "rollouts" / "support").mkdir(parents=True)
    (code / "agent.py").write_text(AGENT)
    api = serve("--role=api", f"--db={postgres_url}")
    worker = serve("--role=worker", f"--db={postgres_url}", SUPPORT_KEY="the-key-of-support")
    url = str(api.ready().http.base_url)
    worker.ready()
    platform = Team(tmp_path / "platform", url, TOKEN)
    tokens = {
        (name, role): api.post("tokens", {"name": f"{name}-{role}", "role": role, "rollouts": [name]})["token"]
        for name in ("billing", "support")
        for role in ("ingest", "dispatcher")
    }
    billing, support = (
        Team(tmp_path / name, url, platform.json("token", "add", name, "--role=operator", "--rollout", name)["token"])
        for name in ("billing", "support")
    )

    # Billing runs its agent itself, so its contract names nothing that needs allowing.
    assert "billing is a new rollout" in billing.run("apply", billing.write("billing.yaml", BILLING))
    refunded = []
    with Greenroom(
        "billing",
        url=url,
        token=tokens["billing", "ingest"],
        dispatcher_token=tokens["billing", "dispatcher"],
        timeout=30,
    ) as client:
        admitted = client.admit({"id": "b1"}, {"actions": [{"tool": "refund", "arguments": {"amount": 5}}]})
        assert isinstance(admitted, Live)
        with client.carry_out(admitted.grant) as work:
            for step in work:
                step.done(refunded.append(step.arguments))
        assert client.flush(30)
    assert refunded == [{"amount": 5}]
    assert [(each["task_id"], each["went"]) for each in billing.json("grants")] == [("b1", "done")]

    # Support's names code, an address and a secret, and has to ask.
    desk.answer = lambda _: Reply(body=b'{"order": 7}')
    contract = support.write("support.yaml", SUPPORT.replace("DESK", desk.url) + LADDER)
    assert "agent.call runs the agent agent:reply" in support.run("apply", contract, ends=2)
    wanted = support.write("allowance.yaml", support.run("allowance", "of", contract))
    assert "may not" in support.run("allowance", "set", wanted, ends=2)
    platform.run("allowance", "set", wanted)
    assert "support is a new rollout" in support.run("apply", contract)
    with Greenroom("support", url=url, token=tokens["support", "ingest"]) as client:
        client.send("tasks", {"id": "s1", "input": "Where is my parcel?"})
        assert client.flush(30)
    endpoints = {"tools": {"close": {"url": f"{desk.url}/close"}}, "reply": {"url": f"{desk.url}/reply"}}
    settings = support.write("dispatch.yaml", json.dumps({"greenroom": url, "rollouts": ["support"], **endpoints}))
    spawn(PROGRAM, "dispatch", settings, GREENROOM_TOKEN=tokens["support", "dispatcher"])
    eventually(lambda: [each["went"] for each in api.get("rollouts/support/grants")] == ["done"])
    assert [each.path for each in desk.requests] == ["/orders/find", "/close", "/reply"]
    assert desk.requests[0].headers["Authorization"] == "Bearer the-key-of-support"

    # Neither can touch the other, nor have its secret.
    assert 'unknown rollout "support"' in billing.run("halt", "support", "--reason=ours is better", ends=2)
    borrowed = BILLING.replace(
        "{refund:", f'{{find: {{effect: read, url: "{desk.url}/?key=${{SUPPORT_KEY}}"}}, refund:'
    )
    assert "may not apply" in billing.run("diff", billing.write("billing.yaml", borrowed), ends=1)
    with Greenroom("support", url=url, token=tokens["billing", "ingest"], timeout=30) as client:
        refused = client.admit({"id": "s2"}, {"text": "Hello"})
    assert isinstance(refused, NotLive) and refused.code == "not_found"
    status = support.json("status")
    assert (status["name"], status["halted"], status["counts"]["tasks"]) == ("support", False, 1)
