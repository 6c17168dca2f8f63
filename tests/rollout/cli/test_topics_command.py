import json
from importlib.util import find_spec

import pytest

from tests.driver import SIMPLE
from tests.servers.greenroom import run

ROWS = [
    *((f"p{n}", f"Where is my parcel? I am anna{n}@example.com", "") for n in range(8)),
    *((f"v{n}", f"The voucher V{n} has expired.", "promotions") for n in range(6)),
    ("odd", "Do you sponsor marathons?", ""),
]


@pytest.fixture
def topics(tmp_path):
    (tmp_path / "tasks.csv").write_text("\n".join(map(",".join, [("id", "input", "topic"), *ROWS])))
    return lambda *words, **options: run("topics", *words, cwd=tmp_path, **options)


def sizes(done):
    return {each["name"]: len(each["task_ids"]) for each in json.loads(done.stdout)["topics"]}


def test_topics_are_listed_with_their_sizes_and_redacted_examples(topics):
    assert topics("tasks.csv", fresh=True).stdout.splitlines() == [
        "parcel: 8 tasks, 53.3%",
        "    Where is my parcel? I am [mail1]",
        "",
        "promotions: 6 tasks, 40.0%, given",
        "    The voucher V0 has expired.",
        "",
        "2 topics in 15 tasks; 1 without a topic.",
    ]


def test_given_topics_can_be_ignored(topics):
    assert sizes(topics("tasks.csv", "--json")) == {"parcel": 8, "promotions": 6}
    assert sizes(topics("tasks.csv", "--json", "--ignore-given")) == {"parcel": 8, "voucher, expired": 6}


def test_a_contract_maps_the_fields(topics, tmp_path):
    (tmp_path / "tickets.jsonl").write_text("\n".join(json.dumps({"id": id, "body": text}) for id, text, _ in ROWS))
    (tmp_path / "contract.yaml").write_text(SIMPLE + "inputs: {tasks: {fields: {id: id, input: body}}}")

    assert "map it and give --contract" in topics("tickets.jsonl").stdout
    assert len(sizes(topics("tickets.jsonl", "--contract=contract.yaml", "--json"))) == 2


@pytest.mark.parametrize(("name", "cause"), [("missing.csv", "no such file"), ("empty.csv", "it is empty")])
def test_a_file_that_cannot_be_used_is_named(topics, tmp_path, name, cause):
    (tmp_path / "empty.csv").touch()
    done = topics(name)

    assert (done.returncode, done.stdout) == (2, "")
    assert name in done.stderr
    assert cause in done.stderr


@pytest.mark.skipif(find_spec("sentence_transformers") is not None, reason="the extra is installed")
def test_a_model_needs_the_extra(topics):
    done = topics("tasks.csv", "--model=small")

    assert done.returncode == 2
    assert "needs the extra [topics]" in done.stderr
