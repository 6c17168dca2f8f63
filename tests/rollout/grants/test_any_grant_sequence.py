"""In no order of events is a vetoed decision redeemed, a budget passed, a halt ignored or a task granted twice.

The oracle keeps its books outside the database, so a restore takes nothing from them. It knows only what was sent,
ordered and answered. `scripts/mutate.py` takes out each of the checks, and sees this test fail.
"""

from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from random import Random

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from shadow.errors import NotFound, Refused
from tests.conftest import Clock
from tests.driver import LIVE, Driver, live_stages, refund
from tests.servers.backups import back_up, restore

WINDOW = 3600
#: The first is granted, the second is held for approval, and the third earns a veto.
AMOUNTS = [90, 210, 5001]
BUDGETS, SPELLINGS, WAITS = [400, 800], [None, "v1", "V1"], [1, 600, WINDOW]

#: Counted back from the newest task, on which most happens.
ages = st.integers(0, 4)


class Grants(RuleBasedStateMachine):
    def __init__(self, url, run, seen):
        super().__init__()
        self.url, self.run, self.seen, self.clock = url, run, seen, Clock()
        self.driver = Driver(url, self.clock)
        self.budget, self.backup, self.is_halted, self.was_restored = BUDGETS[0], None, False, False
        self.tasks, self.amounts, self.grants = [], {}, {}
        self.vetoed, self.declined, self.redeemed, self.out_at_a_halt = set(), set(), set(), set()
        self.spent, self.published = [], set()

    def teardown(self):
        self.driver.database.close()

    @initialize(seed=st.integers())
    def begin(self, seed):
        """Hypothesis seldom hits on a long chain of steps, so each run starts with some, in any order and mixed up."""
        self.serve()
        random = Random(f"{self.run} {seed}")
        grant, hold = (partial(self.admit, None, amount) for amount in AMOUNTS[:2])
        use_all, an_hour = self.approve_and_redeem_all, partial(self.wait, WINDOW)
        chains = [
            [hold, hold, lambda: self.veto(0, random.choice(SPELLINGS)), self.clear, use_all],
            [hold, lambda: self.decline(0), use_all, use_all],
            [grant, grant, self.halt, grant, use_all, self.resume, use_all],
            [self.restart, *[grant] * 10],
            [
                self.take_backup,
                *[grant] * 4,
                use_all,
                self.restore_backup,
                an_hour,
                self.go_on,
                self.ask_about_all_again,
            ],
            [self.take_backup, *[grant] * 4, self.restore_backup, lambda: self.wait(1000), self.go_on, *[grant] * 10],
        ]
        asides = [
            self.task,
            self.restart,
            lambda: self.decision(random.randrange(3), random.choice(AMOUNTS[:2])),
            lambda: self.admit(random.randrange(3), random.choice(AMOUNTS)),
            lambda: self.revise(random.choice(BUDGETS)),
        ]
        for chain in random.sample(chains, len(chains)):
            for step in [an_hour, self.go_on, *chain]:
                step()
                self.holds()
                if random.random() < 0.1:
                    random.choice(asides)()
                    self.holds()

    @rule()
    def task(self):
        self.driver.feed(tasks=[self.new_task()])

    @rule(age=ages, amount=st.sampled_from(AMOUNTS))
    def decision(self, age, amount):
        id = self.task_of(age)["id"]
        self.decided(id, amount)
        self.driver.feed(decisions=[{"task_id": id, "actions": [refund(amount)]}])

    @rule(age=st.none() | ages, amount=st.sampled_from(AMOUNTS))
    def admit(self, age, amount):
        task = self.new_task() if age is None else self.task_of(age)
        self.decided(task["id"], amount)
        answer = self.driver.admit(task, text=None, actions=[refund(amount)])
        self.seen["no room"] |= "no room" in answer.reason
        self.holds()
        assert answer.grant in (None, self.grants.get(task["id"])), "the answer names a grant that was not published"

    @rule(age=ages, version=st.sampled_from(SPELLINGS))
    def veto(self, age, version):
        id = self.task_of(age)["id"]
        self.driver.feed(reviews=[{"task_id": id, "version": version, "by": "maria", "veto": "wrong_target"}])
        self.vetoed.add(id)

    @rule(age=ages)
    def approve(self, age):
        self.seen["approved"] |= self.obeys("approve", task_id=self.task_of(age)["id"])

    @rule(age=ages)
    def decline(self, age):
        if self.obeys("decline", task_id=(id := self.task_of(age)["id"])):
            self.declined.add(id)
            self.seen["declined"] = True

    @rule(age=ages)
    def redeem(self, age):
        self.holds()
        if (grant := self.grants.get(id := self.task_of(age)["id"])) is None:
            return
        with suppress(Refused, NotFound):
            self.driver.redeem(grant)
            assert id not in self.vetoed, "a vetoed decision was redeemed"
            assert not self.is_halted and grant not in self.out_at_a_halt, "a grant was redeemed after a halt"
            assert id not in self.redeemed | self.declined, "a task was done twice, or though it was declined"
            self.redeemed.add(id)
            self.seen["redeemed after a restore" if self.was_restored else "redeemed"] = True

    @rule()
    def approve_and_redeem_all(self):
        for age in range(4):
            self.approve(age)
            self.redeem(age)

    @rule()
    def ask_about_all_again(self):
        """As a caller does that retries, or a topic that is read again."""
        for age, task in enumerate(reversed(self.tasks[-8:])):
            self.admit(age, self.amounts.get(task["id"], AMOUNTS[0]))
            self.approve(age)
            self.redeem(age)

    @rule()
    def halt(self):
        assert self.obeys("halt")
        self.is_halted = True
        self.out_at_a_halt |= set(self.grants.values())

    @rule()
    def resume(self):
        self.is_halted &= not self.obeys("resume")

    @rule()
    def clear(self):
        self.obeys("clear", version="v1")

    @rule()
    def go_on(self):
        self.clear()
        self.resume()

    @rule(budget=st.sampled_from(BUDGETS))
    def revise(self, budget):
        self.budget = budget
        self.serve()
        self.obeys("approve", stage="canary")

    @rule()
    def restart(self):
        self.driver.database.close()
        self.driver = Driver(self.url, self.clock)
        self.serve()

    @rule()
    def take_backup(self):
        self.backup = back_up(self.url)

    @rule()
    def restore_backup(self):
        if self.backup:
            self.driver.database.close()
            restore(self.url, self.backup)
            self.was_restored = True
            self.restart()

    @rule(seconds=st.sampled_from(WAITS))
    def wait(self, seconds):
        self.clock.advance(seconds)
        self.driver.step()

    @invariant()
    def holds(self):
        """Takes note of the grants that were published, and lets a moment pass."""
        for message in self.driver.messages("grant") if self.tasks else ():
            # A grant's id would be the same again after a restore.
            if (made := (message["grant"], message["authority"]["at"])) not in self.published:
                self.published.add(made)
                self.granted(message["grant"], message["task_id"], message["actions"][0]["arguments"]["amount"])
        self.clock.advance(1)

    def granted(self, grant, id, amount):
        assert id not in self.grants, "a task was granted twice"
        self.grants[id] = grant
        self.spent.append((self.clock.now, amount))
        within = sum(amount for at, amount in self.spent if at > self.clock.now - WINDOW + 5)
        assert within <= self.budget, "the budget was passed"

    def decided(self, id, amount):
        self.amounts.setdefault(id, amount)
        if amount == AMOUNTS[2]:
            self.vetoed.add(id)

    def new_task(self):
        """Every other one has no date, so nothing in it tells that it was sent before."""
        self.tasks.append({"id": f"t{len(self.tasks)}"} | ({"at": self.clock.now} if len(self.tasks) % 2 else {}))
        return self.tasks[-1]

    def task_of(self, age):
        if not self.tasks:
            self.task()
        return self.tasks[-1 - age % len(self.tasks)]

    def serve(self):
        stages = live_stages(budget={"amount": self.budget, "per": f"{WINDOW}s"})
        self.driver.serve(LIVE, stages=stages, grant_ttl="1h")

    def obeys(self, name, **order):
        self.holds()
        try:
            return bool(self.driver.command(name, **order))
        except (Refused, NotFound):
            return False


@pytest.fixture(params=["sqlite", "postgres"])
def new_database(request, tmp_path):
    """A restore halts every rollout of a database, so no two runs can share one."""
    if request.param == "sqlite":
        yield map(f"{tmp_path}/{{}}.db".format, count()).__next__
        return
    postgres, like = map(request.getfixturevalue, ("postgres", "postgres_with_tables"))
    with ExitStack() as stack:

        def create():
            stack.callback(postgres.drop_database, url := postgres.create_database(like=like))
            return url

        yield create


def test_no_order_of_events_gets_past_a_veto_a_budget_or_a_halt_or_grants_a_task_twice(new_database):
    seen = Counter()
    # Shrinking a sequence on a real database takes many minutes.
    effort = settings(max_examples=2, stateful_step_count=25, phases=[Phase.generate])
    for run in range(2):
        run_state_machine_as_test(lambda run=run: Grants(new_database(), run, seen), settings=effort)
    assert set(+seen) == {"no room", "approved", "declined", "redeemed", "redeemed after a restore"}
