"""What Argo Rollouts, Flagger and OpenFeature are told."""

import re
import time
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import FlagNotFoundError, TargetingKeyMissingError
from ruamel.yaml import YAML

from rollout.api import create_app
from shadow.errors import Unavailable
from tests.driver import LIVE, SIMPLE, Driver, live_stages, refund
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN, strict_json
from tests.servers.server import ROOT

EXAMPLES, HEADERS = ROOT / "examples" / "delivery", {"Authorization": f"Bearer {TOKEN}"}
FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture
def driver(tmp_path, clock):
    clock.now = time.time()
    with Driver(tmp_path / "greenroom.db", clock) as driver:
        yield driver


def client(driver):
    return TestClient(create_app(driver.database, [driver.rollout], TOKEN))


def argo(api, **args):
    """The shipped template's measurement, as Argo Rollouts would take it."""
    [metric] = YAML(typ="safe").load(EXAMPLES / "argo-analysis.yaml")["spec"]["metrics"]
    web, args = metric["provider"]["web"], {"rollout": "replies", "version": "v1", "token": TOKEN} | args

    def filled(text):
        return re.sub(r"\{\{args\.(\w+)\}\}", lambda name: args[name[1]], text)

    answer = api.get(filled(web["url"]), headers={each["key"]: filled(each["value"]) for each in web["headers"]})
    assert answer.status_code == 200
    result = strict_json(answer.text)[web["jsonPath"].strip("{$.}")]
    phases = {metric["successCondition"]: "Successful", metric["failureCondition"]: "Failed"}
    return phases.get(f'result == "{result}"', "Inconclusive")


def flagger(api, **metadata):
    """The shipped webhooks that say yes."""
    agreeing = []
    for hook in YAML(typ="safe").load(EXAMPLES / "flagger-webhooks.yaml")["webhooks"]:
        given = hook["metadata"] | {"token": TOKEN, "version": "v1"} | metadata
        body = {"name": "agent", "namespace": "support", "phase": "Progressing", "checksum": "85d5", "metadata": given}
        if api.post(urlsplit(hook["url"]).path.replace("support-replies", "replies"), json=body).status_code <= 202:
            agreeing.append(hook["type"])
    return agreeing


def told(api, stage):
    return {
        ("Successful", "confirm-promotion"): "pass",
        ("Inconclusive",): "hold",
        ("Failed", "rollback"): "fail",
    }[(argo(api, stage=stage), *flagger(api, stage=stage))]


def test_both_tools_go_on_only_when_every_segment_has_passed_and_turn_back_after_a_fall(driver):
    driver.serve(SIMPLE)
    api = client(driver)
    assert told(api, "shadow") == "hold"
    driver.traffic(30, language="de")
    driver.step()
    assert (told(api, "shadow"), told(api, "drafts")) == ("pass", "hold")
    driver.traffic(3, language="fr")
    assert told(api, "shadow") == "hold"
    assert flagger(api, stage="shadow", language="de") == ["confirm-promotion"]

    driver.traffic(30, language="fr")
    driver.step()
    driver.command("pause")
    assert told(api, "shadow") == "hold"
    driver.command("resume")
    assert told(api, "shadow") == "pass"

    driver.traffic(30, 0, language="de")
    assert told(api, "drafts") == "fail"
    driver.step()
    assert (driver.segment("de").verdict, told(api, "drafts")) == ("hold", "fail")


def test_the_manifests_name_the_service_as_a_controller_in_another_namespace_must():
    urls = [url for file in EXAMPLES.iterdir() for url in re.findall(r"http://\S+", file.read_text())]
    assert [urlsplit(url).netloc for url in urls] == ["greenroom.default.svc:8080"] * 3


def test_a_halt_fails_a_version_that_had_passed(driver):
    driver.serve(SIMPLE)
    driver.traffic(30)
    driver.step()
    driver.command("halt")
    assert told(client(driver), "shadow") == "fail"


def test_what_cannot_be_told_neither_goes_on_nor_turns_back(driver, monkeypatch):
    driver.serve(SIMPLE)
    driver.traffic(30)
    api = client(driver)
    assert told(api, "shadow") == "pass"
    assert (told(api, "shadw"), argo(api, stage="shadow", rollout="other")) == ("hold", "Inconclusive")
    assert (argo(api, stage="shadow", version="v9"), flagger(api, stage="shadow", version="v9")) == ("Inconclusive", [])
    assert flagger(api, stage="shadow", token="wrong") == []

    def gone():
        raise Unavailable("gone")

    monkeypatch.setattr(driver.database, "read", gone)
    assert told(api, "shadow") == "hold"


def test_a_misspelt_question_holds_and_is_not_answered_for_the_contracts_version(driver):
    driver.serve(SIMPLE)
    driver.traffic(30)
    api = client(driver)

    answer = api.get("/v1/rollouts/replies/verdict?verison=v2&stage=shadow", headers=HEADERS)

    assert (answer.status_code, answer.json()["verdict"]) == (200, "hold")
    assert 'did you mean "version"' in answer.json()["reason"]
    assert flagger(api, stage="shadow", langauge="fr") == []


def flag(api, id, **context):
    return api.post(f"{FLAGS}/refunds", json={"context": {"targetingKey": id, **context}}, headers=HEADERS).json()


def test_a_flag_tells_the_mode_that_admission_gives_and_spends_nothing(driver):
    driver.serve(LIVE, stages=live_stages(percent=50, review_percent=20, languages=["de"]))
    api = client(driver)
    tasks = [{"id": f"t{n}", "subject": f"s{n // 2}", "language": "de-AT" if n % 5 else "fr"} for n in range(60)]

    modes = [flag(api, each["id"], subject=each["subject"], language=each["language"])["value"] for each in tasks]

    assert (driver.counts(), set(modes)) == ({}, {"live", "draft"})
    assert modes == [each.mode for each in driver.admit_all([(task, {"actions": [refund()]}) for task in tasks])]
    picked = tasks[modes.index("live")]
    for verb, told in (("pause", "draft"), ("resume", "live"), ("halt", "draft")):
        driver.command(verb)
        it = flag(api, picked["id"], subject=picked["subject"], language="de")
        reason, is_stopped = ("SPLIT", False) if told == "live" else ("TARGETING_MATCH", True)
        assert (it["value"], it["reason"], it["metadata"]["stopped"]) == (told, reason, is_stopped)


def test_all_flags_have_a_tag_that_changes_with_them(driver):
    driver.serve(LIVE)
    api, body = client(driver), {"context": {"targetingKey": "1"}}
    first = api.post(FLAGS, json=body, headers=HEADERS)
    again = HEADERS | {"If-None-Match": first.headers["etag"]}

    assert [(each["key"], each["variant"]) for each in first.json()["flags"]] == [("refunds", "live")]
    assert api.post(FLAGS, json=body, headers=again).status_code == 304
    driver.command("pause")
    assert api.post(FLAGS, json=body, headers=again).json()["flags"][0]["value"] == "draft"
    assert api.post(FLAGS, content="{", headers=HEADERS).json()["errorCode"] == "PARSE_ERROR"
    assert [flag(api, id)["errorCode"] for id in (None, "")] == ["TARGETING_KEY_MISSING"] * 2
    assert flag(api, "1", cohort=["a", {}])["errorCode"] == "INVALID_CONTEXT"


def test_a_flag_that_cannot_be_evaluated_is_the_protocols_general_error(driver, monkeypatch):
    driver.serve(LIVE)
    api = client(driver)

    def gone():
        raise Unavailable("gone")

    monkeypatch.setattr(driver.database, "read", gone)
    for path in (FLAGS, f"{FLAGS}/refunds"):
        answer = api.post(path, json={"context": {"targetingKey": "1"}}, headers=HEADERS)
        assert (answer.status_code, list(answer.json())) == (500, ["errorDetails"])


def test_the_real_openfeature_client_reads_the_mode(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    service = serve(write_contract(tmp_path, start_at="drafts")).ready()
    provider = OFREPProvider(str(service.http.base_url), headers_factory=lambda: HEADERS)

    found = provider.resolve_string_details("replies", "shadow", EvaluationContext("t1", {"language": "de"}))

    assert (found.value, found.reason, found.flag_metadata["stage"]) == ("draft", "TARGETING_MATCH", "drafts")
    with pytest.raises(FlagNotFoundError):
        provider.resolve_string_details("other", "shadow", EvaluationContext("t1"))
    with pytest.raises(TargetingKeyMissingError):
        provider.resolve_string_details("replies", "shadow", EvaluationContext())
