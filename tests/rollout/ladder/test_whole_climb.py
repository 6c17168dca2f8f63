"""A full ladder in simulated time, on generated traffic of 2,000 tasks a day."""

from random import Random

import pytest

from shadow.times import DAY, HOUR
from tests.driver import DRAFT, REWORDED, REWRITTEN

pytestmark = pytest.mark.long

CONTRACT = """
name: help-desk
agent: {kind: recorded, version: december}
inputs:
  tasks:
    where: "author.role == 'customer'"
    fields: {id: message.id, at: message.created_at, thread: ticket.id, input: "@",
             language: ticket.locale, cohort: account.plan, subject: account.id}
  outcomes:
    where: "author.role == 'staff'"
    fields: {thread: ticket.id, at: message.created_at, text: message.body, status: draft_state}
    values: {status: {sent_as_is: unchanged, thrown_away: discarded}}
outputs: {drafts: desk.drafts, actions: desk.actions}
compare: {format: email}
gates: [{metric: unchanged, at_least: 0.6}, {metric: discarded, at_most: 0.15}]
tools:
  lookup_order: {effect: read, url: "https://orders.example.com/lookup"}
  refund: {effect: write, amount: amount, max_amount: 200, never_above: 5000, ignore: [note],
           target: {argument: customer, task: input.account.id}, once_per: {argument: order, per: 30d}}
vetoes:
  - {kind: unauthorised_commitment, when: "contains(decision.text || '', 'we guarantee')"}
stages:
  - {name: shadow, mode: shadow, gates: [{metric: agreed, at_least: 0.5}]}
  - {name: drafts, mode: draft, lasts: 7d}
  - {name: canary, mode: live, percent: 10, pick_by: task, languages: [de], cohorts: [free], approval: true,
     budget: {actions: 50, amount: 500, per: 1d}, tools: {refund: {max_amount: 25}}, lasts: 3d}
  - {name: wider, mode: live, percent: 25, languages: [de, en], cohorts: [free, small],
     budget: {actions: 500, amount: 5000, per: 1d}}
  - {name: everyone, mode: live, review_percent: 5, budget: {actions: 5000, per: 1d}}
"""
SEGMENTS = [("de", "free"), ("de", "small"), ("en", "free"), ("en", "small"), ("fr", "big")]
TASKS_A_DAY, ROUND = 2000, 6 * HOUR


class Desk:
    """Customers write and the agents decide. Grants are carried out, and a round later people answer and read."""

    def __init__(self, driver):
        self.driver, self.random, self.tickets, self.unanswered = driver, Random(1), 0, []

    def run(self, versions, until, days):
        """Gives the days that it took."""
        driver, began = self.driver, self.driver.clock.now
        while not until(report := driver.report()):
            assert driver.clock.now - began < days * DAY, [each.reason for each in report.segments]
            if any(stage.wants_approval for stage in report.stages):
                driver.command("approve")
            self.round(versions)
        return (driver.clock.now - began) / DAY

    def round(self, versions):
        driver = self.driver
        driver.feed(outcomes=[self.reply(task) for task in self.unanswered])
        for version in versions:
            driver.read(driver.queue(version=version), version=version)
        driver.step()
        tasks = [self.task() for _ in range(int(TASKS_A_DAY * ROUND / DAY))]
        driver.feed(tasks=tasks, decisions=[self.decision(task, each) for task in tasks for each in versions])
        done = set(driver.carry_out())
        self.unanswered = [task for task in tasks if task["message"]["id"] not in done]
        driver.clock.advance(ROUND)

    def task(self):
        self.tickets += 1
        language, plan = self.random.choice(SEGMENTS)
        return {
            "author": {"role": "customer"},
            "message": {"id": f"m{self.tickets}", "created_at": self.driver.clock.now},
            "ticket": {"id": f"ticket{self.tickets}", "locale": language},
            "account": {"id": f"account{self.random.randrange(20_000)}", "plan": plan},
        }

    def decision(self, task, version):
        arguments = {"customer": task["account"]["id"], "order": task["ticket"]["id"], "amount": 20}
        actions = [{"tool": "refund", "arguments": arguments}] if self.random.random() < 0.1 else []
        return {"task_id": task["message"]["id"], "version": version, "text": DRAFT, "actions": actions}

    def reply(self, task):
        replies = [(DRAFT, "sent_as_is"), (REWORDED, "edited"), (REWRITTEN, "thrown_away")]
        [(body, state)] = self.random.choices(replies, [0.8, 0.15, 0.05])
        message = {"created_at": self.driver.clock.now - 1, "body": body}
        return {"author": {"role": "staff"}, "ticket": task["ticket"], "message": message, "draft_state": state}


def all_at_the_top(report):
    return [each.stage for each in report.segments] == ["everyone"] * len(SEGMENTS)


def test_a_good_agent_reaches_everyone_in_every_segment_and_a_new_prompt_takes_over_within_two_days(on_sqlite):
    driver, desk = on_sqlite, Desk(on_sqlite)
    driver.serve(CONTRACT)
    climb = desk.run(["december"], until=all_at_the_top, days=30)
    assert climb > 7 + 3
    for segment in SEGMENTS:
        climbed = [each["stage"] for each in driver.events("promoted") if (each["language"], each["cohort"]) == segment]
        assert climbed == ["drafts", "canary", "wider", "everyone"]
    assert [each["stage"] for each in driver.events("approved")] == ["canary"]

    driver.revise(agent={"kind": "recorded", "version": "january", "prompt": "shorter", "succeeds": "december"})
    upgrade = desk.run(["december", "january"], until=all_at_the_top, days=2)
    assert {each.version: each.role for each in driver.report().versions} == {"december": "idle", "january": "agent"}
    assert driver.counts("january")["live"] > 0
    assert not driver.events("demoted", "veto")
    print(f"every segment at everyone after {climb} days; the new prompt took over in {upgrade} days")
