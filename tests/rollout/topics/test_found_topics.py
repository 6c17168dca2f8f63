from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from sqlalchemy import select

from comparators.topics.words import has_phrase, request_text, words_of
from rollout.rollout import Rollout
from rollout.service.schedule import Controller
from rollout.topics import sorting
from rollout.topics.finding import MODEL_VARIABLE, update_topics
from rollout.topics.store import (
    PHRASED,
    TOPIC,
    found_topics,
    last_search,
    store_search,
    store_task_topics,
    topic_names,
    with_topic,
)
from rollout.upkeep.erasure import erase_subject
from shadow.errors import InputError
from shadow.store.tables import TASKS
from tests.samples.requests import generated_requests, mutual_information, worded_alike
from tests.servers.greenroom import eventually
from tests.sql import run_sql

PARCEL, PASSWORD, VOUCHER = "Where is my parcel {}?", "Reset the password of account {}.", "The voucher {} has expired."
_numbers = count()


def ask(driver, *templates, times=30, **fields):
    """Feed so many tasks of each template, and give their inputs by id."""
    inputs = {f"t{n}": each.format(n, n) for each in templates for n in (next(_numbers) for _ in range(times))}
    driver.feed(tasks=[{"id": id, "input": text, **fields} for id, text in inputs.items()])
    return inputs


def stored(driver, column=TOPIC):
    with driver.rollout.view() as view:
        return dict(view.db.rows(with_topic(select(TASKS.c.id, column))))


def found(driver):
    with driver.rollout.view() as view:
        return found_topics(view)


def topics_of(driver, ids):
    return set(map(stored(driver).get, ids))


def test_topics_stay_as_they_are_and_a_new_subject_gets_a_new_one(driver):
    driver.serve()
    parcels = ask(driver, PARCEL)
    ask(driver, PASSWORD)
    early = ask(driver, VOUCHER, times=2)
    update_topics(driver.rollout)
    first, before = found(driver), stored(driver)
    assert (len(first), topics_of(driver, early)) == (2, {None})

    driver.wait("7d")
    parcels |= ask(driver, PARCEL)
    vouchers = ask(driver, VOUCHER)
    update_topics(driver.rollout)

    *old, new = found(driver)
    assert (old, new.name) == (first, "voucher, expired")
    assert {id: topic for id, topic in before.items() if topic}.items() <= stored(driver).items()
    assert len(topics_of(driver, parcels)) == 1
    assert topics_of(driver, early | vouchers) == {new.name}


def test_every_task_is_matched_with_the_phrases_of_topics_that_are_found_later(driver):
    driver.serve()
    inputs = ask(driver, PARCEL, PASSWORD) | ask(driver, f"{PARCEL} {VOUCHER}", times=2, topic="mixed")
    update_topics(driver.rollout)
    inputs |= ask(driver, VOUCHER, times=60)
    update_topics(driver.rollout)

    def matching(text):
        words = words_of(request_text(text))
        return " ".join(str(each.id) for each in found(driver) if any(has_phrase(words, p) for p in each.phrases))

    phrased = stored(driver, PHRASED)
    assert phrased == {id: matching(text) or None for id, text in inputs.items()}
    assert any(" " in each for each in phrased.values() if each)


def test_a_given_topic_stands_and_a_found_one_gives_way_to_its_name(driver):
    driver.serve()
    vouchers = ask(driver, VOUCHER)
    ask(driver, PASSWORD)
    update_topics(driver.rollout)
    given = ask(driver, PASSWORD, times=1, topic="voucher, expired")
    update_topics(driver.rollout)

    assert topics_of(driver, given) == {"voucher, expired"}
    assert topics_of(driver, vouchers) == {"voucher, expired (found)"}
    with driver.rollout.view() as view:
        assert topic_names(view)[1:] == ["voucher, expired", "voucher, expired (found)"]


def test_no_topics_are_found_where_all_are_given(on_sqlite):
    on_sqlite.serve()
    ask(on_sqlite, PARCEL, PASSWORD, topic="support")
    update_topics(on_sqlite.rollout)

    assert found(on_sqlite) == []


def test_topics_that_were_found_in_the_first_few_tasks_do_not_swallow_the_rest(on_sqlite):
    on_sqlite.serve()
    requests = generated_requests(worded_alike(30), 1200)
    for start in range(0, len(requests), 60):
        on_sqlite.feed(tasks=[{"id": f"t{at}", "input": requests[at][1]} for at in range(start, start + 60)])
        update_topics(on_sqlite.rollout)

    topics = stored(on_sqlite)
    assert mutual_information([known for known, _ in requests], [topics[f"t{at}"] for at in range(1200)]) > 0.9


def test_there_are_never_more_topics_than_the_limit(on_sqlite, monkeypatch):
    monkeypatch.setattr("rollout.topics.searching.MOST_TOPICS", 2)
    on_sqlite.serve()
    for _ in range(2):
        ask(on_sqlite, PARCEL, PASSWORD, VOUCHER)
        update_topics(on_sqlite.rollout)

    assert len(found(on_sqlite)) == 2


def test_an_update_with_nothing_to_do_takes_no_lock(on_sqlite, monkeypatch):
    on_sqlite.serve()
    ask(on_sqlite, PARCEL, PASSWORD, "")
    update_topics(on_sqlite.rollout)
    monkeypatch.setattr(on_sqlite.database, "write", None)

    update_topics(on_sqlite.rollout)

    assert len(found(on_sqlite)) == 2


def test_replicas_that_update_at_once_store_one_set_of_topics(driver):
    driver.serve()
    ask(driver, PARCEL, PASSWORD)
    replicas = [Rollout(driver.database, driver.rollout.name, driver.clock) for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(update_topics, replicas))

    assert [each.id for each in found(driver)] == [1, 2]
    assert set(stored(driver).values()) == {each.name for each in found(driver)}


def test_a_slower_replica_undoes_nothing(driver):
    driver.serve()
    id, *_ = ask(driver, PARCEL, PASSWORD)
    update_topics(driver.rollout)
    before = found(driver), stored(driver), stored(driver, PHRASED)
    with driver.rollout.transaction() as tx:
        store_search(tx, last_search(tx).number, 60, "{}", [("late", [])])
        store_task_topics(tx, 1, [(id, None, None)])

    assert (found(driver), stored(driver), stored(driver, PHRASED)) == before


def test_an_erased_task_loses_its_topic_and_leaves_no_word_behind(driver):
    driver.serve()
    others = ask(driver, PARCEL, PASSWORD)
    theirs = ask(driver, f"{PARCEL} Yours, Quokka", subject="anna")
    update_topics(driver.rollout)
    assert None not in topics_of(driver, theirs)

    erase_subject(driver.rollout, "anna", "admin", "she asked")
    update_topics(driver.rollout)

    assert topics_of(driver, theirs) == {stored(driver, PHRASED)[id] for id in theirs} == {None}
    assert None not in topics_of(driver, others)
    with driver.rollout.view() as view:
        rows = [run_sql(view.db, f"SELECT * FROM {table}") for table in ("found_topics", "topic_searches")]
    assert "quokka" not in repr(rows).lower()


def test_a_task_that_is_erased_while_it_is_being_sorted_gets_no_topic(on_sqlite, monkeypatch):
    on_sqlite.serve()
    ask(on_sqlite, PARCEL, PASSWORD)
    theirs = ask(on_sqlite, PARCEL, times=1, subject="anna")
    sort = sorting.sort_requests

    def erase_meanwhile(*given):
        erase_subject(on_sqlite.rollout, "anna", "admin", "she asked")
        return sort(*given)

    monkeypatch.setattr(sorting, "sort_requests", erase_meanwhile)
    update_topics(on_sqlite.rollout)

    assert [id for id, topic in stored(on_sqlite).items() if not topic] == list(theirs)


def test_a_model_is_used_only_while_it_is_asked_for(on_sqlite, monkeypatch, caplog):
    class Encoder:
        def encode(self, texts, **_):
            return np.eye(2)[[int("parcel" in text) for text in texts]]

    monkeypatch.setattr("comparators.topics.sentences.load_model", lambda name: Encoder())
    on_sqlite.serve()
    ask(on_sqlite, PARCEL, PASSWORD)
    with monkeypatch.context() as asked:
        asked.setenv(MODEL_VARIABLE, "small")
        update_topics(on_sqlite.rollout)
    late = ask(on_sqlite, VOUCHER, times=1)

    update_topics(on_sqlite.rollout)
    assert topics_of(on_sqlite, late) == {None}
    assert f"{MODEL_VARIABLE}=small" in caplog.text

    monkeypatch.setenv(MODEL_VARIABLE, "small")
    update_topics(on_sqlite.rollout)
    assert "password" in topics_of(on_sqlite, late).pop()  # Only this encoder would say so.


def test_the_controller_keeps_topics_up_to_date(on_sqlite):
    on_sqlite.serve()
    ask(on_sqlite, PARCEL, PASSWORD, times=150)

    with Controller([on_sqlite.rollout], every=60).running():
        assert eventually(lambda: all(stored(on_sqlite).values()))


def test_a_service_does_not_start_with_a_model_that_it_could_never_load(monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, "small")
    monkeypatch.setattr("comparators.topics.sentences.find_spec", lambda name: None)

    with pytest.raises(InputError, match=r"needs the extra \[topics\]"):
        Controller([], every=60)
