import pytest

from shadow.records import usual_tag
from tests.driver import LIVE
from tests.sql import run_sql


def stages(*languages):
    live = {"name": "canary", "mode": "live", "budget": "unlimited", "review_percent": 0.0001}
    return [{"name": "drafts", "mode": "draft"}, live | {"languages": list(languages)}]


def send(driver, *tags, **fields):
    """The tags whose task was granted."""
    return [tag for tag in tags if driver.admit({"language": tag} | fields).grant]


def respell(driver, usual, old):
    """As an earlier release stored the segment."""
    with driver.rollout.transaction() as tx:
        run_sql(tx.db, "UPDATE segments SET language = ? WHERE language = ?", old, usual)
        run_sql(tx.db, "UPDATE rollouts SET epoch = epoch + 1")
    driver.revise()


@pytest.mark.parametrize("listed", [("zh-TW", "no", "he"), ("zh_Hant_TW", "nb", "iw")])
def test_spellings_of_one_language_share_a_segment_and_its_stage(on_sqlite, listed):
    on_sqlite.serve(LIVE, stages=stages(*listed))
    same = ["zh-TW", "zh-Hant-TW", "no", "nb-NO", "nob", "he", "iw-IL"]
    assert send(on_sqlite, *same, "zh-Hans-TW", "zh-CN", "nn") == same
    live = dict.fromkeys(["zh-tw/default", "no/default", "he/default"], "canary")
    assert on_sqlite.places() == live | {"zh/default": "drafts", "nn/default": "drafts"}


def test_a_stage_that_names_a_script_takes_the_regions_that_write_it(on_sqlite):
    on_sqlite.serve(LIVE, stages=stages("zh-Hant"))
    assert send(on_sqlite, "zh-Hant-TW", "zh-HK", "zh-CN", "zh") == ["zh-Hant-TW", "zh-HK"]


@pytest.mark.parametrize("tag", ["und", "en-a", "xx", "other"])
def test_a_tag_that_says_nothing_known_stays_as_it_is(tag):
    assert usual_tag(tag) == tag


def test_a_segment_that_is_stored_under_an_old_tag_keeps_its_tasks_and_its_rung(on_sqlite):
    on_sqlite.serve(LIVE, stages=stages("*"))
    send(on_sqlite, "he", "fr")
    on_sqlite.command("rollback", language="fr", cohort="default")
    respell(on_sqlite, "fr", "iw")
    assert send(on_sqlite, "iw", "iw-IL", "he") == ["he"]
    assert on_sqlite.places() == {"he/default": "canary", "iw/default": "drafts"}


@pytest.mark.parametrize("cohort", [None, "default"])
def test_a_rollback_reaches_every_spelling(on_sqlite, cohort):
    on_sqlite.serve(LIVE, stages=stages("*"))
    send(on_sqlite, "he")
    respell(on_sqlite, "he", "iw")
    on_sqlite.command("rollback", language="he", cohort=cohort)
    assert send(on_sqlite, "iw", "he") == []
    assert on_sqlite.places() == {"iw/default": "drafts"}
