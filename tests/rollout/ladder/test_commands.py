"""What people can do to a rollout, what they cannot, and what is written down of both."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest
from pydantic import ValidationError

from rollout.ladder.commands import COMMANDS, Order
from shadow.errors import InputError, NotFound, Refused
from tests.driver import SIMPLE, Driver

STAGES = [
    {"name": "shadow", "mode": "shadow"},
    {"name": "drafts", "mode": "draft"},
    {"name": "canary", "mode": "live", "budget": "unlimited", "percent": 50, "min_live": 0},
    {"name": "everyone", "mode": "live", "budget": "unlimited", "approval": True},
]
FORCE = {"force": True}

SITUATIONS = {
    "running": lambda driver: None,
    "paused": lambda driver: driver.command("pause"),
    "halted": lambda driver: driver.command("halt"),
    "vetoed": lambda driver: driver.feed(reviews=[{"task_id": "de", "veto": "wrong_target"}]),
    "passing": lambda driver: driver.traffic(80, language="de"),
    "alarmed": lambda driver: driver.traffic(40, 0, language="de"),
    "replaced": lambda driver: driver.revise(agent={"kind": "recorded", "version": "v2"}),
    "on trial": lambda driver: driver.revise(agent={"kind": "recorded", "version": "v2", "succeeds": "v1"}),
}


def serve(driver):
    driver.serve(SIMPLE, stages=STAGES, start_at="canary", notify=[{"topic": "notices"}])
    driver.feed(tasks=[{"id": tag, "language": tag} for tag in ["de", "fr"]])
    driver.feed(outcomes=[{"task_id": tag, "status": "excluded"} for tag in ["de", "fr"]])
    return driver


@pytest.fixture
def live(on_sqlite):
    return serve(on_sqlite)


def grants(driver, language="de"):
    return [each.grant for each in driver.admit_all([({"language": language}, {})] * 20) if each.grant]


AUDITED = [
    ("running", "pause", {}, "paused"),
    ("paused", "resume", {}, "resumed"),
    ("paused", "halt", {}, "halted"),
    ("passing", "approve", {}, "approved"),
    ("halted", "rollback", {"language": "de"}, "rolled_back"),
    ("running", "retry", {"language": "de"}, "restarted"),
    ("running", "promote", FORCE | {"language": "de"}, "promoted"),
    ("vetoed", "clear", {}, "cleared"),
    ("replaced", "retire", {}, "retired"),
]


def test_every_command_is_written_down_with_its_name_and_reason(tmp_path, clock):
    assert {name for _, name, _, _ in AUDITED} == set(COMMANDS) - {"decline"}  # That takes a held decision.
    for situation, name, order, event in AUDITED:
        with Driver(str(tmp_path / name), clock) as driver:
            SITUATIONS[situation](serve(driver))
            driver.command(name, by="lead", reason="we agreed on it", **order)
            assert [(each["actor"], each["reason"]) for each in driver.events(event)] == [("lead", "we agreed on it")]


@pytest.mark.parametrize(
    ("situation", "name", "order", "cause"),
    [
        ("halted", "pause", {}, "goes further than a pause"),
        ("running", "resume", {}, "neither paused nor halted"),
        ("vetoed", "resume", {}, "only `clear` ends that"),
        ("running", "approve", {}, "approval is asked last"),
        ("halted", "approve", {}, "has halted the rollout"),
        ("vetoed", "approve", {}, "until a person clears the veto"),
        ("running", "rollback", {"stage": "canary"}, "no such segment stands above canary"),
        ("running", "rollback", {"language": "it", "stage": "canary"}, "no such segment"),
        ("alarmed", "retry", {}, "a retry cannot keep that segment from being moved down"),
        ("running", "retry", {"cohort": "big"}, "no such segment"),
        ("running", "promote", {}, "force it"),
        ("running", "promote", FORCE | {"stage": "drafts"}, "one rung below drafts"),
        ("paused", "promote", FORCE, "has paused the rollout"),
        ("halted", "promote", FORCE, "has halted the rollout"),
        ("vetoed", "promote", FORCE, "until a person clears the veto"),
        ("replaced", "promote", FORCE | {"version": "v1"}, "only the contract's agent climbs"),
        ("replaced", "promote", FORCE | {"language": "de", "cohort": "default", "stage": "canary"}, "one rung below"),
        ("on trial", "promote", FORCE, "drop `succeeds`"),
        ("running", "clear", {}, "no veto is open"),
        ("running", "retire", {}, "no former version"),
        ("running", "retire", {"version": "v1"}, "named by the contract"),
    ],
)
def test_a_refused_command_changes_nothing_and_is_written_down(live, situation, name, order, cause):
    SITUATIONS[situation](live)
    report, events = live.report(), live.events()
    with pytest.raises(Refused, match=cause):
        live.command(name, by="lead", **order)
    [refusal] = live.events()[len(events) :]
    assert (refusal["event"], refusal["actor"], refusal["command"]) == ("command_refused", "lead", name)
    assert live.report() == report


def test_an_order_that_makes_no_sense_is_refused_with_its_cause(live):
    with pytest.raises(ValidationError, match="reason"):
        Order(reason=" ")
    with pytest.raises(InputError, match="halt takes no language"):
        live.command("halt", language="de")
    with pytest.raises(NotFound, match='did you mean "drafts"'):
        live.command("rollback", stage="draft")
    with pytest.raises(NotFound, match="v9"):
        live.command("retry", version="v9")


def test_a_pause_keeps_the_grants_that_are_out_and_a_halt_does_not(live):
    first, second, *_ = grants(live)
    live.command("pause")
    assert live.redeem(first) and not grants(live)
    live.command("halt")
    live.command("resume")
    with pytest.raises(Refused, match="halt"):
        live.redeem(second)
    assert grants(live)


def test_a_rollback_moves_only_the_segments_named_and_revokes_their_grants(live):
    german, french = grants(live), grants(live, "fr")
    live.command("rollback", language="de")
    assert live.places() == {"de/default": "drafts", "fr/default": "canary"}
    assert live.redeem(french[0])
    with pytest.raises(Refused, match="revoked"):
        live.redeem(german[0])


def test_a_rollback_of_everything_also_holds_for_segments_that_come_later(live):
    live.command("rollback", stage="shadow")
    assert not grants(live, "it")
    assert (set(live.places().values()), live.open_stages()) == ({"shadow"}, ["shadow"])


def test_a_forced_promotion_is_one_rung_from_where_the_segment_would_stand_and_says_that_it_was_forced(live):
    live.command("promote", language="it", cohort="default", force=True)
    assert live.places() == {"de/default": "canary", "fr/default": "canary", "it/default": "everyone"}
    assert [each["forced"] for each in live.events("promoted")] == [True]


def test_a_retry_leaves_the_segments_that_pass_alone(live):
    SITUATIONS["passing"](live)
    live.command("retry")
    assert [(each.language, each.attempt) for each in live.report().segments] == [("de", 1), ("fr", 2)]


def test_a_retired_version_loses_its_grants_and_gets_no_more(live):
    SITUATIONS["replaced"](live)
    assert any(each.grant for each in live.admit_all([({"language": "de"}, {"version": "v1"})] * 20))
    live.command("retire")
    live.admit_all([({"language": "de"}, {"version": "v1"})] * 20)
    assert live.carry_out() == []


def test_a_halt_wins_against_a_promotion_that_comes_at_the_same_time(driver, database_url, clock):
    together = Barrier(2, timeout=60)

    def command(operator, name, order):
        together.wait()
        with suppress(Refused):
            operator.command(name, **order)

    with Driver(database_url, clock) as other, ThreadPoolExecutor(2) as pool:
        serve(driver), serve(other)
        for _ in range(8):
            before = len(driver.events())
            list(pool.map(command, [driver, other], ["halt", "promote"], [{}, FORCE]))
            # A halt that found the lock held is in force at once, and logged by the next write: here, an admission.
            assert other.report().halted and not grants(other)
            events = [each["event"] for each in driver.events()[before:]]
            assert "promoted" not in events[events.index("halted") :]
            assert ("promoted" in events) != ("command_refused" in events)
            driver.command("resume")
            with suppress(Refused):
                driver.command("rollback", stage="canary")


def test_each_notice_is_made_once_however_often_two_controllers_look(driver, database_url, clock):
    with Driver(database_url, clock) as other, ThreadPoolExecutor(2) as pool:
        serve(driver), serve(other)
        for happening in [
            lambda: SITUATIONS["passing"](driver),
            lambda: driver.command("approve"),
            lambda: driver.traffic(40, 0, language="fr"),
            lambda: SITUATIONS["vetoed"](driver),
            lambda: clock.advance(7 * 3600),
            lambda: driver.command("halt"),
        ]:
            happening()
            list(pool.map(Driver.step, [driver, other] * 2))
    notices = sorted(each["type"] for each in driver.messages())
    assert notices == ["approval_wanted", "demoted", "halted", "promoted", "silent_stream", "veto"]
