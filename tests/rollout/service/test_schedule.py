from rollout.service.schedule import Controller
from tests.driver import Driver
from tests.servers.greenroom import eventually
from tests.sql import run_sql


def test_the_controller_finds_an_edited_audit_row_when_it_starts(tmp_path, clock):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve()
        with driver.database.write() as db:
            run_sql(db, "UPDATE audit SET actor = 'someone else' WHERE number = 1")

        with Controller([driver.rollout], every=60).running():
            vetoes = eventually(lambda: driver.report().vetoes)

    assert [veto.kind for veto in vetoes] == ["record_tampering"]
