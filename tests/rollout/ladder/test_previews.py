"""A command says what it will change, and acts once, on the state that it showed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rollout.ladder.commands import COMMANDS, Order
from rollout.ladder.commands.orders import AlreadyDone
from shadow.errors import NotFound, Refused
from tests.driver import LIVE, SIMPLE, Driver, refund
from tests.rollout.ladder.test_commands import AUDITED, SITUATIONS, serve

V2 = {"kind": "recorded", "version": "v2"}


@pytest.fixture
def live(on_sqlite):
    return serve(on_sqlite)


def preview(driver, name, **order):
    with driver.rollout.view() as view:
        return COMMANDS[name].preview(view, Order(reason="a look", **order))


def veto(driver, task):
    driver.feed(reviews=[{"task_id": task, "veto": "wrong_target"}])


@pytest.mark.parametrize(("situation", "name", "order"), [each[:3] for each in AUDITED if not COMMANDS[each[1]].stops])
def test_a_preview_changes_nothing_outlasts_traffic_and_is_good_for_one_command(live, situation, name, order):
    SITUATIONS[situation](live)
    before = live.report(), live.events()
    shown = preview(live, name, **order)
    assert shown.changes and (live.report(), live.events()) == before
    live.traffic(2, language="de")
    live.command(name, shown=shown.shown, **order)
    after = live.report()
    with pytest.raises(AlreadyDone):
        live.command(name, shown=shown.shown, **order)
    with pytest.raises(Refused):
        live.command(name, by="a colleague", shown=shown.shown, **order)
    assert live.report() == after


@pytest.mark.parametrize(
    ("situation", "name", "order", "meanwhile"),
    [
        ("paused", "resume", {}, lambda it: it.command("halt")),
        ("halted", "resume", {}, lambda it: (it.command("resume"), it.command("halt"))),
        ("vetoed", "clear", {}, lambda it: veto(it, "fr")),
        ("vetoed", "clear", {}, lambda it: (it.command("clear"), veto(it, "fr"))),
        ("running", "rollback", {}, lambda it: it.command("rollback", language="de")),
        ("running", "retry", {}, SITUATIONS["passing"]),
        ("running", "promote", {"force": True}, lambda it: it.traffic(1, language="it")),
        ("passing", "approve", {}, lambda it: it.revise(grant_ttl="1m")),
        ("passing", "approve", {}, lambda it: it.traffic(80, language="fr")),
        ("replaced", "retire", {}, lambda it: it.revise(agent=V2 | {"version": "v3"})),
    ],
)
def test_a_command_does_nothing_to_a_state_that_it_has_not_shown(live, situation, name, order, meanwhile):
    SITUATIONS[situation](live)
    shown = preview(live, name, **order).shown
    meanwhile(live)
    before = live.report()
    with pytest.raises(Refused, match="has changed since the preview"):
        live.command(name, shown=shown, **order)
    assert live.report() == before


@pytest.mark.parametrize("name", ["pause", "halt"])
def test_a_stop_is_never_refused_for_an_old_preview(live, name):
    shown = preview(live, name).shown
    for ttl in ("1m", "2m"):
        live.revise(grant_ttl=ttl)
        live.command(name, shown=shown)
        assert live.report().paused or live.report().halted
        live.command("resume")


def test_two_replicas_that_get_the_same_rollback_at_once_move_one_step(driver, database_url, clock):
    def roll_back(replica):
        with suppress(AlreadyDone):
            return replica.command("rollback", shown=shown)

    with Driver(database_url, clock) as other, ThreadPoolExecutor(2) as pool:
        serve(driver), serve(other)
        shown = preview(driver, "rollback").shown
        assert list(pool.map(roll_back, [driver, other])).count(None) == 1
    assert set(driver.places().values()) == {"drafts"}


def test_a_rollback_names_each_version_that_moves_and_each_that_stays_live(live):
    SITUATIONS["replaced"](live)
    live.command("promote", language="de", cohort="default", force=True)
    assert preview(live, "rollback", language="de").changes == [
        "German, default: v1 moves down from canary to drafts.",
        "German, default: v2 moves down from drafts to shadow.",
    ]
    assert live.command("rollback", version="v2") == "Segments moved down: 1. v1 stays live in 2 segments."


@pytest.mark.parametrize("hold", [None, "halt", "lasts"])
@pytest.mark.parametrize("scope", [{}, {"language": "de"}, {"cohort": "free"}])
def test_a_retry_keeps_every_proof_that_is_not_named_in_full(on_sqlite, scope, hold):
    on_sqlite.serve(SIMPLE, stages=[{"name": "shadow", "mode": "shadow", "lasts": "9d" if hold == "lasts" else 0}])
    on_sqlite.traffic(30, language="de", cohort="free")
    on_sqlite.traffic(10, 0.5, **{"language": "fr", "cohort": "vip"} | scope)
    if hold == "halt":
        on_sqlite.command("halt")
    assert on_sqlite.command("retry", **scope) == "Segments started anew: 1."
    assert on_sqlite.segment("de", "free").attempt == 1
    assert preview(on_sqlite, "retry", language="de", cohort="free").changes == [
        "German, free: v1 starts anew on shadow, and loses its proof, of 30 tasks."
    ]


def test_a_retry_of_one_member_says_what_its_pool_loses_and_never_takes_its_proof(on_sqlite):
    on_sqlite.serve(SIMPLE, pools=[{"name": "nordic", "languages": ["da", "sv"]}])
    for language in ("da", "sv"):
        on_sqlite.traffic(5, language=language)
    assert "Swedish, default: the evidence that it shares" in preview(on_sqlite, "retry", language="da").changes[-1]
    on_sqlite.traffic(20, language="sv")
    on_sqlite.command("retry", language="da", cohort="default")
    on_sqlite.step()
    assert on_sqlite.places() == {"da/default": "shadow", "sv/default": "drafts"}
    assert "the pool nordic. People changed nothing in 30 of 30" in on_sqlite.events("promoted")[0]["reason"]


@pytest.mark.parametrize("is_known", [False, True], ids=["unknown", "made by a misspelt record"])
def test_a_version_that_is_nearly_right_steers_nothing(live, is_known):
    if is_known:
        live.feed(decisions=[{"task_id": "de", "version": "V1", "text": "Hello"}])
    for name in (name for name, each in COMMANDS.items() if "version" in each.scope):
        with pytest.raises(NotFound, match='did you mean "v1"'):
            live.command(name, version="V1")


def test_a_held_decision_is_approved_only_for_the_version_that_made_it(on_sqlite):
    on_sqlite.serve(LIVE)
    on_sqlite.admit({"id": "big"}, actions=[refund(300)])
    with pytest.raises(Refused, match="is that of v1, and not of v2"):
        on_sqlite.command("approve", task_id="big", version="v2")
