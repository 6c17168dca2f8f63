"""Drives one rollout in process, on a real database and a clock that the test moves.

with Driver(database_url, clock) as driver:
    driver.serve(SIMPLE, outcome_window="1h")
    driver.traffic(100, quality=0.95, language="de")
    driver.step()
    assert driver.segment("de").stage == "drafts"
"""

import json
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from rollout.contract.loader import parse_contract
from rollout.grants.grants import Redemption, open_grants, redeem
from rollout.ladder.commands import Order
from rollout.ladder.revisions import loosen
from rollout.migrations import open_database
from rollout.readings.queue import wanted_readings
from rollout.reports.report import build_report
from rollout.rollout import Rollout
from shadow.records.parsing import parse_value
from shadow.times import parse_duration
from tests.sql import run_sql

#: Twenty flawless tasks prove its gate, and eleven failures in a row raise its alarm.
SIMPLE = """
name: replies
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.8}]
stages:
  - {name: shadow, mode: shadow}
  - {name: drafts, mode: draft}
  - {name: canary, mode: live, budget: unlimited, percent: 10, min_live: 0}
"""

#: A ladder with everything on it: times to stand, an approval, and stages that list only some segments.
SUPPORT = """
name: support-replies
agent: {kind: recorded, version: v1}
gates:
  - {metric: unchanged, at_least: 0.6}
  - {metric: discarded, at_most: 0.15}
tools:
  lookup_order: {effect: read, url: "https://orders.example.com/lookup"}
  refund:
    effect: write
    amount: amount
    max_amount: 200
    never_above: 5000
    target: {argument: customer, task: input.account.id}
    ignore: [note]
vetoes:
  - {kind: unauthorised_commitment, when: "contains(decision.text || '', 'we guarantee')"}
stages:
  - {name: shadow, mode: shadow, gates: [{metric: agreed, at_least: 0.5}]}
  - {name: drafts, mode: draft, lasts: 7d}
  - {name: canary, mode: live, percent: 10, pick_by: task, languages: [de], cohorts: [free], approval: true,
     budget: {actions: 50, amount: 500, per: 1d}, tools: {refund: {max_amount: 25}}, lasts: 3d, min_live: 0}
  - {name: wider, mode: live, percent: 25, languages: [de, en], cohorts: [free, small],
     budget: {actions: 500, amount: 5000, per: 1d}, min_live: 0}
  - {name: everyone, mode: live, review_percent: 5, budget: {actions: 5000, per: 1d}}
"""

#: Live from the start, with both outputs. Next to no task is kept for review, so a test can count on being picked.
LIVE = """
name: refunds
agent: {kind: recorded, version: v1}
gates: [{metric: unchanged, at_least: 0.8}]
outputs: {drafts: drafts, actions: actions}
notify: [{topic: notices}]
start_at: canary
tools:
  lookup: {effect: read}
  refund: {effect: write, amount: amount, max_amount: 200, never_above: 5000}
stages:
  - {name: drafts, mode: draft}
  - {name: canary, mode: live, budget: unlimited, review_percent: 0.0001}
"""

DRAFT = "Your parcel left our warehouse today and is on its way."
#: The draft with one word changed, which takes a reading, and a reply that keeps nothing of it.
REWORDED = "Your parcel left our depot today and is on its way."
REWRITTEN = "Please call us."


@cache
def _new_sqlite_file():
    """Copying it costs far less than making the tables."""
    with TemporaryDirectory() as folder:
        open_database(file := Path(folder, "new.db")).close()
        return file.read_bytes()


class Driver:
    def __init__(self, database_url, clock):
        if "://" not in str(database_url) and not Path(database_url).exists():
            Path(database_url).write_bytes(_new_sqlite_file())
        self.database, self.clock = open_database(database_url, upgrade=True), clock
        self._ids = count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.close()

    def serve(self, contract=SIMPLE, **changes):
        """Put a contract and its terms in force. Keywords replace its top-level keys. Wider limits still wait."""
        self.propose(contract, **changes)
        if self.rollout.in_force()[1] != self.file.contract:
            with self.rollout.transaction() as tx:
                loosen(tx)

    def revise(self, **changes):
        self.serve(json.dumps(self.file.document), **changes)

    def propose(self, contract=None, **changes):
        """Serve a contract, or the last one, as a service does: what it loosens waits for approval."""
        file = self._read(contract or json.dumps(self.file.document), changes)
        self.rollout = Rollout.serve(self.database, file, self.clock)

    def replay(self, contract=SIMPLE, **records):
        file = self._read(contract, {})
        self.rollout = Rollout.replay(self.database, file, [self.batch(**records)], clock=self.clock)

    def batch(self, **records):
        """Events by kind (`tasks=[...]`), as dicts or bytes, through the contract's mapping."""
        mapper, batch = Mapper(self.file.contract.inputs, self.file.contract.outcomes), Batch()
        for kind, events in records.items():
            for index, event in enumerate(events):
                mapper.read(kind, event, f"{kind}[{index}]", batch)
        return batch

    def feed(self, **records):
        self.rollout.ingest(self.batch(**records))

    def generate(self, tasks, quality=1.0, *, version=None, **fields):
        """Records by kind. A share `quality` of the drafts is sent unchanged, evenly spread; the rest is discarded.

        With `quality=None` no outcome comes. Other keywords are fields of the tasks.
        """
        ids = [f"t{next(self._ids)}" for _ in range(tasks)]
        return {
            "tasks": [{"id": id, **fields} for id in ids],
            "decisions": [{"task_id": id, "version": version, "text": DRAFT} for id in ids],
            "outcomes": [] if quality is None else _outcomes(ids, quality),
        }

    def traffic(self, tasks, quality=1.0, **fields):
        """Feed what `generate` makes, and give the ids."""
        records = self.generate(tasks, quality, **fields)
        self.feed(**records)
        return [task["id"] for task in records["tasks"]]

    def answer(self, ids, quality=1.0):
        """Feed the outcomes of earlier tasks."""
        self.feed(outcomes=_outcomes(ids, quality))

    def reworded(self, tasks, **fields):
        """Feed tasks whose replies need a reading, and give the ids."""
        ids = self.traffic(tasks, None, **fields)
        self.feed(outcomes=[{"task_id": id, "text": REWORDED} for id in ids])
        return ids

    def refunds(self, tasks, paid=5, customer=None, **fields):
        """Feed tasks on which the agent would refund 5, and the person sends its reply and refunds `paid`."""
        records = self.generate(tasks, **fields)
        for decision, outcome in zip(records["decisions"], records["outcomes"], strict=True):
            decision["actions"], outcome["actions"] = [refund(5, customer=customer)], [refund(paid, customer=customer)]
        self.feed(**records)

    def queue(self, limit=1000, version=None):
        """The ids of the tasks that the queue of readings hands out."""
        with self.rollout.view() as view:
            return [each.task_id for each in wanted_readings(view, version, limit).tasks]

    def read(self, ids, same=True, by="reader", **fields):
        self.feed(reviews=[{"task_id": id, "by": by, "checks": {"same_meaning": same}, **fields} for id in ids])

    def admit(self, task=None, **decision):
        """Ask about one task, a new one unless it has an `id`. Keywords are fields of the decision."""
        return self.admit_all([(task or {}, decision)])[0]

    def admit_all(self, pairs):
        """Ask about pairs of a task and its decision in one turn, and give the answers."""
        asked = []
        for task, decision in pairs:
            id = task.get("id") or f"t{next(self._ids)}"
            decision = {"task_id": id, "text": DRAFT} | decision
            asked.append((parse_value("tasks", task | {"id": id}), parse_value("decisions", decision)))
        return self.rollout.admit(asked)

    def redeem(self, grant):
        return self.rollout.redeem(grant, "dispatcher")

    def receipt(self, task_id, status="done", **fields):
        self.feed(receipts=[{"task_id": task_id, "status": status, **fields}])

    def carry_out(self, status="done"):
        """Redeem every open grant and post its receipt, as a dispatcher would. Gives the ids of their tasks."""
        with self.rollout.transaction() as tx:
            grants = [each for each in open_grants(tx) if each.expires_at > tx.now]
            answers = redeem(tx, [Redemption(each.id, "dispatcher") for each in grants])
            used = [each for each, answer in zip(grants, answers, strict=True) if isinstance(answer, dict)]
        self.feed(receipts=[{"task_id": each.task_id, "grant": each.id, "status": status} for each in used])
        return [each.task_id for each in used]

    def messages(self, *types):
        """What waits in the outbox, oldest first, or only that of these types (`draft`, `grant`, a notice)."""
        with self.rollout.view() as view:
            rows = run_sql(view.db, "SELECT body FROM outbox WHERE rollout = ? ORDER BY at", view.state.id)
        bodies = [json.loads(body) for (body,) in rows]
        return [each for each in bodies if each["type"] in types or not types]

    def step(self):
        self.rollout.step()

    def wait(self, duration):
        """Move the clock by `3d` or `15m`, and take a step."""
        self.clock.advance(parse_duration(duration))
        self.step()

    def command(self, name, by="operator", reason="the test asks for it", **order):
        return self.rollout.command(name, by, Order(reason=reason, **order))

    def report(self, version=None):
        with self.rollout.view() as view:
            return build_report(view, version)

    def counts(self, version=None):
        """The report's counts that are not 0."""
        return {name: number for name, number in self.report(version).counts.items() if number}

    def segment(self, language="und", cohort="default", *, version=None):
        return {(each.language, each.cohort): each for each in self.report(version).segments}[language, cohort]

    def places(self, version=None):
        """Each segment's stage, as `{"de/free": "drafts"}`."""
        return {f"{each.language}/{each.cohort}": each.stage for each in self.report(version).segments}

    def open_stages(self, version=None):
        return [stage.name for stage in self.report(version).stages if stage.open]

    def events(self, *names):
        """The audit log from its start, or only the events of these names."""
        sql = "SELECT event, actor, details FROM audit WHERE rollout = ? ORDER BY number"
        with self.rollout.view() as view:
            rows = run_sql(view.db, sql, view.state.id)
        events = [{"event": event, "actor": actor, **json.loads(details)} for event, actor, details in rows]
        return [each for each in events if each["event"] in names or not names]

    def _read(self, contract, changes):
        self.file = parse_contract(json.dumps(YAML(typ="safe").load(contract) | changes))
        return self.file


def refund(amount=5, **arguments):
    return {"tool": "refund", "arguments": {"amount": amount, **arguments}}


def live_stages(**canary):
    """The stages of `LIVE`, with more settings for its canary."""
    return [
        {"name": "drafts", "mode": "draft"},
        {"name": "canary", "mode": "live", "budget": "unlimited", "review_percent": 0.0001} | canary,
    ]


def _outcomes(ids, quality):
    def good_among(first):
        return round(first * quality)

    return [
        {"task_id": id, "text": DRAFT if good_among(n + 1) > good_among(n) else REWRITTEN} for n, id in enumerate(ids)
    ]
