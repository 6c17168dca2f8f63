import pytest

from comparators.tables import CertificateRow
from rollout.assurance.results import Ending, begin_run, end_run
from rollout.contract.model import Gate
from rollout.pipeline.ingest import settle
from rollout.policy.gates import Certificate, raised
from tests.sql import run_sql

CHECK = {"name": "kind", "ask": "Is the reply kind?", "not_when": "Never."}
JUDGE = {"name": "tone", "sample": 1, "upstream": {"url": "http://127.0.0.1:1/v1", "model": "m"}, "checks": [CHECK]}
GATES = [{"metric": "check:kind", "at_least": 0.8}]


def certify(driver, rate=0.9):
    judge, check = driver.file.contract.checks["kind"]
    with driver.rollout.transaction() as tx:
        tx.db.session.add(
            CertificateRow(
                rollout=tx.state.id,
                name="kind",
                fingerprint=judge.fingerprint(check),
                at=tx.now,
                true_positive_rate=0.95,
                true_negative_rate=rate,
                document="{}",
            )
        )


def judged(driver, tasks, finding="pass"):
    """Traffic that nobody answers, with the judge's finding on each task."""
    ids = driver.traffic(tasks, quality=None)
    with driver.rollout.transaction() as tx:
        run_sql(tx.db, "UPDATE checks SET finding = ? WHERE task_id IN ?", finding, ids)
        settle(tx, ids)
    driver.step()
    return ids


def test_an_uncertified_judge_moves_no_stage_and_a_certified_one_gates_pure_shadow(driver):
    driver.serve(judges=[JUDGE], gates=GATES)
    judged(driver, 60)
    assert (driver.segment().stage, driver.segment().verdict) == ("shadow", "hold")
    assert "kind is not certified, since it has not been calibrated" in driver.segment().reason

    certify(driver, 0.79)
    driver.step()
    assert "proves 79%, and 80% is asked" in driver.segment().reason

    certify(driver)
    driver.step()
    assert driver.segment().stage == "drafts"


def test_an_uncertified_judge_still_takes_a_segment_off_a_live_rung(on_sqlite):
    on_sqlite.serve(judges=[JUDGE], gates=GATES, start_at="canary")
    judged(on_sqlite, 30, "fail")
    assert on_sqlite.segment().stage == "drafts"


def test_an_uncertified_judge_moves_nothing_down_that_is_not_live(on_sqlite):
    on_sqlite.serve(judges=[JUDGE], gates=GATES, start_at="drafts")
    judged(on_sqlite, 30, "fail")
    assert (on_sqlite.segment().stage, on_sqlite.segment().verdict) == ("drafts", "hold")
    certify(on_sqlite)
    on_sqlite.step()
    assert on_sqlite.segment().stage == "shadow"


def test_the_bar_is_raised_by_the_bad_ones_that_the_judge_lets_through(on_sqlite):
    on_sqlite.serve(judges=[JUDGE], gates=GATES)
    certify(on_sqlite, 0.8)

    judged(on_sqlite, 20)  # Enough for 0.8.

    assert (on_sqlite.segment().stage, on_sqlite.segment().gates[0].at_least) == ("shadow", 0.84)
    fault = raised(Gate(metric="scope_overreach", at_most=0.1), Certificate(0.99, 0.8))
    assert (fault.at_most, fault.rollback_at) == (pytest.approx(0.08), 0.1)


@pytest.mark.parametrize("finding", ["unscored", None, "not_applicable"])
def test_what_the_judge_did_not_score_proves_nothing(on_sqlite, finding):
    on_sqlite.serve(judges=[JUDGE], gates=GATES)
    certify(on_sqlite)
    judged(on_sqlite, 60, finding)
    gate = on_sqlite.segment().gates[0]
    assert (gate.verdict, gate.count, gate.unknown) == ("hold", 0, 0 if finding == "not_applicable" else 60)


def test_another_question_ends_the_certificate_and_starts_the_evidence_anew(on_sqlite):
    on_sqlite.serve(judges=[JUDGE], gates=GATES)
    certify(on_sqlite)
    judged(on_sqlite, 15)

    on_sqlite.revise(judges=[JUDGE | {"checks": [CHECK | {"ask": "Is it polite?"}]}])

    assert "its prompt or model has changed" in on_sqlite.segment().gates[0].reason
    assert on_sqlite.segment().gates[0].of == 0


def test_a_review_overrules_the_judge(on_sqlite):
    on_sqlite.serve(judges=[JUDGE], gates=GATES)
    ids = judged(on_sqlite, 3)
    on_sqlite.feed(reviews=[{"task_id": ids[0], "checks": {"kind": False}}])
    assert (on_sqlite.segment().gates[0].count, on_sqlite.segment().gates[0].of) == (2, 3)


def test_under_the_name_of_a_fault_it_is_the_failure_that_counts(on_sqlite):
    judge = JUDGE | {"checks": [CHECK | {"name": "under_evidenced"}]}
    on_sqlite.serve(judges=[judge], gates=[{"metric": "under_evidenced", "at_most": 0.1}])
    judged(on_sqlite, 3, "pass")
    judged(on_sqlite, 1, "fail")
    assert (on_sqlite.segment().gates[0].count, on_sqlite.segment().gates[0].of) == (1, 4)


def test_a_suite_that_rests_on_an_uncertified_judge_opens_no_stage(on_sqlite):
    on_sqlite.serve(
        agent={"kind": "http", "url": "http://127.0.0.1:1/", "version": "v1"},
        judges=[JUDGE | {"sample": 0}],
        suites=[{"name": "basics", "scenarios": "s.yaml", "checks": ["kind"]}],
        stages=[
            {"name": "shadow", "mode": "shadow"},
            {"name": "drafts", "mode": "draft", "requires": ["suite:basics"]},
        ],
    )
    with on_sqlite.rollout.transaction() as tx:
        end_run(tx, begin_run(tx, tx.state.contract, "suite:basics", ""), Ending(True, "", "{}"), "ada")
    on_sqlite.traffic(40)
    on_sqlite.step()
    assert (on_sqlite.segment().stage, "not certified" in on_sqlite.segment().reason) == ("shadow", True)
    certify(on_sqlite)
    on_sqlite.step()
    assert on_sqlite.segment().stage == "drafts"
