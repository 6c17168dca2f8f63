import asyncio
import json

import pytest
from typer.testing import CliRunner

from rollout.cli import app
from shadow.errors import InputError
from tests.samples.judges import COST, judge_at, knows, says, write_labels
from tests.servers.scripted import scripted


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def calibrate(labels, *flags):
    return CliRunner().invoke(app, ["judge", "calibrate", "--labels", str(labels), *flags], catch_exceptions=False)


def given(tmp_path, pairs):
    rows = [{"id": n, "human": human, "judge": judge} for n, (human, judge) in enumerate(pairs)]
    (path := tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def asked(tmp_path, *steps, flags=()):
    async def run():
        async with scripted(*steps) as model:
            contract = {
                "name": "replies",
                "agent": {"kind": "recorded", "version": "v1"},
                "judges": [judge_at(model.url, concurrency=1)],
                "gates": [{"metric": "check:kind", "at_least": 0.8}],
                "stages": [{"name": "shadow", "mode": "shadow"}],
            }
            (tmp_path / "c.yaml").write_text(json.dumps(contract))
            words = "--contract", "c.yaml", "--name", "kind", "--json", *flags
            return json.loads((await asyncio.to_thread(calibrate, "labels.jsonl", *words)).stdout), len(model.bodies)

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("judge", "agreed", "kappa", "positive", "negative"),
    [
        ("gpt-4", 159, 0.5899, (81, 101, 0.7254), (78, 99, 0.7091)),
        ("chatgpt", 140, 0.3974, (92, 101, 0.8497), (48, 99, 0.3984)),
    ],
)
def test_neither_judge_of_llmbar_is_certified(data, judge, agreed, kappa, positive, negative):
    ran = calibrate(data / "judge-labels" / f"{judge}.jsonl", "--json")

    result = json.loads(ran.stdout)
    assert (ran.exit_code, result["certified"], result["unscored"]) == (0, False, 0)
    assert (result["agreement"], round(result["kappa"], 4)) == ({"count": agreed, "of": 200}, kappa)
    for name, (count, of, low) in (("true_positive_rate", positive), ("true_negative_rate", negative)):
        assert result[name] == {"count": count, "of": of, "low": pytest.approx(low, abs=5e-5)}


@pytest.mark.parametrize(
    ("pairs", "status"),
    [
        ([(True, True), (False, False)] * 14, 0),
        ([(True, True), (False, False)] * 13, 1),
        ([(True, True)] * 990 + [(False, True)] * 10, 1),
        ([(True, True)] * 100, 1),
    ],
)
def test_both_rates_must_be_proven(tmp_path, pairs, status):
    assert calibrate(given(tmp_path, pairs), "--check").exit_code == status


def test_an_unreadable_answer_is_wrong_in_every_figure(tmp_path):
    right = [(True, True), (False, False)] * 3
    unread, wrong = (
        json.loads(calibrate(given(tmp_path, right + more), "--json").stdout)
        for more in ([(True, None), (False, None)], [(True, False), (False, True)])
    )

    assert (unread["unscored"], unread["agreement"], unread["kappa"]) == (2, {"count": 6, "of": 8}, 0.5)
    assert all(unread[key] == wrong[key] for key in ("kappa", "true_positive_rate", "true_negative_rate"))


def test_a_spreadsheet_is_read_as_it_is_saved_and_its_disagreements_are_listed(tmp_path):
    rows = "ID;Human;Judge;Reason\r\n007;WAHR;ja;\r\n\r\n2;fail;Pass;Schön genug\r\n3;1;;\r\n"
    (tmp_path / "labels.csv").write_bytes(rows.encode("utf-8-sig"))

    shown = " ".join(calibrate("labels.csv").stdout.split())

    for words in ("Agreement 1 of 3", "2: people fail, judge pass: Schön genug", "Unscored 1", "needs 14 cases"):
        assert words in shown


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"id": 1, "human": true, "judge": true}', 'the id "1" is on line 1 too'),
        ('{"id": 2, "judge": true}', "human is missing"),
        ('{"id": 2, "human": "maybe", "judge": true}', 'human is "maybe"; write true or false'),
        ('{"id": 2, "human": true, "judge": 0.7}', "judge is 0.7"),
        ('{"id": 2, "human": true}', "judge is missing"),
        ('{"id": 2, "human"', "not JSON"),
    ],
)
def test_one_bad_row_refuses_the_file_and_is_named(tmp_path, second, cause):
    (tmp_path / "labels.jsonl").write_text(f'{{"id": 1, "human": true, "judge": true}}\n{second}\n')

    with pytest.raises(InputError, match=f"^labels.jsonl:2: {cause}"):
        calibrate("labels.jsonl")


def test_every_repeat_is_a_call_and_a_case_that_flips_counts_as_wrong(tmp_path):
    write_labels(tmp_path / "labels.jsonl", 14)

    steady, _ = asked(tmp_path, knows)
    flaky, calls = asked(tmp_path, says("yes"), says("no", "It is curt."), knows, flags=["--repeats", "3"])

    assert (steady["certified"], flaky["certified"], calls) == (True, False, 84)
    assert flaky["flips"] == [{"id": "friend-0", "human": True, "findings": ["pass", "fail", "pass"]}]
    assert [each["reason"] for each in flaky["disagreements"]] == ["It is curt."]
    assert (flaky["model"], flaky["cost"]) == ("large-2026", pytest.approx(84 * COST))


def test_a_calibration_is_of_one_model(tmp_path):
    write_labels(tmp_path / "labels.jsonl", 1)

    with pytest.raises(InputError, match="both large-2026 and small answered"):
        asked(tmp_path, says("yes", model="small"), knows)


def test_answers_from_a_file_earn_no_certificate(tmp_path):
    given(tmp_path, [(True, True), (False, False)] * 20)

    with pytest.raises(InputError, match="cannot be tied to a prompt"):
        asked(tmp_path, knows, flags=["--db", "g.db"])


def test_one_exchange_cannot_be_counted_twice_under_two_ids(tmp_path):
    rows = [{"id": n, "human": True, "request": "Hi", "reply": "Hello"} for n in range(2)]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))

    with pytest.raises(InputError, match="this request and reply are on line 1 too"):
        asked(tmp_path, knows)
