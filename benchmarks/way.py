"""How many source files one task passes: from Kafka to a verdict, and from `admit` to a receipt.

A file counts if any of its functions is called. Each way is gone twice, and only the second time counts.
"""

import asyncio
import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

from fastapi.testclient import TestClient

from benchmarks.measuring import show
from consumers.kafka.settings import KafkaSettings
from rollout.api import create_app
from rollout.ladder.assessment import assess
from rollout.service.tap import Tap
from tests.driver import DRAFT, LIVE, SIMPLE, Driver, refund
from tests.servers.kafka import Kafka

ROOT = Path(__file__).parent.parent
PACKAGES = ("shadow", "comparators", "consumers", "rollout")
TOKEN = "t" * 40
_called: set[str] = set()


def _note(frame: FrameType, event: str, _: object) -> None:
    if event == "call":
        _called.add(frame.f_code.co_filename)


@contextmanager
def files_passed() -> Iterator[list[str]]:
    _called.clear()
    passed: list[str] = []
    yield passed
    own = (Path(each).relative_to(ROOT) for each in _called.copy() if Path(each).is_relative_to(ROOT))
    passed += sorted(str(each) for each in own if each.parts[0] in PACKAGES)


async def kafka_to_verdict(database: str, kafka: Kafka) -> list[str]:
    topics = {kind: kafka.create_topic() for kind in ("tasks", "decisions", "outcomes")}
    with Driver(database, time.time) as driver:
        driver.serve(SIMPLE, inputs={kind: {"topic": topic} for kind, topic in topics.items()})
        settings = KafkaSettings(kafka.address)
        group = settings.group_of(driver.rollout.name)
        async with Tap(driver.rollout, driver.file.contract, settings).running():
            for _ in range(2):
                with files_passed() as passed:
                    for kind, events in driver.generate(1, language="en").items():
                        kafka.produce(topics[kind], [json.dumps(each).encode() for each in events])
                    while kafka.lag(group, *topics.values()):
                        time.sleep(0.2)
                    with driver.rollout.view() as view:
                        assess(view, view.state.version())
        assert driver.counts()["unchanged"] == 2
    return passed


def admit_to_receipt(database: str) -> list[str]:
    with Driver(database, time.time) as driver:
        driver.serve(LIVE)
        app, refunds = create_app(driver.database, [driver.rollout], TOKEN), "/v1/rollouts/refunds"
        with TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}) as api:
            for id in ("first", "second"):
                with files_passed() as passed:
                    asked = {"task": {"id": id, "language": "en"}, "decision": {"text": DRAFT, "actions": [refund()]}}
                    grant = api.post(f"{refunds}/admit", json=asked).json()["grant"]
                    api.post(f"/v1/grants/{grant}/redeem").raise_for_status()
                    api.post(f"{refunds}/receipts", json={"task_id": id, "grant": grant, "status": "done"})
        assert len(driver.events("receipt")) == 2
    return passed


if __name__ == "__main__":
    threading.setprofile(_note)
    sys.setprofile(_note)
    with TemporaryDirectory() as folder, Kafka() as kafka:
        ways = [
            ("Kafka to a verdict", asyncio.run(kafka_to_verdict(f"{folder}/a.db", kafka)), 33),
            ("admit to a receipt", admit_to_receipt(f"{folder}/b.db"), 30),
        ]
    met = []
    for name, passed, most in ways:
        print(*passed)
        met.append(show(f"files from {name}", len(passed), at_most=most))
    sys.exit(not all(met))
