import json
import time
from datetime import UTC, datetime

from shadow.times import DAY
from tests.driver import Driver
from tests.samples.traffic import write_contract
from tests.servers.greenroom import eventually
from tests.servers.help_desk import HelpDesk

SECRET = "whsec_" + "c2VjcmV0" * 5


def test_two_replicas_that_were_down_at_the_due_time_store_and_send_one_report(postgres_url, clock, serve, tmp_path):
    due = datetime.fromtimestamp(time.time() - DAY, UTC)
    drift = {"day": ("mon", "tue", "wed", "thu", "fri", "sat", "sun")[due.weekday()], "hour": due.hour}
    with HelpDesk() as channel, Driver(postgres_url, clock) as driver:
        notify = [{"webhook": channel.url, "secret": "${SECRET}", "events": ["drift_report"]}]
        contract = write_contract(tmp_path, drift=drift, notify=notify, outcome_window="1h")
        clock.now = time.time() - 3 * DAY
        driver.serve(contract.read_text())
        # Enough that both replicas are building the report at once.
        driver.traffic(1500, 0.5)

        replicas = [serve(contract, "--db", postgres_url, SECRET=SECRET, GREENROOM_STEP_EVERY="0.05") for _ in "ab"]
        eventually(lambda: channel.requests and not driver.messages())
        for replica in replicas:
            assert replica.ready().stop() == 0
        # It looks for due reports as it starts, and finishes that before it stops.
        [stored] = replicas[0].start().ready().get("rollouts/replies/drift")
        assert replicas[0].get(f"rollouts/replies/drift/{stored['id']}")["candidate"]["tasks"] == 1500
        assert replicas[0].stop() == 0

        assert [json.loads(each.body)["report"] for each in channel.requests] == [stored["id"]]
        assert (len(driver.events("drift_report")), driver.messages()) == (1, [])
        assert not any("Traceback" in replica.log for replica in replicas)
