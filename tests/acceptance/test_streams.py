"""Kafka in, two replicas, one PostgreSQL: the counts are those that were worked out without Greenroom."""

import json
import random
from contextlib import closing
from dataclasses import dataclass

import pytest

from shadow.store.database import Database
from tests.samples.traffic import Records, generate, write_contract, write_records
from tests.servers.greenroom import eventually, run, strict_json
from tests.sql import sql_value

KILLS = 3


@dataclass
class Traffic:
    records: Records
    tasks_each: int
    unchanged: dict[str, int]
    climbs: str

    def assert_counted(self, report):
        counts = {each["language"]: each["counts"] for each in report["segments"]}
        assert {language: each["unchanged"] for language, each in counts.items()} == self.unchanged
        for each in counts.values():
            assert each["tasks"] == each["unchanged"] + each["edited"] + each["discarded"] == self.tasks_each
        assert report["counts"]["tasks"] == len(self.records["tasks"])
        assert report["counts"]["unchanged"] == sum(self.unchanged.values())
        assert report["counts"]["rejected"] == report["counts"]["unmatched"] == report["conflicts"] == 0


@pytest.fixture(params=["generated", pytest.param("post-edits", marks=pytest.mark.long)])
def traffic(request):
    if request.param == "generated":
        return Traffic(generate(1000, {"de": 8, "fr": 2, "ja": 3}), 1000, {"de": 800, "fr": 200, "ja": 300}, "de")
    folder = request.getfixturevalue("data") / "post-edits"
    records = {
        kind: [json.loads(line) for line in (folder / f"{kind}.jsonl").read_bytes().splitlines()]
        for kind in ("tasks", "decisions", "outcomes")
    }
    return Traffic(records, 1000, {"de": 370, "et": 83, "ne": 7, "ro": 251, "ru": 539, "si": 32, "zh": 187}, "ru")


class Stream:
    """The traffic on its topics, with the outcomes shuffled and a fifth of them twice."""

    def __init__(self, kafka, folder, traffic):
        self.kafka, self.name = kafka, f"stream-{random.SystemRandom().getrandbits(32)}"
        self.topics = {kind: kafka.create_topic(kind, partitions=4) for kind in traffic.records}
        inputs = {kind: {"topic": topic} for kind, topic in self.topics.items()}
        self.contract = write_contract(folder, name=self.name, inputs=inputs)
        seeded, outcomes = random.Random(1), traffic.records["outcomes"]
        outcomes = outcomes + seeded.sample(outcomes, len(outcomes) // 5)
        seeded.shuffle(outcomes)
        self.records = traffic.records | {"outcomes": outcomes}

    def produce(self):
        for kind in ("outcomes", "tasks", "decisions"):
            self.kafka.produce(self.topics[kind], self.records[kind])

    def lag(self):
        return self.kafka.lag(f"greenroom.{self.name}", *self.topics.values())

    def drain(self):
        eventually(self.lag, lambda lag: lag == 0)


def on_drafts(report):
    return [each["language"] for each in report["segments"] if each["stage"] == "drafts"]


def stored(database):
    with database.read() as db:
        return sql_value(db, "SELECT coalesce(sum(stored), 0) FROM intake")


def test_two_replicas_count_a_shuffled_stream_as_a_replay_does(traffic, kafka, postgres_url, serve, tmp_path):
    stream = Stream(kafka, tmp_path, traffic)
    replicas = [serve(stream.contract, "--db", postgres_url, "--kafka", kafka.address) for _ in range(2)]
    for replica in replicas * 2:  # The second one's joining makes the first one join again.
        replica.ready()
    with kafka.admin() as admin:
        group = f"greenroom.{stream.name}"
        eventually(lambda: admin.describe_groups([group])[group]["members"], lambda members: len(members) == 2)
    stream.produce()
    replayed = strict_json(
        run("replay", stream.contract, *write_records(tmp_path, traffic.records), "--json", cwd=tmp_path).stdout
    )
    stream.drain()

    for replica in replicas:
        report = eventually(lambda replica=replica: replica.report(stream.name), on_drafts)
        traffic.assert_counted(report)
        assert on_drafts(report) == [traffic.climbs]
        assert (report["counts"], report["metrics"]) == (replayed["counts"], replayed["metrics"])
    assert [replica.stop() for replica in replicas] == [0, 0]
    assert not any("Traceback" in replica.log for replica in replicas)

    traffic.assert_counted(replayed)
    verdicts = {each["language"]: each["verdict"] for each in replayed["segments"]}
    assert verdicts == dict.fromkeys(traffic.unchanged, "fail") | {traffic.climbs: "pass"}
    assert on_drafts(replayed) == []


def test_kill_9_in_mid_stream_changes_no_count(traffic, kafka, postgres_url, serve, tmp_path):
    stream = Stream(kafka, tmp_path, traffic)
    stream.produce()
    everything = sum(map(len, traffic.records.values()))
    replica = serve(stream.contract, "--db", postgres_url, "--kafka", kafka.address).ready()

    with closing(Database(postgres_url)) as database:
        before = 0
        for _ in range(KILLS):
            eventually(lambda: stored(database), lambda now, before=before: now > before)
            replica.kill()
            assert stream.lag() > 0
            before = stored(database)
            assert before < everything, "the kill came after the end of the stream"
            replica.start()
        second = serve(stream.contract, "--db", postgres_url, "--kafka", kafka.address)
        stream.drain()
        assert stored(database) == everything

    report = eventually(lambda: second.ready().report(stream.name), on_drafts)
    traffic.assert_counted(report)
    assert on_drafts(report) == [traffic.climbs]
