import pytest

from rollout.reports import search
from rollout.reports.search import NEWEST, Search, find_tasks
from shadow.times import DAY
from tests.driver import refund


@pytest.fixture(autouse=True)
def served(driver):
    driver.serve()


def pages(driver, limit=50, version="v1", **search):
    """The ids on each page, to the last."""
    found, cursor = [], NEWEST
    with driver.rollout.view() as view:
        while cursor:
            hits, cursor = find_tasks(view, Search(version, **search), cursor, limit)
            found.append([hit.id for hit in hits])
    return found


def find(driver, **search):
    return [id for page in pages(driver, **search) for id in page]


def is_discarded(facts):
    return facts.kind == "discarded"


def test_an_empty_rollout_has_one_empty_page(driver):
    assert pages(driver) == [[]]


def test_filters_narrow_each_other(driver):
    [german_bad] = driver.traffic(1, quality=0, language="de", cohort="paid")
    [german_good] = driver.traffic(1, language="de", cohort="free")
    [french_bad] = driver.traffic(1, quality=0, language="fr", cohort="paid")

    assert set(find(driver, language="de")) == {german_bad, german_good}
    assert set(find(driver, cohort="paid")) == set(find(driver, accepts=is_discarded)) == {german_bad, french_bad}
    assert find(driver, language="de", accepts=is_discarded) == [german_bad]
    assert find(driver, language="fr", cohort="free") == find(driver, language="nl") == []


def test_each_version_is_searched_by_its_own_drafts(driver):
    driver.revise(candidates=[{"kind": "recorded", "version": "v2"}])
    [id] = driver.traffic(1)
    driver.feed(decisions=[{"task_id": id, "version": "v2", "text": "Kindly await the courier."}])

    assert find(driver, version="v2", words="courier") == find(driver, version="v2", accepts=is_discarded) == [id]
    assert find(driver, words="courier") == find(driver, accepts=is_discarded) == []


@pytest.mark.parametrize("words", ["GRÖSSE", 'the "blue" one', "ПОСЫЛКА", "a-77", "100%", "c:\\temp"])
def test_words_are_found_in_the_task_the_draft_its_actions_and_what_was_sent(driver, words):
    driver.traffic(3, input="100 of something else")
    driver.feed(
        tasks=[{"id": "wanted", "input": {"message": 'Größe 40, the "blue" one, in C:\\temp'}}],
        decisions=[{"task_id": "wanted", "text": "Ваша посылка в пути.", "actions": [refund(order="A-77")]}],
        outcomes=[{"task_id": "wanted", "text": "You get 100% back."}],
    )

    assert find(driver, words=words) == ["wanted"]


def test_words_are_found_in_any_order_and_without_their_accents(driver):
    driver.traffic(1, input="Rückerstattung")
    driver.feed(
        tasks=[{"id": "ticket-4711", "input": {"message": "Rückerstattung für das Café"}}],
        decisions=[{"task_id": "ticket-4711", "text": "Le colis est arrivé à Łódź."}],
        outcomes=[{"task_id": "ticket-4711", "text": "Su envío llegó. 荷物が届きました"}],
    )

    for words in (
        "cafe RUCKERSTATTUNG",
        "envio, lodz, fur",
        "cólis erstatt",
        "cafe\u0301",
        '"est arrive"',
        "荷物",
        "4711",
    ):
        assert find(driver, words=words) == ["ticket-4711"], words
    for words in ("cafe zeppelin", '"arrive est"', "?"):
        assert find(driver, words=words) == [], words


def test_an_id_or_a_thread_is_found_however_old_it_is(driver, clock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_SCANNED", 10)
    old = driver.traffic(2, thread="ticket-7", language="de")
    clock.advance(DAY)
    driver.traffic(200)

    assert pages(driver, words=old[0]) == [old[:1]]
    assert [set(page) for page in pages(driver, words="ticket-7")] == [set(old)]
    assert find(driver, words="ticket-7", language="fr") == []


@pytest.mark.parametrize("limit", [1, 7, 12, 100])
def test_pages_have_no_gaps_or_repeats_across_midnight_and_equal_times(driver, clock, limit):
    groups = []
    for pause in (0, 0.25, DAY - 0.5, 0.25, 9 * DAY):
        clock.advance(pause)
        groups.insert(0, driver.traffic(12, quality=0.5))

    found = pages(driver, limit)
    ids = [id for page in found for id in page]
    discarded = find(driver, limit=limit, accepts=is_discarded)

    assert [sorted(ids[start : start + 12]) for start in range(0, len(ids), 12)] == [sorted(each) for each in groups]
    assert {len(page) for page in found[:-1]} <= {limit}
    assert found[-1]
    assert len(discarded) == 30
    assert discarded == [id for id in ids if id in discarded]


def test_tasks_that_come_meanwhile_do_not_shift_the_next_page(driver, clock):
    driver.traffic(10)
    second = pages(driver, 5)[1]
    with driver.rollout.view() as view:
        cursor = find_tasks(view, Search("v1"), limit=5).cursor
    clock.advance(1)
    driver.traffic(3)

    with driver.rollout.view() as view:
        assert [hit.id for hit in find_tasks(view, Search("v1"), cursor, 5).hits] == second


def test_a_search_stops_after_a_bounded_scan_and_goes_on_from_there(driver, clock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_SCANNED", 30)
    needle = driver.traffic(1, input="a needle")
    clock.advance(1)
    driver.traffic(100)

    assert pages(driver, 5, words="needle") == [[], [], [], needle]


def test_days_without_a_match_are_not_scanned(driver, clock, monkeypatch):
    monkeypatch.setattr(search, "_MOST_SCANNED", 10)
    rare = driver.traffic(1, quality=0, language="nl")
    clock.advance(DAY)
    driver.traffic(200, language="de")

    assert pages(driver, accepts=is_discarded) == pages(driver, language="nl") == [rare]
