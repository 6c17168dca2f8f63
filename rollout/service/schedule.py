"""The controller role. Any number of replicas may run it: each step is claimed in the database."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler

from rollout.drift.occasions import make_due_reports
from rollout.rollout import Rollout
from rollout.topics.finding import check_model, update_topics
from rollout.upkeep.erasure import apply_retention
from shadow.errors import Unavailable
from shadow.times import HOUR

log = logging.getLogger(__name__)

#: After so many steps a rollout without traffic is judged again. It varies, so that they do not all come at once.
_STEPS_OF_REST = (5, 15)
#: Topics rest for so many times as long as their last update took, but for no more than so many seconds.
_REST_FROM_TOPICS, _LONGEST_REST = 30, 600


class Controller:
    """Steps each ladder, and sees to its traces, audit log, drift reports, topics, retention and gauges."""

    def __init__(self, rollouts: Sequence[Rollout], every: float) -> None:
        check_model()
        self._rollouts, self._every = rollouts, every
        self._stepped_at = {each.name: time.monotonic() for each in rollouts}
        self._has_failed = dict.fromkeys(self._stepped_at, False)
        self._topics_due: dict[str, float] = {}
        # By default a job that is a second late is dropped.
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
        self._stopping = threading.Event()
        self._measure: Callable[[Rollout], object] | None = None

    def why_not_ready(self) -> str | None:
        """A rollout that was added later is a team's, and must not take the replica from the others."""
        return next((f"the last step of {it.name} failed" for it in self._rollouts if self._has_failed[it.name]), None)

    def since_last_step(self) -> dict[str, float]:
        return {name: time.monotonic() - at for name, at in self._stepped_at.copy().items()}

    @contextmanager
    def running(self, measure: Callable[[Rollout], object] | None = None) -> Iterator[None]:
        """Run every job at once, and then on its schedule. `measure` refreshes a rollout's gauges."""
        self._measure = measure
        for slow in ("audit", "reports", "topics", "retention", "gauges"):  # None may hold up the steps.
            self._scheduler.add_executor("threadpool", slow, max_workers=1)
        for rollout in self._rollouts:
            self.add(rollout)
        self._scheduler.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._scheduler.shutdown()

    def add(self, rollout: Rollout) -> None:
        """Schedule a rollout's jobs, while `running`."""
        self._stepped_at[rollout.name] = time.monotonic()
        now = datetime.now(UTC)
        run = partial(_patiently, rollout)
        repeat = partial(self._scheduler.add_job, run, "interval", name=rollout.name, next_run_time=now)
        repeat([partial(self._step, rollout)], seconds=self._every)
        self._scheduler.add_executor("threadpool", traces := f"traces of {rollout.name}", max_workers=1)
        reading = partial(_read_traces, rollout, rollout.clock(), self._stopping)
        repeat([reading], seconds=self._every, executor=traces)
        repeat([partial(_verify_audit, rollout)], seconds=HOUR, executor="audit")
        repeat([partial(make_due_reports, rollout, {})], seconds=10 * self._every, executor="reports")
        repeat([partial(self._update_topics, rollout)], seconds=10 * self._every, executor="topics")
        repeat([partial(apply_retention, rollout)], seconds=HOUR, executor="retention")
        if self._measure:
            repeat([partial(self._measure, rollout)], seconds=5 * self._every, executor="gauges")

    def _step(self, rollout: Rollout) -> None:
        try:
            rollout.step(rest=self._every * random.uniform(*_STEPS_OF_REST))
        except Exception:
            self._has_failed[rollout.name] = True
            raise
        self._has_failed[rollout.name] = False
        self._stepped_at[rollout.name] = time.monotonic()

    def _update_topics(self, rollout: Rollout) -> None:
        """Even finding nothing to do means a look at every task, so a large rollout is looked at less often."""
        if (began := time.monotonic()) >= self._topics_due.get(rollout.name, began):
            update_topics(rollout, self._stopping.is_set)
            rest = min(_REST_FROM_TOPICS * (time.monotonic() - began), _LONGEST_REST)
            self._topics_due[rollout.name] = time.monotonic() + rest


def _read_traces(rollout: Rollout, since: float, stopping: threading.Event) -> None:
    while not stopping.is_set() and rollout.read_traces(since):
        pass


def _verify_audit(rollout: Rollout) -> None:
    for _, cause in rollout.verify_audit().breaks:
        log.error("%s: %s", rollout.name, cause)


def _patiently(rollout: Rollout, job: Callable[[], object]) -> None:
    try:
        with rollout.database.right_of_way.in_background("upkeep"):
            job()
    except Unavailable as error:
        log.warning("%s", error)
