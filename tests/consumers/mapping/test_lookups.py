"""On PostgreSQL, a batch must not cost more as the rollout grows."""

import pytest

from rollout.pipeline.ingest import ingest
from tests.driver import SIMPLE, Driver
from tests.sql import sql_value

HISTORY = 8000


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_batch_reads_its_own_rows_also_before_statistics_know_its_table_or_version(postgres_url, clock, version):
    fetched = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"
    with Driver(postgres_url, clock) as driver:
        driver.serve(SIMPLE)
        driver.traffic(HISTORY // 2)
        driver.revise(agent={"kind": "recorded", "version": version})
        driver.traffic(HISTORY // 2)
        ids = driver.traffic(20, quality=None)
        outcomes = driver.batch(outcomes=[{"task_id": id, "text": "Done."} for id in ids])
        with driver.rollout.transaction() as tx:
            before = sql_value(tx.db, fetched)
            ingest(tx, outcomes)
            assert sql_value(tx.db, fetched) - before < HISTORY // 4
