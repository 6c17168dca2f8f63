"""Writes this schema's databases into this folder. Run it when a release has a new migration:

.venv/bin/pytest tests/released/keep.py
"""

import gzip
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from rollout.access.tokens import Holder, add_token
from rollout.applying.allowances import set_allowance
from rollout.contract.allowance import Allowance
from rollout.drift.occasions import make_due_reports
from rollout.migrations import HEAD
from tests.driver import DRAFT, LIVE, REWORDED, Driver, live_stages, refund
from tests.released.reading import findings
from tests.servers.greenroom import run
from tests.servers.postgres import PROGRAMS
from tests.test_agent_examples import EXAMPLES


def test_keep(database_url, clock):
    kind = "postgres" if "://" in database_url else "sqlite"
    dump = Path(__file__).with_name(f"{HEAD}.{kind}.sql.gz")
    if dump.exists():
        pytest.skip(f"{dump.name} is kept already, and never written again")
    for command in ("suite", "bias"):
        run(command, "run", "contract.yaml", f"--db={database_url}", cwd=EXAMPLES / "support-agent")
    with Driver(database_url, clock) as driver:
        write_history(driver)
        found = {"now": clock.now, "findings": findings(driver.database, clock)}
    dump.with_name(f"{HEAD}.{kind}.json").write_text(json.dumps(found, indent=1) + "\n")
    dump.write_bytes(gzip.compress("\n".join(statements(database_url)).encode(), mtime=0))


def write_history(driver):
    driver.serve(name="replies", outcome_window="1h")
    for _ in range(2):
        first, second, *_ = driver.traffic(20, language="de")
        driver.traffic(6, 0.5, language="fr", cohort="free")
        driver.wait("4d")
    driver.feed(
        tasks=[{"id": "edited", "input": "Wo bleibt mein Päckchen? 📦"}, {"id": "unreadable", "at": "never"}],
        decisions=[{"task_id": "edited", "text": DRAFT}],
        outcomes=[{"task_id": "edited", "text": REWORDED}, {"task_id": "early", "text": DRAFT}],
        signals=[{"task_id": first, "name": "reopened"}],
        reviews=[{"task_id": second, "by": "reviewer", "correct": False, "veto": "wrong_target"}],
    )
    driver.read(driver.reworded(3, language="nl", thread="one")[:2])
    make_due_reports(driver.rollout)

    driver.serve(LIVE, stages=live_stages(budget={"actions": 3, "per": "1d"}))
    driver.admit(actions=[refund(5)])
    driver.carry_out()
    driver.admit({"id": "held"}, actions=[refund(300)])
    driver.admit({"id": "open"}, actions=[refund(7)])
    with driver.database.write() as db:
        add_token(db, Holder(name="desk", role="viewer"), "admin", driver.clock.now)
        limited = Holder(name="refunds-ci", role="operator", rollouts=["refunds"], expires_in="90d")
        add_token(db, limited, "admin", driver.clock.now)
    set_allowance(driver.database, Allowance(rollout="vouchers", reads=["vouchers.*"]), "admin", driver.clock.now)


def statements(url):
    if "://" not in url:
        with closing(sqlite3.connect(url)) as connection:
            return list(connection.iterdump())
    text = subprocess.check_output(
        [PROGRAMS.resolve() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", url], text=True
    )
    return [line for line in text.splitlines() if not line.startswith(("\\restrict", "\\unrestrict", "--"))]
