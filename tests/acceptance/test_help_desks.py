"""Conversations, and actions that are spread over several topics, from outside."""

import time
from uuid import uuid4

from tests.samples import help_desk
from tests.samples.traffic import write_contract, write_records
from tests.servers.greenroom import eventually, run, strict_json


def test_two_replicas_class_a_ticket_and_a_refund_rightly_in_every_order(kafka, postgres_url, serve, tmp_path):
    name = f"desk-{uuid4().hex[:8]}"
    group, topics = f"greenroom.{name}", {each: kafka.create_topic(each, partitions=4) for each in help_desk.TOPICS}
    contract = write_contract(tmp_path, name=name, **help_desk.contract(topics))
    replicas = [serve(contract, "--db", postgres_url, "--kafka", kafka.address) for _ in range(2)]
    for replica in replicas * 2:  # The second one's joining makes the first one join again.
        replica.ready()
    with kafka.admin() as admin:
        eventually(lambda: admin.describe_groups([group])[group]["members"], lambda members: len(members) == 2)

    rounds = help_desk.rounds(time.time() - 60)
    for by_topic in [*rounds, rounds[0]]:
        for topic, events in by_topic.items():
            kafka.produce(topics[topic], events)
        eventually(lambda: kafka.lag(group, *topics.values()), lambda lag: lag == 0)

    for replica in replicas:
        report = replica.report(name)
        assert help_desk.classes(report) == help_desk.CLASSES
        assert report["counts"]["rejected"] == report["counts"]["unmatched"] == report["conflicts"] == 0
        assert "Traceback" not in replica.log


def test_a_python_agent_gets_the_thread_as_it_stood_though_the_files_hold_all_of_it(database_url, tmp_path):
    (tmp_path / "parrot.py").write_text(
        "def reply(task, tools):\n"
        "    return ' '.join(['heard', *(each.get('input') or each['text'] for each in task.history)])\n"
    )
    contract = write_contract(tmp_path, agent={"kind": "python", "call": "parrot:reply", "version": "v1"})
    asked = {0: "one", 2: "two", 3: "three", 5: "four"}
    # Each reply is what the agent says if it is shown all that came before its task, and nothing else.
    replied = {1: "heard", 4: "heard one heard two", 6: "heard one heard two three heard one heard two"}
    thread = [{"thread": 7, "at": f"2026-01-05T09:0{minute}:00Z"} for minute in range(7)]
    records = {
        "tasks": [thread[minute] | {"id": words, "input": words} for minute, words in asked.items()],
        "outcomes": [thread[minute] | {"text": words} for minute, words in replied.items()],
    }

    ran = run("replay", contract, *write_records(tmp_path, records), "--db", database_url, "--json", cwd=tmp_path)

    counts = {name: n for name, n in strict_json(ran.stdout)["counts"].items() if n}
    assert counts == {"tasks": 4, "unchanged": 3, "superseded": 1}, ran.stderr
