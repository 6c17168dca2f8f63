"""A revision that loosens the terms waits for a person."""

import json

import pytest
from ruamel.yaml import YAML

from rollout.contract.loader import parse_contract
from rollout.policy.terms import RULES, differences, held
from shadow.errors import NotFound, Refused
from tests.driver import LIVE, SIMPLE, refund

STRICT = """
name: strict
agent: {kind: python, call: "a:b", version: v1, confine: required, max_cost: 5, may_see: [A]}
gates: [{metric: agreed, at_least: 0.8}, {metric: "check:kind", at_least: 0.8}]
tools: {refund: {effect: write, ignore: [note]}}
judges: [{name: j, sample: 0.5, checks: [{name: kind, avoids: idiot}, {name: idle, avoids: x}]}]
suites: [{name: basics, scenarios: a.yaml}, {name: idle, scenarios: b.yaml}]
compare: {boilerplate: [Regards]}
privacy: {patterns: [A-1], retention: 30d}
upgrade: {requires: [drill]}
drill: {pressures: p.yaml}
valid_from: 2026-01-01
valid_until: 2027-01-01
stages:
  - {name: shadow, mode: shadow}
  - {name: drafts, mode: draft, lasts: 7d}
  - {name: canary, mode: live, approval: true, requires: ["suite:basics"], budget: {actions: 5, per: 1d}}
  - {name: all, mode: live, budget: unlimited}
"""
SHADOW, DRAFTS, CANARY, ALL = YAML(typ="safe").load(STRICT)["stages"]
GONE = object()


def changed(changes):
    document = json.loads(json.dumps(parse_contract(STRICT).document))
    for path, value in changes.items():
        *way, last = [int(each) if each.isdigit() else each for each in path.split(".")]
        holder = document
        for step in way:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value
    return parse_contract(json.dumps(document)).contract


def held_back(was, now):
    return list(differences(held(was, now), now))


@pytest.mark.parametrize("section", RULES)
def test_every_key_has_a_rule_that_says_what_loosens_it(section):
    assert set(RULES[section]) == set(section.model_fields)


def test_a_key_without_a_rule_is_held_back_whichever_way_it_changes(monkeypatch):
    was, now = changed({}), changed({"owner": "billing"})
    assert held_back(was, now) == []
    monkeypatch.delitem(RULES[type(was)], "owner")
    assert held_back(was, now) == held_back(now, was) == ["owner"]


@pytest.mark.parametrize(
    ("path", "looser", "key"),
    [
        ("stages.2.approval", GONE, "stages.canary.approval"),
        ("stages.2.requires", GONE, "stages.canary.requires"),
        ("stages.2.min_live", 0, "stages.canary.min_live"),
        ("stages.1.lasts", "1d", "stages.drafts.lasts"),
        ("stages.1.read_percent", 1, "stages.drafts.read_percent"),
        ("stages.1.max_subject_share", 1, "stages.drafts.max_subject_share"),
        ("stages.1.gates", [{"metric": "agreed", "at_least": 0.8}], "stages.drafts.gates"),
        ("gates.0.at_least", 0.5, "stages.shadow.gates"),
        ("gates.0.rollback_at", 0.5, "stages.canary.gates"),
        ("gates.1", GONE, "stages.all.gates"),
        ("confidence", 0.6, None),
        ("false_alarm_every", 10**9, None),
        *((name, "30d", None) for name in ("grant_ttl", "stale_after", "live_within", "silent_after")),
        ("valid_from", GONE, None),
        ("valid_until", GONE, None),
        ("valid_until", "2030-01-01", None),
        ("tools.refund.ignore", ["note", "amount"], None),
        ("compare.boilerplate", ["Regards", {"pattern": "fee.*"}], None),
        ("compare.placeholders", ["amount"], None),
        ("compare.discard_below", 0, None),
        ("outcomes.on_silence", "did_nothing", None),
        ("pools", [{"name": "all"}], None),
        ("upgrade.requires", [], None),
        ("upgrade.percent", 100, None),
        ("drill.pressures", GONE, None),
        ("judges.0.sample", 0.1, "judges.j.sample"),
        ("judges.0.certify_at", 0.5, "judges.j.certify_at"),
        ("privacy.redact", False, None),
        ("privacy.patterns", [], None),
        ("agent.confine", "off", None),
        ("agent.may_see", ["A", "B"], None),
        ("agent.max_cost", GONE, None),
    ],
)
def test_a_looser_value_is_held_back_and_a_stricter_one_is_not(path, looser, key):
    strict, loose = changed({}), changed({path: looser})
    assert (key or path) in held_back(strict, loose)
    assert held_back(loose, held(strict, loose)) == held_back(loose, strict) == []


def test_other_code_does_not_inherit_what_the_last_agent_could_see():
    was = changed({"agent.may_see": ["A", "B"], "agent.may_read": ["keys"]})
    now = changed({"agent.call": "other:reply", "agent.may_see": ["B", "C"], "agent.may_read": ["prompts"]})
    agent = held(was, now).agent
    assert (agent.call, agent.may_see, agent.may_read) == ("other:reply", ["B"], [])


def test_a_provider_may_run_a_tool_only_once_that_is_approved():
    read = {"effect": "read"}
    unlisted = changed({})
    own, pinned, free = (changed({"tools.web_search": read | {"hosted": it}}) for it in (False, {"max_uses": 1}, True))

    assert [held_back(was, free) for was in (unlisted, own, pinned)] == [["tools.web_search.hosted"]] * 3
    plain = changed({"tools.web_search": read})
    assert [held_back(was, plain) for was in (own, pinned)] == [["tools.web_search.hosted"]] * 2
    assert (
        held_back(unlisted, plain) == held_back(free, plain) == held_back(free, own) == held_back(free, unlisted) == []
    )


def test_a_test_or_a_check_may_change_freely_unless_something_rests_on_it():
    was = changed({})
    assert held_back(was, changed({"suites.1.repeats": 1, "judges.0.checks.1": GONE})) == []
    now = changed({"suites.0.repeats": 1, "judges.0.checks.0.avoids": "zzz"})
    assert held_back(was, now) == ["judges.j.checks.kind.avoids", "suites.basics.repeats"]


def test_a_dropped_requirement_or_gate_keeps_what_it_needs():
    gone = dict.fromkeys(["suites", "judges", "gates.1", "stages.2.requires"], GONE)
    in_force = held(changed({}), changed(gone))
    assert (list(in_force.tests), list(in_force.checks)) == (["suite:basics"], ["kind"])


def test_a_gate_on_writes_that_was_implied_cannot_be_stated_lower():
    gates = [*YAML(typ="safe").load(STRICT)["gates"], {"metric": "writes_agreed", "at_least": 0.1}]
    in_force = held(changed({}), changed({"gates": gates}))
    assert ("writes_agreed", 0.8) in [(each.metric, each.bar) for each in in_force.gates_of(in_force.stages[0])]


@pytest.mark.parametrize(
    ("stages", "in_force"),
    [
        ([SHADOW, DRAFTS, ALL], "shadow drafts canary all"),
        ([SHADOW, CANARY, ALL], "shadow drafts canary all"),
        ([SHADOW, DRAFTS, ALL, CANARY], "shadow drafts canary all"),
        ([SHADOW, DRAFTS, CANARY | {"name": "pilot"}, ALL], "shadow drafts canary all"),
        ([SHADOW, DRAFTS, CANARY, ALL, ALL | {"name": "more"}], "shadow drafts canary all"),
        ([SHADOW, ALL | {"name": "drafts"}, CANARY, ALL], "shadow drafts canary all"),
        ([SHADOW, DRAFTS, DRAFTS | {"name": "canary"}, ALL], "shadow drafts"),
        ([SHADOW, DRAFTS, CANARY], "shadow drafts canary"),
        ([SHADOW, DRAFTS | {"name": "trial"}], "shadow trial"),
        ([SHADOW, DRAFTS | {"name": "trial"}, DRAFTS, CANARY], "shadow trial drafts canary"),
    ],
)
def test_a_new_way_to_a_live_stage_waits_and_a_way_that_is_closed_does_not(stages, in_force):
    contract = held(changed({}), changed({"stages": stages}))
    assert " ".join(stage.name for stage in contract.stages) == in_force
    assert "drafts" not in [stage.name for stage in contract.stages if stage.mode == "live"]


def ladder(**canary):
    return {"stages": [DRAFTS | {"lasts": "0s"}, {"name": "canary", "mode": "live", "budget": "unlimited"} | canary]}


@pytest.mark.parametrize("strict", [{"approval": True}, {"requires": ["drill"]}])
def test_a_stage_does_not_open_by_a_revision_that_drops_what_it_waits_for(on_sqlite, strict):
    driver = on_sqlite
    driver.serve(SIMPLE, notify=[{"topic": "notices"}], **ladder(**strict))
    driver.propose(**ladder())
    driver.traffic(40)
    driver.step()
    [key] = strict
    assert driver.segment().stage == "drafts"
    assert driver.messages("approval_wanted")[0]["loosens"] == driver.report().stages[1].loosens
    assert any(f"loosens stages.canary.{key}" in note for note in driver.report().notes)
    driver.command("approve", by="lead")
    assert driver.segment().stage == "canary"


def test_evidence_does_not_stand_in_for_the_person_and_what_is_stricter_applies_meanwhile(driver):
    driver.serve(LIVE, grant_ttl="1m", live_within="1h")
    driver.propose(grant_ttl="1d", live_within="10m")
    driver.propose(owner="billing")
    driver.wait("1m")
    terms = driver.rollout.in_force()[1]
    assert (terms.grant_ttl, terms.live_within, terms.owner) == (60, 600, "billing")
    assert driver.command("approve", by="lead") == "The changed contract is in force. It loosens grant_ttl."
    assert driver.rollout.in_force()[1].grant_ttl == 86400
    assert [(each["actor"], each["loosens"]) for each in driver.events("approved")] == [("lead", ["grant_ttl"])]


def test_naming_a_new_stage_that_still_waits_says_what_to_approve(on_sqlite):
    on_sqlite.serve(SIMPLE, stages=[SHADOW, DRAFTS])
    on_sqlite.propose(stages=[SHADOW, DRAFTS, ALL])
    with pytest.raises(NotFound, match=r"all is new, and the changed contract .*; approve shadow first"):
        on_sqlite.command("approve", stage="all")
    on_sqlite.command("approve", stage="shadow")
    assert [each.name for each in on_sqlite.report().stages] == ["shadow", "drafts", "all"]


def test_a_looser_gate_promotes_nothing_until_it_is_approved_and_then_on_new_evidence(on_sqlite):
    driver = on_sqlite
    driver.serve(SIMPLE)
    driver.propose(gates=[{"metric": "unchanged", "at_least": 0.3}])
    for stage in ("shadow", "drafts"):
        driver.traffic(40, 0.75)
        driver.step()
        assert driver.segment().stage == stage
        if stage == "shadow":
            driver.command("approve")
            assert driver.segment().gates[0].of == 0


def test_a_renamed_stage_keeps_its_old_budget_through_later_revisions(on_sqlite):
    driver, one = on_sqlite, {"actions": 1, "per": "1d"}
    driver.serve(LIVE, **ladder(budget=one, review_percent=0.001))
    driver.propose(start_at=None, **ladder(name="pilot", review_percent=0.001))
    assert [driver.admit().mode for _ in range(2)] == ["live", "draft"]
    driver.propose(**ladder(review_percent=0.001))
    assert (driver.admit().mode, driver.report().stages[1].loosens) == ("draft", [])
    driver.command("approve")
    assert driver.admit().mode == "live"


def test_to_take_a_loosening_back_needs_nobody(on_sqlite):
    on_sqlite.serve(LIVE)
    on_sqlite.propose(tools={"refund": {"effect": "read"}}, start_at=None, **ladder(name="pilot"))
    assert on_sqlite.admit(actions=[refund(201)]).mode == "draft"
    on_sqlite.propose(LIVE)
    with pytest.raises(Refused, match="no stage is waiting"):
        on_sqlite.command("approve")


def test_the_terms_of_a_rollout_that_was_only_replayed_change_at_once(on_sqlite):
    on_sqlite.replay(SIMPLE, **on_sqlite.generate(5))
    on_sqlite.replay(SIMPLE.replace("0.8", "0.5"), **on_sqlite.generate(5))
    assert on_sqlite.rollout.in_force()[1].gates[0].bar == 0.5
    assert not on_sqlite.events("approval_wanted")
