"""Each released schema has a database of either kind here, with generated traffic. `keep.py` wrote them."""

import gzip
import json
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from rollout.access.remits import Remit
from rollout.access.tokens import Holding, holders
from rollout.contract.loader import parse_contract
from rollout.migrations import HEAD, VERSION_TABLE
from rollout.rollout import Rollout
from shadow.errors import Refused
from shadow.store.database import Database
from tests.driver import Driver, refund
from tests.released.keep_evidence import CONTRACT
from tests.released.reading import findings
from tests.sql import sql_value

FOLDER = Path(__file__).parent
SCHEMAS = sorted({HEAD, *(each.name.partition(".")[0] for each in FOLDER.glob("[0-9]*.sql.gz"))})

#: Worked out from the records. An upgrade that recounts gives them other rows.
COUNTERS = ("totals", "buckets", "subjects", "edges", "summaries")


def restore(name, url):
    """Gives its kind."""
    kind = "postgres" if "://" in url else "sqlite"
    script = gzip.decompress((FOLDER / f"{name}.{kind}.sql.gz").read_bytes()).decode()
    if "serials" in script:
        # It stands for a database that is upgraded where it is. With its serials it would be taken for a restore.
        schema = "public" if kind == "postgres" else "main"
        script += f"\nDELETE FROM {schema}.serials; DELETE FROM {schema}.seals;"
    if kind == "postgres":
        with psycopg.connect(url) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(url)) as connection:
            connection.executescript(script)
    return kind


def row_counts(url):
    with closing(Database(url)) as database, database.read() as db:
        tables = set(inspect(db.connection).get_table_names()) - {VERSION_TABLE, *COUNTERS}
        return {table: sql_value(db, f"SELECT count(*) FROM {table}") for table in tables}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_released_database_opens_whole_and_work_goes_on(schema, database_url, clock):
    written = json.loads((FOLDER / f"{schema}.{restore(schema, database_url)}.json").read_text())
    clock.now, before = written["now"], row_counts(database_url)

    with Driver(database_url, clock) as driver:
        assert before.items() <= row_counts(database_url).items()
        assert findings(driver.database, clock) == written["findings"]
        with driver.database.read() as db:
            assert Holding("desk", Remit("viewer", rollouts=None), expires_at=None) in holders(db).values()

        driver.rollout = Rollout(driver.database, "refunds", clock)
        answers = [driver.admit({"id": id}, actions=[refund()]) for id in ("fits", "over budget")]
        assert [each.mode == "live" for each in answers] == [True, False]
        grant = driver.admit({"id": "open"}, actions=[refund(7)]).grant
        assert driver.redeem(grant)["task_id"] == "open"


def test_the_upgrade_recounts_evidence_and_a_segment_keeps_its_rung_and_climbs_no_further(database_url, clock):
    restore("evidence-0001", database_url)
    clock.advance(60)
    with Driver(database_url, clock) as driver:
        driver.rollout = Rollout(driver.database, "recounted", clock)
        driver.file = parse_contract(CONTRACT)
        gates = {each.language: [(g.count, g.unread, g.of) for g in each.gates] for each in driver.report().segments}
        assert gates == {
            "de": [(0, 1000, 1000)],
            "nl": [(180, 0, 200), (0, 0, 20)],
            "en": [(25, 0, 25)],
            "es": [(25, 0, 25)],
            "fr": [(0, 25, 25)],
            "it": [(0, 0, 25)],
            "pt": [(1, 0, 1)],
        }
        assert driver.segment("es").gates[0].conversations == 5
        assert driver.segment("pt").metrics["correct"].model_dump(include={"count", "unknown"}) == {
            "count": 0,
            "unknown": 0,
        }
        assert not driver.rollout.verify_audit().breaks

        driver.step()
        stages = {each.language: each.stage for each in driver.report().segments}
        assert stages == dict.fromkeys(gates, "shadow") | {"de": "canary", "nl": "canary", "en": "drafts"}
        with pytest.raises(Refused):
            driver.command("approve")

        driver.read(driver.queue())
        assert [driver.segment(each).verdict for each in ("de", "fr", "nl")] == ["pass", "pass", "hold"]
        driver._ids = count(10_000)
        driver.refunds(11, paid=50, language="nl")
        driver.step()
        assert driver.segment("nl").stage == "drafts"


def test_readings_of_tasks_from_before_the_upgrade_move_a_bad_agent_down(tmp_path, clock):
    restore("evidence-0001", path := str(tmp_path / "greenroom.db"))
    with Driver(path, clock) as driver:
        driver.rollout, driver.file = Rollout(driver.database, "recounted", clock), parse_contract(CONTRACT)
        driver.read(driver.queue(), same=False)
        driver.step()
        assert driver.segment("de").stage == "drafts"
