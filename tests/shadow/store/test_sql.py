import pytest
from sqlalchemy import bindparam, select

from shadow.store.sql import IDS, ROLLOUT, Prepared, add_up, among, greater, indexed_by, overwrite, rows_of
from shadow.store.tables import BILLS, SIGNAL_SPANS, SIGNALS, UNMATCHED

ODD = ['say "hi"', "it's", "a\\b", "$1 ? %s :name", "{x,y}", "NULL", "ü😀", "7"]


@pytest.fixture
def db(driver):
    with driver.database.write() as db:
        yield db


def longer(stored, new):
    return {"ended": greater(stored.ended, new["ended"])}


def test_any_text_is_found_among_a_list_and_only_in_its_rollout(db):
    assert (
        db.insert(UNMATCHED, "rollout, task_id", [(rollout, id) for rollout in (1, 2) for id in [*ODD, "other"]]) == 18
    )
    prepared = Prepared(select(UNMATCHED.c.task_id).where(rows_of(UNMATCHED, ROLLOUT, task_id=IDS)))

    for ids in (ODD, ODD[:1], []):
        inline = select(UNMATCHED.c.task_id).where(rows_of(UNMATCHED, 1, task_id=ids))
        assert sorted(db.column(inline)) == sorted(db.column(prepared, rollout=1, ids=ids)) == sorted(ids)
    assert db.count(UNMATCHED, rows_of(UNMATCHED, 2) & ~among(UNMATCHED.c.task_id, ODD)) == 1
    assert not db.exists(UNMATCHED, rows_of(UNMATCHED, 3))


def test_rows_whose_keys_are_taken_are_left_out_added_up_or_overwritten(db):
    columns, days = "rollout, version, day, calls, cost", range(250)
    assert db.insert(BILLS, columns, [(1, "v1", day, 2, 0.5) for day in days]) == 250
    assert db.insert(BILLS, columns, [(1, "v1", 0, 9, 9), (1, "v1", 250, 1, 1)]) == 1
    db.insert(BILLS, columns, [(1, "v1", 1, 3, 1)], add_up)
    db.insert(BILLS, columns, [(1, "v1", 2, 7, 3)], overwrite)

    query = select(BILLS.c["calls", "cost"]).where(rows_of(BILLS, 1, day=[0, 1, 2])).order_by(BILLS.c.day)
    assert db.rows(query) == [(2, 0.5), (5, 1.5), (7, 3)]


def test_a_merge_of_ones_own_decides_what_stays(db):
    for ended in (5, 9, 7):
        db.insert(SIGNAL_SPANS, "rollout, topic, began, ended", [(1, "", 1, ended)], longer)

    assert db.column(select(SIGNAL_SPANS.c.ended)) == [9]


def test_an_empty_column_may_be_filled_in_one_row_and_is_found_by_its_index(db):
    rows = [(1, "t", number, "thread" if number == 150 else None, "reopened", 0) for number in range(200)]
    db.insert(SIGNALS, "rollout, task_id, digest, thread, name, at", rows)
    query = select(SIGNALS.c.digest).where(rows_of(SIGNALS, 1, thread=["thread"]))

    assert db.column(hinted := indexed_by(query, SIGNALS, "signals_by_thread")) == [150]
    assert ("INDEXED BY" in str(hinted.compile(db.connection))) == db.is_sqlite
    assert (
        db.insert_from(
            UNMATCHED, "rollout, task_id", select(SIGNALS.c["rollout", "task_id"]).where(rows_of(SIGNALS, 1))
        )
        == 1
    )
    rename = Prepared(
        SIGNALS.update().where(rows_of(SIGNALS, ROLLOUT, digest=bindparam("digest"))).values(name=bindparam("name"))
    )
    assert db.run_many(rename, [{"rollout": 1, "digest": digest, "name": "solved"} for digest in (1, 2, 999)]) == 2
