"""Generated traffic on a live stage, in which some tickets are reopened."""

import random

from tests.driver import DRAFT, LIVE, live_stages, refund

PEOPLE, FOUR_TIMES = 0.034, 0.144
FIXED = {"metric": "signal:reopened", "within": "1h", "at_most": 0.3}
RATIO = {"metric": "signal:reopened", "within": "1h", "at_most_times_people": 1.5}


class Desk:
    """A help desk beside a rollout whose canary has these gates. Keywords are settings of that stage."""

    def __init__(self, driver, seed, *gates, **canary):
        self.driver, self.chance, self.seed = driver, random.Random(seed), seed
        self.tasks = self.signals = self.live = 0
        self.settings = {"percent": 50, "review_percent": 10, "gates": list(gates)} | canary
        driver.serve(LIVE, stages=live_stages(**self.settings))

    def revise(self, **canary):
        self.settings |= canary
        self.driver.propose(stages=live_stages(**self.settings))

    def work(self, tasks, agent, people=PEOPLE, *, fields=dict, is_guarded=None, answered=1.0, value=None, wait="2h"):
        """Send tasks, and reopen each at the rate of whoever did it. A rate may be a function of the task.

        The agent's decision on a task that `is_guarded` breaks a guardrail. The share `answered` of people's
        tasks leave records.
        """
        driver, chance = self.driver, self.chance
        made = [{"id": f"{self.seed}-{self.tasks + n}", **fields()} for n in range(tasks)]
        decisions = [
            {"task_id": task["id"], "text": DRAFT, "actions": [refund(500)] if is_guarded and is_guarded(task) else []}
            for task in made
        ]
        driver.feed(tasks=made, decisions=decisions)
        live, outcomes, signals = set(driver.carry_out()), [], []
        for task in made:
            is_live = task["id"] in live
            if not is_live and chance.random() >= answered:
                continue
            if not is_live:
                outcomes.append({"task_id": task["id"], "text": DRAFT})
            rate = agent if is_live else people
            if chance.random() < (rate(task) if callable(rate) else rate):
                signals.append({"task_id": task["id"], "name": "reopened", "value": value and value(is_live)})
        driver.feed(outcomes=outcomes, signals=signals)
        self.tasks, self.signals, self.live = self.tasks + tasks, self.signals + len(signals), self.live + len(live)
        self.wait(wait)

    def wait(self, duration):
        """Let time pass while the stream of signals is heard."""
        self.driver.wait(duration)
        self.driver.feed(signals=[{"task_id": "another", "name": "solved", "at": self.driver.clock.now}])
        self.driver.step()

    @property
    def is_moved_down(self):
        return bool(self.driver.events("demoted"))

    @property
    def gate(self):
        return self.driver.segment().gates[-1]
