"""A failover, and a pooler, with the real servers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from fastapi.testclient import TestClient

from rollout.api import create_app
from shadow.errors import InputError, Unavailable
from shadow.store.database import Database
from tests.conftest import running
from tests.driver import LIVE, Driver, refund
from tests.servers.greenroom import TOKEN, eventually
from tests.servers.postgres import USER, PgBouncer, Standby
from tests.servers.server import HOST, free_port
from tests.sql import sql_value


def shown(url, setting):
    with closing(Database(url)) as database, database.read() as db:
        return sql_value(db, f"SHOW {setting}")


def fence(server, read_only="on"):
    """As a cluster manager does to a primary that it replaces. The connections stay."""
    with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
        connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {read_only}")
        connection.execute("SELECT pg_reload_conf()")
        eventually(lambda: connection.execute("SHOW transaction_read_only").fetchone() == (read_only,))


def test_a_halt_follows_the_primary_and_readiness_waits_for_one(postgres, postgres_url, clock):
    name = postgres_url.rpartition("/")[2]
    with running(Standby(postgres)) as first:
        first.promote()
        with running(Standby(first)) as second:
            both = f"postgresql://{USER}@{HOST}:{first.port},{HOST}:{second.port}/{name}"
            with Driver(both, clock) as driver:
                driver.serve(LIVE)
                api = TestClient(create_app(driver.database, [driver.rollout], TOKEN))
                api.headers["Authorization"] = f"Bearer {TOKEN}"
                with driver.database.read(), driver.database.read(), driver.database.read():
                    pass  # Three connections for the pool to keep.
                second.catch_up()
                with pytest.raises(InputError, match="primary only"):
                    Database(f"{both}?target_session_attrs=prefer-standby")
                with pytest.raises(Unavailable, match="read-only; name the primary"):
                    shown(second.url(name), "port")

                fence(first)
                assert (api.get("/readyz").status_code, driver.database.is_reachable) == (503, False)
                second.promote()
                assert (api.get("/readyz").status_code, driver.database.is_reachable) == (200, True)

                # And back, this time with no look in between that would empty the pool.
                fence(first, "off")
                fence(second)
                assert api.post("/v1/rollouts/refunds/halt", json={"reason": "a test"}).status_code == 200
                with Driver(first.url(name), clock) as beside, beside.database.read() as db:
                    assert sql_value(db, "SELECT stopped FROM ladders") == "halted"


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://{user}@{host}:{gone},{host}:{port}/postgres",
        "postgres://{user}:a/b%2C,c@[::1]:{gone},{host}:{port}/postgres?target_session_attrs=read-write",
        "postgresql://{user}@%2Fno%2Fsockets,{host}:{port}/postgres?target_session_attrs=primary",
        "postgresql:///postgres?user={user}&host={host},{host}&port={gone},{port}",
        "postgresql://{user}@/postgres?host=/no/sockets,{host}&port={port}",
        "postgresql+psycopg://{user}@/postgres?host={host}:{gone}&host={host}:{port}",
    ],
)
def test_a_url_may_name_several_hosts(postgres, form):
    assert shown(form.format(user=USER, host=HOST, port=postgres.port, gone=free_port()), "port") == str(postgres.port)


def test_a_failure_names_every_host_and_no_password():
    ports = free_port(), free_port()
    with pytest.raises(Unavailable, match=f"port {ports[0]} failed.*port {ports[1]} failed") as raised:
        shown(f"postgresql://{USER}:hunter2@{HOST}:{ports[0]},{HOST}:{ports[1]}/x?password=hunter2", "port")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("location", ["host=a,b dbname=x password=hunter2", "postgresql://u:hunter2@a:1,[b/x"])
def test_what_is_no_url_is_refused_without_its_password(location):
    with pytest.raises(InputError, match="URL cannot be read") as raised:
        Database(location)
    assert "hunter2" not in str(raised.value)


def test_behind_pgbouncer_each_transaction_has_its_settings_and_a_grant_is_made_once(postgres, postgres_url, clock):
    with running(PgBouncer(postgres)) as pooler:
        url = pooler.before(postgres_url)
        with Driver(url, clock) as one, Driver(url, clock) as other, ThreadPoolExecutor(4) as threads:
            for begin in (one.database.read, one.database.write):
                with begin() as db:
                    assert (sql_value(db, "SHOW idle_in_transaction_session_timeout"), sql_value(db, "SHOW jit")) == (
                        "1min",
                        "off",
                    )

            one.serve(LIVE)
            other.serve(LIVE)
            # Often enough for the driver to prepare its statements, if it were let.
            asked = [(driver, f"t{number}") for number in range(8) for driver in (one, other)]
            grants = list(threads.map(lambda each: each[0].admit({"id": each[1]}, actions=[refund()]).grant, asked))
            assert None not in grants
            assert grants[::2] == grants[1::2]
            assert other.redeem(grants[0])["task_id"] == "t0"
            one.step()
            assert not one.rollout.verify_audit().breaks
