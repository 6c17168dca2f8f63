"""What a changed contract does to versions, places and evidence."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from rollout.ladder.controller import take_step
from shadow.errors import InputError
from tests.driver import LIVE, SIMPLE, Driver, live_stages, refund
from tests.sql import run_sql

SHADOW, DRAFTS = {"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}
CANARY = {"name": "canary", "mode": "live", "budget": "unlimited", "min_live": 0}
V1, V2 = ({"kind": "recorded", "version": label} for label in ["v1", "v2"])


def roles(driver):
    return {each.version: each.role for each in driver.report().versions}


def test_only_a_change_of_meaning_is_a_new_revision(driver):
    driver.serve(SIMPLE)
    driver.revise(outcome_window="72h")
    assert driver.report().revision == 1
    driver.revise(owner="support@example.com")
    assert driver.report().revision == 2
    assert [event["revision"] for event in driver.events("revised")] == [1, 2]


def test_evidence_starts_anew_when_it_is_read_differently_or_held_to_less(driver):
    changes = [
        ({"owner": "support@example.com"}, None),
        ({"inputs": {"tasks": {"topic": "tickets"}}}, None),
        ({"tools": {"refund": {"effect": "write"}}}, None),
        ({"gates": [{"metric": "unchanged", "at_least": 0.9}, {"metric": "coverage", "at_least": 0.5}]}, None),
        ({"gates": [{"metric": "unchanged", "at_least": 0.9}]}, "a gate is looser."),
        ({"gates": [{"metric": "unchanged", "at_least": 0.8}]}, "a gate is looser."),
        ({"gates": [{"metric": "unchanged", "at_least": 0.8, "rollback_at": 0.7}]}, "a gate is looser."),
        ({"confidence": 0.9}, "a gate is looser."),
        ({"compare": {"discard_below": 0.1}}, "records are compared differently."),
        ({"tools": {"refund": {"effect": "write", "ignore": ["amount"]}}}, "records are compared differently."),
        ({"inputs": {"tasks": {"where": "id"}}}, "records are mapped differently."),
    ]
    driver.serve(SIMPLE)
    for change, why in changes:
        driver.traffic(5)
        driver.revise(**change)
        assert driver.events()[-1].get("reason") == why, change
        assert (driver.segment().gates[0].of == 0) == bool(why), change


def test_a_segment_that_is_no_longer_listed_moves_down_at_once(driver):
    driver.serve(SIMPLE, start_at="canary")
    for language in ["de", "en", "fr"]:
        driver.traffic(1, language=language)
    driver.revise(stages=[SHADOW, DRAFTS | {"languages": ["de", "en"]}, CANARY | {"languages": ["de"]}])
    assert driver.places() == {"de/default": "canary", "en/default": "drafts", "fr/default": "shadow"}


@pytest.mark.parametrize(
    ("stages", "place"),
    [
        ([SHADOW, DRAFTS | {"mode": "live", "budget": "unlimited"}], "shadow"),
        ([SHADOW, DRAFTS | {"name": "trial"}, DRAFTS], "shadow"),
        ([SHADOW, CANARY], "shadow"),
        ([SHADOW | {"name": "dark"}, DRAFTS], "drafts"),
    ],
)
def test_a_place_is_kept_only_as_far_as_its_rungs_were_climbed(driver, stages, place):
    driver.serve(SIMPLE)
    driver.traffic(20)
    driver.step()
    driver.revise(stages=stages)
    driver.step()
    assert driver.segment().stage == place


def test_start_at_is_for_the_first_version_only(driver):
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(1)
    driver.revise(agent=V2)
    driver.traffic(1)
    assert (driver.segment(version="v1").stage, driver.segment(version="v2").stage) == ("canary", "shadow")


def test_start_at_that_is_added_later_moves_nothing(driver):
    driver.serve(SIMPLE)
    driver.traffic(1)
    driver.revise(start_at="canary")
    assert (driver.segment().stage, driver.open_stages()) == ("shadow", ["shadow"])


def test_a_restart_does_not_undo_a_rollback(driver):
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(11, 0)
    driver.step()
    driver.serve(SIMPLE, start_at="canary")
    assert driver.segment().stage == "drafts"


def test_the_old_version_serves_each_segment_until_the_new_one_stands_as_high(driver):
    driver.serve(SIMPLE)
    driver.traffic(20, language="de")
    driver.traffic(20, language="fr")
    driver.step()
    driver.revise(agent=V2)
    assert driver.counts() == {}

    driver.traffic(20, language="de")
    driver.step()
    assert roles(driver) == {"v1": "former", "v2": "agent"}
    assert [each.language for each in driver.report("v1").segments if each.attempt] == ["fr"]
    driver.traffic(20, language="fr")
    driver.step()
    assert roles(driver) == {"v1": "idle", "v2": "agent"}


def test_a_retired_version_that_comes_back_starts_at_the_first_rung(driver):
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(1)
    driver.revise(agent=V2, candidates=[V1])
    driver.revise(agent=V1, candidates=[])
    driver.traffic(1)
    assert (driver.segment().stage, driver.open_stages()) == ("shadow", ["shadow"])


def test_new_code_under_the_same_call_does_not_run_on_the_old_versions_rungs(driver):
    python = {"kind": "python", "call": "my_agent:reply"}
    driver.serve(SIMPLE, agent=V1 | python, start_at="canary")
    driver.traffic(1)
    driver.revise(agent=V2 | python)
    assert roles(driver) == {"v1": "idle", "v2": "agent"}


@pytest.mark.parametrize(("url", "role"), [("https://v1.example.com", "idle"), ("https://v2.example.com", "former")])
def test_a_former_service_is_called_on_only_at_an_address_of_its_own(driver, url, role):
    driver.serve(SIMPLE, agent=V1 | {"kind": "http", "url": "https://v1.example.com"}, start_at="canary")
    driver.traffic(1)
    driver.revise(agent=V2 | {"kind": "http", "url": url})
    assert roles(driver) == {"v1": role, "v2": "agent"}


def test_a_replica_follows_a_revision_that_another_made(driver, database_url, clock):
    driver.serve(SIMPLE)
    driver.traffic(1)
    with Driver(database_url, clock) as other:
        other.serve(SIMPLE, agent=V2)
    driver.traffic(2)
    assert driver.counts("v2") == {"tasks": 2, "unchanged": 2}


def live_share(driver):
    """The share of some new tasks that is granted."""
    return sum(answer.mode == "live" for answer in driver.admit_all([({}, {})] * 200)) / 200


def canary(**limits):
    return {"stages": [SHADOW, DRAFTS, CANARY | limits]}


def test_a_narrower_stage_applies_at_once_and_keeps_its_evidence(on_sqlite):
    driver = on_sqlite
    driver.serve(SIMPLE, start_at="canary", **canary(percent=80))
    assert live_share(driver) > 0.6
    evidence = driver.segment().gates[0].of
    driver.revise(**canary(percent=10))
    assert (driver.segment().gates[0].of, driver.carry_out()) == (evidence, [])
    assert 0 < live_share(driver) < 0.2


@pytest.mark.parametrize("how", ["earned", "approved"])
def test_a_wider_stage_applies_only_once_it_is_earned_again_or_approved(driver, how):
    driver.serve(SIMPLE, start_at="canary", notify=[{"topic": "notices"}])
    driver.traffic(100)
    driver.revise(**canary(percent=50))
    driver.revise(**canary(percent=80))
    driver.step()
    assert not driver.events("widened")
    if how == "earned":
        driver.traffic(40)
    assert live_share(driver) < 0.2
    driver.step() if how == "earned" else driver.command("approve", by="lead")
    assert live_share(driver) > 0.6
    assert [each["actor"] for each in driver.events("widened")] == ["greenroom" if how == "earned" else "lead"]
    assert len(driver.messages("approval_wanted")) == 2


BOUND = {
    "percent": 10,
    "languages": ["de"],
    "cohorts": ["free/*"],
    "audit_percent": 5,
    "tools": {"pay": {"max_amount": 25}},
}
BUDGET = {"actions": 50, "per": "1d"}


@pytest.mark.parametrize(
    ("change", "is_wider"),
    [
        ({"languages": ["de", "en"]}, True),
        ({"languages": ["de-AT"]}, False),
        ({"cohorts": ["*"]}, True),
        ({"cohorts": ["free/refund"]}, False),
        ({"review_percent": 5}, True),
        ({"audit_percent": 0}, True),
        ({"pick_by": "task"}, True),
        ({"budget": "unlimited"}, True),
        ({"budget": BUDGET | {"actions": 51}}, True),
        ({"budget": BUDGET | {"per": "12h"}}, True),
        ({"budget": BUDGET | {"per": "2d", "amount": 100}}, False),
        ({"tools": {}}, True),
        ({"tools": {"pay": {"max_amount": 20, "approval": "always"}}}, False),
    ],
)
def test_whatever_allows_more_counts_as_wider(on_sqlite, change, is_wider):
    tools, limits = {"pay": {"effect": "write", "amount": "amount", "max_amount": 99}}, BOUND | {"budget": BUDGET}
    on_sqlite.serve(SIMPLE, start_at="canary", tools=tools, **canary(**limits))
    on_sqlite.revise(**canary(**limits | change))
    assert bool(on_sqlite.events("approval_wanted")) == is_wider


PAYS = {"effect": "write", "amount": "amount"}
OWN_ACCOUNT = {"argument": "customer", "task": "input.account"}
PROMISES = {"kind": "unauthorised_commitment", "when": "contains(decision.text, 'parcel')"}


def refunding(**guards):
    return {"tools": {"refund": PAYS | guards}}


@pytest.mark.parametrize(
    ("was", "now", "reason"),
    [
        (refunding(never_above=50), refunding(), "above its limit of 50"),
        (refunding(never_above=50), refunding(never_above=500), "above its limit of 50"),
        (refunding(target=OWN_ACCOUNT), refunding(), "is not the task's input.account"),
        (refunding(consent="input.agrees"), refunding(), "needs input.agrees"),
        (refunding(max_amount=50), {"tools": {"refund": {"effect": "read"}}}, "above 50"),
        ({"vetoes": [PROMISES]}, {"vetoes": []}, "matched"),
        ({"sources": ["faq"]}, {"sources": []}, "neither listed nor read"),
    ],
)
def test_what_was_forbidden_goes_live_only_once_the_revision_is_approved(on_sqlite, was, now, reason):
    def ask():
        return driver.admit({"input": {"account": "c1"}}, actions=[refund(100, customer="c2")], sources=["rumour"])

    driver = on_sqlite
    driver.serve(LIVE, **was)
    driver.propose(**now)
    answer = ask()
    assert (answer.mode, reason in answer.reason, driver.report().halted) == ("draft", True, False)
    driver.command("approve", by="lead")
    assert ask().mode == "live"


def test_a_dropped_once_per_goes_on_remembering_while_it_binds(on_sqlite):
    on_sqlite.serve(LIVE, **refunding(once_per={"argument": "order", "per": "30d"}))
    on_sqlite.revise(**refunding())
    assert [on_sqlite.admit(actions=[refund(order=7)]).mode for _ in range(2)] == ["live", "draft"]


def test_a_stricter_veto_is_no_widening(on_sqlite):
    on_sqlite.serve(LIVE, sources=["faq"], **refunding(never_above=50))
    stricter = refunding(never_above=40, target=OWN_ACCOUNT, consent="input.agrees")
    on_sqlite.revise(vetoes=[PROMISES], sources=["faq", "terms"], **stricter)
    assert not on_sqlite.events("approval_wanted")


def test_while_a_widening_waits_a_new_read_may_be_called_and_a_new_write_may_not(on_sqlite):
    driver = on_sqlite
    driver.serve(LIVE)
    driver.revise(tools={"search": {"effect": "read"}, "lookup": {"effect": "write"}, "mail": {"effect": "write"}})
    modes = [driver.admit(actions=[{"tool": tool}]).mode for tool in ["search", "lookup", "mail"]]
    assert modes == ["live", "draft", "draft"]


def under(top, own="unlimited"):
    return {"stages": [*live_stages(budget=own), {"name": "everyone", "mode": "live", "budget": top}]}


def test_a_later_stages_budget_that_was_the_ceiling_is_raised_only_with_approval(driver):
    driver.serve(LIVE, **under({"amount": 8, "per": "1d"}, own=BUDGET))
    driver.revise(**under({"amount": 800, "per": "1d"}, own=BUDGET))
    assert [driver.admit(actions=[refund(5)]).mode for _ in range(2)] == ["live", "draft"]
    driver.command("approve", by="lead")
    assert driver.admit(actions=[refund(5)]).mode == "live"


@pytest.mark.parametrize(("weekly", "is_wider"), [(350, False), (349, True)])
def test_a_later_stages_budget_may_go_if_the_stages_own_is_as_tight(on_sqlite, weekly, is_wider):
    on_sqlite.serve(LIVE, **under({"actions": weekly, "per": "7d"}, own=BUDGET))
    on_sqlite.revise(**under("unlimited", own=BUDGET))
    assert bool(on_sqlite.events("approval_wanted")) == is_wider


def test_an_old_contract_that_comes_back_is_named_as_such_and_widens_nothing_by_itself(on_sqlite):
    driver = on_sqlite
    driver.serve(LIVE)
    driver.revise(vetoes=[PROMISES])
    driver.serve(LIVE)
    assert [each.get("restores") for each in driver.events("revised")] == [None, None, 1]
    assert driver.admit().mode == "draft"


def test_a_stage_that_is_not_in_use_is_widened_at_once(on_sqlite):
    driver = on_sqlite
    driver.serve(SIMPLE)
    driver.revise(**canary(percent=80))
    for _ in range(2):
        driver.traffic(20)
        driver.step()
    assert live_share(driver) > 0.6


def test_a_revision_does_not_wipe_an_alarm_that_the_controller_has_not_seen_yet(on_sqlite):
    driver = on_sqlite
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(30, 0)
    driver.revise(compare={"discard_below": 0.2})
    assert driver.segment().stage == "drafts"


def test_evidence_starts_anew_when_signals_are_mapped_differently(on_sqlite):
    driver = on_sqlite
    driver.serve(SIMPLE, start_at="canary")
    driver.traffic(5)
    driver.revise(inputs={"signals": {"where": "name != 'reopened'"}})
    assert driver.events()[-1]["reason"] == "records are mapped differently."


@pytest.mark.parametrize("name", ["Billing-EU", "billing_eu", "billing.eu", "billingeu", "biIling-eu", "bi11ing-eu-"])
def test_a_new_name_that_resembles_a_rollout_is_refused(on_sqlite, name):
    on_sqlite.serve(LIVE, name="billing-eu")
    on_sqlite.command("halt")
    for begin in (on_sqlite.serve, on_sqlite.replay):
        with pytest.raises(InputError, match='resembles the rollout "billing-eu"'):
            begin(LIVE.replace("name: refunds", f"name: {name}"))


def test_names_that_are_their_own_stand_side_by_side_and_so_do_twins_that_are_stored_already(on_sqlite):
    for name in ("desk-eu", "desk-us", "desk-it", "desk-lt", "desk-it-2", "twin"):
        on_sqlite.serve(LIVE, name=name)
    with on_sqlite.database.write() as db:
        run_sql(db, "UPDATE rollouts SET name = 'DESK-EU' WHERE name = 'twin'")
    for name in ("desk-eu", "DESK-EU"):
        on_sqlite.serve(LIVE, name=name)
        assert on_sqlite.admit().mode == "live"


def test_a_revision_waits_for_the_step_that_is_under_way(driver, database_url, clock):
    driver.serve(SIMPLE)
    driver.traffic(20)
    with Driver(database_url, clock) as other, ThreadPoolExecutor() as pool:
        with driver.rollout.transaction() as tx:
            revising = pool.submit(other.serve, SIMPLE, gates=[{"metric": "unchanged", "at_least": 0.99}])
            wait([revising], timeout=0.5)
            take_step(tx)
        revising.result()
    [step] = driver.events("promoted")
    assert (step["revision"], driver.rollout.in_force()[0]) == (1, 2)
