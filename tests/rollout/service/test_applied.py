"""Replicas under contracts that are applied, beside their own files."""

import json

from tests.samples.traffic import CONTRACT, write_contract
from tests.servers.greenroom import eventually
from tests.servers.server import free_port

AGENT = """
def polite(task, tools):
    return "Thank you."

def curt(task, tools):
    return "No."
"""


def agent(call, version):
    return {"kind": "python", "call": f"agent:{call}", "version": version}


def apply(service, name="replies", **changes):
    contract = json.dumps(CONTRACT | {"name": name} | changes)
    return service.http.post(f"/v1/rollouts/{name}/apply", json={"contract": contract})


def answers(service, id, text, name="replies"):
    """Wait until the agent has drafted this text for a new task."""
    before = service.report(name)["counts"]["unchanged"]
    service.send(name, tasks=[{"id": id}], outcomes=[{"task_id": id, "text": text}])
    eventually(lambda: service.report(name)["counts"]["unchanged"] > before)


def test_an_applied_contract_outlasts_a_restart_and_gives_way_to_a_changed_file(serve, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    path = write_contract(tmp_path, agent=agent("polite", "v1"))
    service = serve(path).ready()

    refused = apply(service, agent=agent("missing", "v2"))
    assert (refused.status_code, 'cannot import \\"agent:missing' in refused.text) == (409, True)
    assert apply(service, agent=agent("curt", "v2")).json()["revision"] == 2
    answers(service, "1", "No.")

    # A new pod gets a fresh copy of the file.
    assert service.stop() == 0
    path.touch()
    assert service.start().ready().report("replies")["revision"] == 2
    answers(service, "2", "No.")

    write_contract(tmp_path, agent=agent("polite", "v3"))
    eventually(lambda: service.report("replies")["version"] == "v3")
    answers(service, "3", "Thank you.")
    service.ready()


def test_a_team_that_goes_back_to_a_file_of_old_leaves_the_replica_ready(serve, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    path = write_contract(tmp_path, agent=agent("polite", "v1"))
    first, service = path.read_text(), serve(path, GREENROOM_STEP_EVERY="0.1").ready()
    write_contract(tmp_path, agent=agent("curt", "v2"))
    eventually(lambda: service.report("replies")["version"] == "v2")
    service.http.post("/v1/rollouts/replies/allowance", json={"rollout": "replies", "agents": ["agent:polite"]})
    made = service.http.post("/v1/tokens", json={"name": "sam", "role": "operator", "rollouts": ["replies"]})

    asked, team = {"contract": first, "reason": "too curt"}, {"Authorization": f"Bearer {made.json()['token']}"}
    assert service.http.post("/v1/rollouts/replies/revert", json=asked, headers=team).status_code == 200
    answers(service, "1", "Thank you.")
    assert service.http.get("/readyz").status_code == 200


def test_an_applied_agent_that_breaks_stops_no_other_rollout_and_comes_back(serve, tmp_path):
    (code := tmp_path / "rollouts" / "billing").mkdir(parents=True)
    (code / "agent.py").write_text(AGENT)
    port = free_port()
    service = serve(write_contract(tmp_path), f"--metrics-port={port}", GREENROOM_STEP_EVERY="0.1").ready()
    assert apply(service, "billing", agent=agent("curt", "v1"), privacy={"patterns": ["CUST-\\d+"]}).status_code == 200

    def is_amiss():
        lines = service.http.get(f"http://127.0.0.1:{port}/metrics").text.splitlines()
        return [it.endswith("1.0") for it in lines if it.startswith("greenroom_contract_refused") and "billing" in it]

    assert service.stop() == 0
    (code / "agent.py").write_text("raise ValueError('CUST-4471')")
    service.start().ready()
    eventually(lambda: "cannot import" in service.log)
    assert (is_amiss(), service.http.get("/readyz").status_code) == ([True], 200)
    assert "CUST-4471" not in service.log

    (code / "agent.py").write_text(AGENT)
    answers(service, "1", "No.", "billing")
    assert is_amiss() == [False]
