import pytest

from tests.samples.traffic import generate, write_contract, write_records
from tests.servers.greenroom import eventually, run, strict_json


def stage(replica):
    return replica.report("replies")["segments"][0]["stage"]


def test_work_resumes_unaided_when_the_database_comes_back(postgres, postgres_url, kafka, serve, tmp_path):
    topic, records = kafka.create_topic(), generate(100, {"de": 9})
    contract = write_contract(tmp_path, inputs={"outcomes": {"topic": topic}})
    replica = serve(contract, "--db", postgres_url, "--kafka", kafka.address).ready()
    replica.send("replies", tasks=records["tasks"])

    postgres.stop()
    kafka.produce(topic, records["outcomes"])
    refused = replica.http.post("/v1/rollouts/replies/decisions", json=records["decisions"])
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert str(postgres.port) not in refused.text
    answers = [replica.http.get(path).status_code for path in ("/v1/rollouts/replies", "/readyz", "/healthz")]
    assert answers == [503, 503, 200]
    eventually(lambda: "Intake waits" in replica.log)

    postgres.start()
    replica.ready().send("replies", decisions=records["decisions"])
    eventually(lambda: stage(replica) == "drafts")
    assert replica.report("replies")["counts"]["unchanged"] == 90
    assert replica.stop() == 0
    assert "Traceback" not in replica.log


def test_serve_goes_on_from_a_replay_and_all_three_give_one_report(database_url, serve, tmp_path):
    contract, files = write_contract(tmp_path), write_records(tmp_path, generate(100, {"de": 9, "fr": 1}))
    replayed = strict_json(run("replay", contract, *files, "--db", database_url, "--json", cwd=tmp_path).stdout)
    status = strict_json(run("status", "--db", database_url, "--json", cwd=tmp_path).stdout)
    api = serve(contract, "--db", database_url, "--role", "api").ready()
    assert replayed | {"as_of": None} == status | {"as_of": None} == api.report("replies") | {"as_of": None}
    assert stage(api) == "shadow"

    controller = serve(contract, "--db", database_url, "--role", "controller").ready()
    eventually(lambda: stage(api) == "drafts")
    assert controller.http.get("/v1/rollouts").status_code == 404
    api.send("replies", **generate(110, {"de": 9}))
    report = api.report("replies")
    assert (report["revision"], report["counts"]["tasks"], report["segments"][0]["gates"][0]["of"]) == (1, 210, 10)


@pytest.mark.parametrize("fault", ["topic", "agent"])
def test_a_contract_that_cannot_run_does_not_become_a_revision(kafka, tmp_path, fault):
    topic = kafka.create_topic()
    changes, said = {
        "topic": ({"inputs": {"tasks": {"topic": f"{topic}x"}}}, f'unknown topic "{topic}x"'),
        "agent": ({"agent": {"kind": "python", "version": "v1", "call": "missing:reply"}}, "missing"),
    }[fault]
    done = run("serve", write_contract(tmp_path, **changes), "--kafka", kafka.address, "--port=0", cwd=tmp_path)
    assert done.returncode == 2
    assert said in done.stderr
    assert "holds no rollouts" in run("status", cwd=tmp_path).stderr
