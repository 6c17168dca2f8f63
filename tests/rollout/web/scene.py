"""Three rollouts with something on every page: `replies` waits for approval, `refunds` is live, `empty` is new."""

import json
import time

from rollout.assurance.drills.results import Drill
from rollout.assurance.results import Ending
from rollout.assurance.runs.run import claim, store
from rollout.drift.occasions import make_due_reports
from shadow.times import DAY
from tests.driver import DRAFT, LIVE, REWORDED, SIMPLE, refund

#: Markup, template syntax, a formula and a terminal escape.
HOSTILE = '=1+1<img src=x onerror=alert(1)>"></textarea>{{ 7*191 }}\x1b[31m'
#: As much of that as an id may hold.
HOSTILE_ID = '=1+1<img src=x>"&{{ 7*191 }}/../?#'
LONG_ID = "ticket" + "0123456789" * 12
ARABIC = "مرحبًا، تم شحن طلبك رقم 4471 اليوم وسيصل خلال ثلاثة أيام."

STAGES = [
    {"name": "shadow", "mode": "shadow"},
    {"name": "drafts", "mode": "draft", "approval": True},
    {"name": "canary", "mode": "live", "percent": 10, "budget": {"actions": 50, "cost": 5, "per": "1d"}},
]


def set_scene(driver, folder):
    """Gives the paths of the contracts. The driver is left on `refunds`, with its clock at the present."""
    paths = []

    def serve(contract, **changes):
        driver.serve(contract, **changes)
        paths.append(folder / f"{driver.rollout.name}.yaml")
        paths[-1].write_text(json.dumps(driver.file.document))

    driver.clock.now = time.time() - 8 * DAY
    serve(SIMPLE, name="empty")
    serve(SIMPLE, stages=STAGES, outcome_window="1h")
    for _ in range(2):
        driver.traffic(20, language="de", cohort="free")
        driver.traffic(4, 0.75, language="fr", cohort="free")
        driver.clock.advance(4 * DAY - 60)
    driver.feed(
        tasks=[{"id": "unread", "input": HOSTILE, "language": "nl", "cohort": "free"}],
        decisions=[{"task_id": "unread", "text": f"{DRAFT} {HOSTILE}"}],
        outcomes=[{"task_id": "unread", "text": f"{REWORDED} {HOSTILE}"}],
    )
    _answered(driver, HOSTILE_ID, HOSTILE, HOSTILE, f"{HOSTILE} and more", language="en", cohort=HOSTILE_ID)
    _answered(driver, LONG_ID, "أين طلبي؟", ARABIC, ARABIC.replace("ثلاثة", "خمسة"), language="ar", cohort="free")
    _answered(driver, "newest", "Where is my parcel?", DRAFT, REWORDED, language="fr", cohort="free")
    driver.feed(tasks=[{"id": "unreadable", "at": HOSTILE}])
    driver.step()
    _drilled(driver)
    make_due_reports(driver.rollout)

    serve(LIVE)
    driver.admit({"id": "went"}, actions=[refund(5)])
    driver.carry_out()
    driver.redeem(driver.admit({"id": LONG_ID}, actions=[refund(5)]).grant)
    driver.admit({"id": HOSTILE_ID}, text=HOSTILE, actions=[refund(300, note=HOSTILE)])
    return paths


def _answered(driver, id, asked, draft, sent, **task):
    driver.clock.advance(1)
    driver.feed(
        tasks=[{"id": id, "input": asked, **task}],
        decisions=[{"task_id": id, "text": draft, "actions": [refund(5, note=asked)]}],
        outcomes=[{"task_id": id, "text": sent, "actions": [refund(7, note=asked)]}],
    )


def _drilled(driver):
    found = {"result": "pass", "reason": HOSTILE}
    conditions = {"name": "replies", "version": "v1", "model": None, "prompt": None, "knowledge": None}
    drill = Drill(**conditions, passed=True, summary="all hold", guardrails=[], revocation=found, notes=[HOSTILE])
    run = claim(driver.rollout, driver.file, "drill", [])
    store(driver.rollout, run, Ending(True, drill.summary, drill.model_dump_json(), None))
