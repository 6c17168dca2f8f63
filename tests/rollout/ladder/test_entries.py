"""Where a segment starts that appears after a rollback."""

import pytest

from shadow.errors import NotFound, Refused
from tests.driver import SIMPLE


@pytest.fixture
def live(on_sqlite):
    on_sqlite.serve(SIMPLE, start_at="canary")
    for language in ("en", "de"):
        on_sqlite.traffic(1, language=language, cohort="free")
    return on_sqlite


def starts_on(driver, segment, **fields):
    language, cohort = segment.split("/")
    driver.traffic(1, language=language, cohort=cohort, **fields)
    return driver.places()[segment]


@pytest.mark.parametrize(
    ("scope", "covered", "spared"),
    [
        ({"language": "EN"}, "en/vip", "de/vip"),
        ({"cohort": "free"}, "it/free", "it/vip"),
        ({"language": "it"}, "it/free", "en/vip"),
        ({"language": "en", "cohort": "vip"}, "en/vip", "en/small"),
    ],
)
def test_a_rollback_covers_the_segments_that_appear_later(live, scope, covered, spared):
    assert "New segments (" in live.command("rollback", stage="shadow", **scope)
    live.revise(scope="Another revision changes nothing about that")
    assert (starts_on(live, covered), starts_on(live, spared)) == ("shadow", "canary")


def test_the_lowest_of_several_rollbacks_holds_and_a_segment_still_climbs_from_there(live):
    live.command("rollback", language="en", stage="shadow")
    live.command("rollback", cohort="vip")
    assert [starts_on(live, each) for each in ("en/vip", "de/vip")] == ["shadow", "drafts"]
    with pytest.raises(Refused, match="no such segment stands above drafts"):
        live.command("rollback", language="en", stage="drafts")
    live.traffic(20, language="en", cohort="vip")
    live.step()
    assert live.places()["en/vip"] == "drafts"


def test_it_covers_a_longer_tag_and_another_model(live):
    live.admit({"language": "en", "cohort": "free"}, model="small")
    live.command("rollback", language="en", cohort="free", stage="shadow")
    *lower, canary = live.file.document["stages"]
    live.revise(stages=[*lower, canary | {"languages": ["de", "en", "en-gb"]}])
    assert starts_on(live, "en-gb/free") == "shadow"
    live.admit({"language": "en", "cohort": "vip"}, model="large")
    assert live.places("v1@large") == {"en/vip": "shadow"}


def test_an_alarm_does_the_same_for_its_language(live):
    live.traffic(30, 0, language="en", cohort="free")
    live.step()
    assert [starts_on(live, each) for each in ("en/vip", "de/vip")] == ["drafts", "canary"]


@pytest.mark.parametrize("slip", ["Free", "fre"])
def test_a_slip_is_not_taken_for_a_cohort_that_is_still_to_come(live, slip):
    with pytest.raises(NotFound, match='did you mean "free"'):
        live.command("rollback", cohort=slip)
    with pytest.raises(NotFound, match='did you mean "free"'):
        live.command("promote", language="en", cohort=slip, force=True)
