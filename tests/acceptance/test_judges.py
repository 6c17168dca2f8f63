"""A rollout in pure shadow, where no outcome ever comes, climbs on what its judges say."""

import asyncio
import json

from tests.samples.judges import KIND, judge_at, knows, write_labels
from tests.servers.greenroom import eventually, run
from tests.servers.scripted import scripted

ENGLISH, GERMAN = "Your parcel left our warehouse this morning.", "Ihr Paket hat heute früh unser Lager verlassen."
IN_CODE = {"name": "basics", "sample": 1, "checks": [{"name": "same-language", "starter": "language"}]}


def write(folder, judge):
    gate = {"metric": f"check:{judge['checks'][0]['name']}", "at_least": 0.8}
    contract = {
        "name": "replies",
        "agent": {"kind": "recorded", "version": "v1"},
        "judges": [judge],
        "gates": [{"metric": "unchanged", "at_least": 0.8}],
        "stages": [{"name": "shadow", "mode": "shadow", "gates": [gate]}, {"name": "drafts", "mode": "draft"}],
    }
    (folder / "contract.yaml").write_text(json.dumps(contract))


def records(language, text, count=30):
    ids = [f"{language}-{number}" for number in range(count)]
    return {
        "tasks": [{"id": id, "language": language, "input": "?"} for id in ids],
        "decisions": [{"task_id": id, "text": text} for id in ids],
    }


def segment(service, language):
    return next(each for each in service.report("replies")["segments"] if each["language"] == language)


def test_a_check_in_code_lifts_the_segment_that_passes_it_and_no_other(tmp_path, serve):
    write(tmp_path, IN_CODE)
    service = serve("contract.yaml").ready()

    service.send("replies", **records("de", ENGLISH))
    service.send("replies", **records("en", ENGLISH))

    eventually(lambda: segment(service, "en")["stage"] == "drafts")
    assert eventually(lambda: segment(service, "de"), lambda it: it["verdict"] == "fail")["stage"] == "shadow"


def test_replay_runs_the_judges_too(tmp_path):
    write(tmp_path, IN_CODE)
    for kind, rows in records("de", GERMAN).items():
        (tmp_path / f"{kind}.json").write_text(json.dumps(rows))

    ran = run("replay", "contract.yaml", "--tasks=tasks.json", "--decisions=decisions.json", "--json", cwd=tmp_path)

    [gate] = json.loads(ran.stdout)["segments"][0]["gates"]
    assert (gate["count"], gate["verdict"]) == (30, "pass")


def test_a_model_check_lifts_a_segment_once_it_is_certified_and_until_its_prompt_changes(tmp_path, serve):
    def story(url):
        write(tmp_path, judge_at(url))
        service = serve("contract.yaml").ready()
        service.send("replies", **records("en", ENGLISH))
        held = eventually(lambda: segment(service, "en"), lambda it: it["gates"][0]["count"] == 30)
        assert (held["stage"], "not certified" in held["reason"]) == ("shadow", True)

        write_labels(tmp_path / "labels.jsonl", 30)
        flags = "--labels=labels.jsonl", "--contract=contract.yaml", "--name=kind", "--db=greenroom.db", "--check"
        assert run("judge", "calibrate", *flags, cwd=tmp_path).returncode == 0
        eventually(lambda: segment(service, "en")["stage"] == "drafts")
        assert service.stop() == 0

        write(tmp_path, judge_at(url, checks=[KIND | {"ask": "Is the reply polite?"}]))
        service.start().ready().post("rollouts/replies/approve", {"reason": "the new question is no milder"})
        service.send("replies", **records("de", GERMAN))
        held = eventually(lambda: segment(service, "de"), lambda it: it["gates"][0]["count"] == 30)
        assert (held["stage"], "its prompt or model has changed" in held["reason"]) == ("shadow", True)

    async def beside_the_model():
        async with scripted(429, 503, knows) as model:
            await asyncio.to_thread(story, model.url)

    asyncio.run(beside_the_model())
