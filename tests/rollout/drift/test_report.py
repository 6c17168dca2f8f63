import pytest

from rollout.contract.sides import parse_side
from rollout.drift.formats import drift_html, drift_markdown
from rollout.drift.report import build_drift
from shadow.times import DAY
from tests.driver import DRAFT, LIVE, REWORDED, live_stages, refund

FIRST, SECOND = "2026-12-01..2026-12-01", "2026-12-02..2026-12-02"

#: For tests whose queries the others run on both databases.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def compare(desk, baseline=FIRST, candidate=SECOND):
    with desk.rollout.view() as view:
        return build_drift(view, parse_side(baseline), parse_side(candidate))


@on_sqlite
def test_a_shift_of_the_mix_explains_the_fall_and_the_agent_is_not_blamed(desk):
    for english, french in ((160, 40), (40, 160)):
        desk.traffic(english, 0.9, language="en")
        desk.traffic(french, 0.5, language="fr")
        desk.wait("1d")
    report = compare(desk)
    assert (report.finding, report.paired, report.mix.shifted) == ("no_change_shown", False, True)
    assert "would have shown a change of about" in report.summary[0]
    assert "The mix explains why unchanged went from 82% to 58%" in report.summary[2]


@on_sqlite
@pytest.mark.parametrize(("french", "finding"), [(10, "better"), (40, "too_little_data")])
def test_tasks_that_are_in_no_test_are_named_and_many_of_them_forbid_good_news(desk, french, finding):
    desk.traffic(60, 0.5, language="de")
    desk.wait("1d")
    desk.traffic(60, 1.0, language="de")
    desk.traffic(french, 0.1, language="fr")
    desk.wait("1d")
    report = compare(desk)
    assert report.finding == finding
    assert [(each.language, each.candidate.of, each.bad) for each in report.untested] == [("fr", french, french * 0.9)]
    assert f"{french} of {60 + french} tasks could not be compared" in " ".join(report.summary)
    assert all(f"unchanged is 10% of {french} in “French" in render(report) for render in (drift_html, drift_markdown))


@on_sqlite
def test_a_new_version_that_fails_in_shadow_is_not_passed_over_for_the_old_ones_drafts(desk):
    desk.revise(stages=[{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}])
    desk.traffic(30)
    desk.step()
    desk.wait("1d")
    desk.traffic(100, 0.9)
    desk.wait("1d")
    desk.traffic(100, 0.9)
    desk.revise(agent={"kind": "recorded", "version": "v2"})
    desk.traffic(100, 0.3)
    desk.wait("1d")
    report = compare(desk, SECOND, "2026-12-03..2026-12-03")
    assert (report.finding, report.changes[0].finding) == ("too_little_data", "no_change_shown")
    assert "unchanged is 30% of 100" in report.summary[0]
    assert report.behaviour.version == "v2"


@on_sqlite
def test_each_limit_of_a_gated_metric_is_tested(desk):
    desk.revise(gates=[{"metric": "faster_than", "value": limit, "at_least": 0.9} for limit in ("1s", "5s")])
    for latency in (500, 2000):
        records = desk.generate(30)
        desk.feed(**records | {"decisions": [each | {"latency_ms": latency} for each in records["decisions"]]})
        desk.wait("1d")
    found = {each.metric: each.finding for each in compare(desk).changes}
    assert found == {"faster_than:1000": "worse", "faster_than:5000": "no_change_shown"}


def test_models_prompts_and_periods_name_their_own_decisions(desk):
    for model, prompt, quality in (("m1", "short", 0.9), ("m2", "long", 0.5)):
        records = desk.generate(60, quality)
        decisions = [each | {"model": model, "prompt": prompt} for each in records["decisions"]]
        desk.feed(**records | {"decisions": decisions})
        desk.wait("1d")
    for sides in (("model:m1", "model:m2"), ("prompt:short", "prompt:long"), (FIRST, SECOND)):
        change = compare(desk, *sides).changes[-1]
        assert (change.baseline.count, change.candidate.count, change.finding) == (54, 30, "worse"), sides
    assert "model m9 has 0 tasks" in compare(desk, "model:m1", "model:m9").summary[0]


@on_sqlite
def test_a_decision_is_never_compared_with_itself(desk):
    for quality in (0.9, 0.5):
        desk.traffic(60, quality)
        desk.wait("1d")
    report = compare(desk, "v1", SECOND)
    assert (report.paired, report.baseline.tasks, report.finding) == (False, 60, "worse")


@on_sqlite
def test_tasks_wait_for_their_window_and_a_handful_is_too_little(desk, clock):
    desk.traffic(100, 0.9)
    clock.advance(DAY)
    desk.traffic(10, 0.9)
    desk.wait("2h")
    desk.traffic(100, 0.2)
    assert compare(desk).finding == "too_little_data"
    desk.wait("1h")
    assert compare(desk).finding == "worse"


@on_sqlite
def test_a_paired_report_says_whose_draft_people_saw(desk):
    desk.revise(stages=[{"name": "drafts", "mode": "draft"}], candidates=[{"kind": "recorded", "version": "v2"}])
    records = desk.generate(40)
    rivals = [each | {"version": "v2", "text": REWORDED} for each in records["decisions"]]
    desk.feed(**records | {"decisions": records["decisions"] + rivals})
    report = compare(desk, "v1", "v2")
    assert (report.paired, report.finding) == (True, "worse")
    assert "On 40 of the tasks people could see only the draft of v1." in report.summary[1]


@on_sqlite
def test_a_rarely_called_tool_keeps_its_count_among_many(desk):
    for extra in (["rare"], ["rare", "new"]):
        records, tools = desk.generate(1), [*(f"tool{n}" for n in range(25)), *extra]
        records["decisions"][0]["actions"] = [{"tool": tool} for tool in tools]
        desk.feed(**records)
        desk.wait("1d")
    report = compare(desk)
    assert (report.telling_tools[0], report.baseline.tools["rare"]) == ("new", 1)


def test_edits_are_grouped_whatever_their_figures_and_the_commonest_comes_first(desk):
    sent = [f"{DRAFT} Ticket {n}." for n in range(5)] + [REWORDED] * 3 + [f"Hello! {DRAFT}"]
    ids = desk.traffic(len(sent), None)
    desk.feed(outcomes=[{"task_id": id, "text": text} for id, text in zip(ids, sent, strict=True)])
    desk.wait("2h")
    report = compare(desk, SECOND, FIRST)
    assert [(each.description, each.tasks) for each in report.edits] == [
        ("added “ticket #.”", 5),
        ("“warehouse” became “depot”", 3),
    ]
    assert ("removed", "warehouse") in [(kind, text.strip()) for kind, text in report.edits[1].examples[0].spans]


@pytest.fixture
def live(driver):
    driver.serve(LIVE, stages=live_stages(budget={"actions": 2, "per": "7d"}))
    return driver


def test_a_budget_shows_what_it_turned_away_even_when_it_granted_nothing(live, clock):
    for tasks in (3, 2):
        for _ in range(tasks):
            live.admit(actions=[refund(2.5)])
        live.admit(actions=[refund(201)])
        clock.advance(DAY)
    spent = [each for sides in ((SECOND, FIRST), (FIRST, SECOND)) for each in compare(live, *sides).spending]
    assert [(each.grants, each.amount, each.turned_away) for each in spent] == [(2, "5", 1), (0, "0", 2)]


def test_an_action_without_authority_counts_once_even_on_a_task_already_vetoed(live):
    vetoed, other = live.traffic(2)
    live.feed(reviews=[{"task_id": id, "veto": "unauthorised_commitment"} for id in (vetoed, other)])
    assert compare(live, SECOND, FIRST).unauthorised_actions == 0
    for _ in range(2):
        live.receipt(vetoed)
    report = compare(live, SECOND, FIRST)
    assert report.summary[0] == "Actions that went out without authority: 1."
    assert (report.vetoes, len(report.incidents)) == ({"unauthorised_commitment": 2}, 1)
