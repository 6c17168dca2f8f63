"""A turn's work follows its own records, and not what is stored already. Work is counted, never timed."""

from contextlib import contextmanager
from itertools import count

from rollout.grants.grants import Redemption, grants_of, redeem
from rollout.pipeline.ingest import ingest
from tests.driver import DRAFT, LIVE, Driver, refund
from tests.sql import run_sql, sql_value

ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
               WHERE relnamespace = 'public'::regnamespace"""


@contextmanager
def counting(db, work):
    """Adds SQLite's instructions, or the rows that PostgreSQL reads."""
    if db.is_sqlite:
        connection, steps = db.connection.connection.driver_connection, count()
        connection.set_progress_handler(lambda: next(steps) < 0, 10)
        yield
        connection.set_progress_handler(None, 0)
        work.append(next(steps))
    else:
        run_sql(db, "ANALYZE")
        run_sql(db, "SET LOCAL enable_seqscan = off")  # Tables this small are rightly read whole.
        before = sql_value(db, ROWS_READ)
        yield
        work.append(int(sql_value(db, ROWS_READ) - before))


def conversations(name, many):
    threads = [f"{name}-{number}" for number in range(many)]
    asked = {
        "tasks": [{"id": f"{each}/1", "thread": each} for each in threads],
        "decisions": [{"task_id": f"{each}/1", "text": DRAFT, "actions": [refund(5)]} for each in threads],
    }
    answered = {
        "outcomes": [{"thread": each, "text": DRAFT} for each in threads],
        "signals": [{"thread": each, "name": "reopened"} for each in threads],
    }
    return asked, answered


def test_granting_redeeming_and_linking_threads_read_no_more_of_a_long_history(database_url, clock):
    work = []
    with Driver(database_url, clock) as driver:
        driver.serve(LIVE)
        for history in (50, 500):
            for records in conversations(f"old{history}", history):
                driver.feed(**records)
            asked, answered = conversations(f"new{history}", 4)
            with driver.rollout.transaction() as tx, counting(tx.db, work):
                ingest(tx, driver.batch(**asked))
                [grant] = grants_of(tx, [asked["tasks"][0]["id"]])
                assert redeem(tx, [Redemption(grant.id, "dispatcher")])[0]["grant"] == grant.id
                receipt = {"task_id": grant.task_id, "grant": grant.id, "status": "done"}
                ingest(tx, driver.batch(**answered, receipts=[receipt]))

    assert 0 < work[1] < 1.5 * work[0]
