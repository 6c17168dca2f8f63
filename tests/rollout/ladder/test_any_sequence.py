"""No sequence of evidence, revisions and commands lets a segment go live unearned, skip a rung, or pass a veto.

The oracle keeps its own books of what was fed and ordered, and does its own arithmetic. Where it cannot know
whether a task was evidence, it assumes the best for the agent, so it states what is necessary for a climb.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from random import Random
from tempfile import TemporaryDirectory

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from scipy.integrate import quad

from shadow.errors import Refused
from tests.conftest import Clock
from tests.driver import DRAFT, REWRITTEN, SIMPLE, Driver
from tests.sql import run_sql

STAGES = ["shadow", "drafts", "canary", "everyone"]
DRAFTS, CANARY = 1, 2
LASTS, MIN_LIVE = 3600, 3
LANGUAGES, SIZES, BARS, PERCENTS, EITHER = ["de", "fr"], [3, 12, 25], [0.8, 0.5], [80, 40, 20], [True, False]
COMMANDS, ON_SEGMENTS = ["approve", "resume", "clear", "retire", "pause", "halt"], ["promote", "rollback", "retry"]

languages = st.sampled_from(LANGUAGES)


@dataclass
class Books:
    """What has happened in a segment since it came to its rung, or since its evidence had to start anew."""

    since: float = 0
    good: int = 0
    bad: int = 0
    done: int = 0

    def proves(self, bar):
        ratio, _ = quad(lambda p: (p / bar) ** self.good * ((1 - p) / (1 - bar)) ** self.bad, bar, 1)
        return ratio / (1 - bar) >= 20


class Rollouts(RuleBasedStateMachine):
    def __init__(self, run, seen):
        super().__init__()
        self.run = run
        self.seen, self.folder, self.clock, self.ids = seen, TemporaryDirectory(), Clock(), count()
        self.driver = Driver(f"{self.folder.name}/greenroom.db", self.clock)
        self.bar, self.percent, self.earned_percent = 0.5, 40, 40
        #: In the order in which they became the contract's agent.
        self.versions, self.succeeds = ["v1"], {}
        self.rungs, self.books, self.pooled, self.grants = {}, {}, defaultdict(Books), []
        self.vetoed, self.approved, self.stopped = set(), set(), None

    def teardown(self):
        self.driver.database.close()
        self.folder.cleanup()

    @initialize(has_pool=st.booleans(), seed=st.integers())
    def begin(self, has_pool, seed):
        """Hypothesis favours plain sequences of few rules, so each starts from a mixed history."""
        self.has_pool, pick = has_pool, Random(f"{self.run} {seed}").choice
        self.serve()
        happenings = [
            *[lambda: self.good_hour(pick(EITHER))] * 4,
            *[lambda: self.traffic(pick(LANGUAGES), pick(SIZES), pick([True, True, False]), True)] * 4,
            *[lambda: self.command_on_a_segment(pick(["promote", *ON_SEGMENTS]), pick(LANGUAGES))] * 2,
            lambda: self.command(pick(COMMANDS)),
            lambda: self.command("resume" if self.stopped else "clear"),
            lambda: self.revise(pick(BARS), pick(PERCENTS)),
            lambda: (self.new_version(pick([True, True, False])), self.good_hour(pick(EITHER))),
            lambda: self.veto(pick(EITHER)) if pick(EITHER) else self.step(LASTS),
        ]
        for _ in range(20):
            pick(happenings)()

    @rule(approves=st.booleans())
    def good_hour(self, approves):
        for language in LANGUAGES:
            self.traffic(language, 25, is_good=True)
        self.carry_out()
        self.step(LASTS)
        if approves:
            self.command("approve")

    @rule(language=languages, tasks=st.sampled_from(SIZES), is_good=st.booleans(), steps=st.booleans())
    def traffic(self, language, tasks, is_good, steps=False):
        versions = [each for each in self.versions if each == self.versions[-1] or (each, language) in self.rungs]
        ids = [f"t{next(self.ids)}" for _ in range(tasks)]
        asked = [({"id": id, "language": language}, {"version": version}) for id in ids for version in versions]
        answers = self.driver.admit_all(asked)
        self.place((self.versions[-1], language), self.rungs.get((self.versions[-1], language), 0))
        is_any_live = any(self.rungs[each, language] >= CANARY for each in versions)
        granted = {task["id"] for (task, _), answer in zip(asked, answers, strict=True) if answer.grant}
        for (task, decision), answer in zip(asked, answers, strict=True):
            key = (version := decision["version"], language)
            if answer.grant:
                assert self.rungs[key] >= CANARY and not self.stopped and not self.is_barred(version)
                draw = int(sha256(f"replies\0percent\0{task['id']}".encode()).hexdigest()[:12], 16) / 2**48
                assert self.rungs[key] > CANARY or draw * 100 < self.earned_percent
                self.grants.append((answer.grant, task["id"], key))
            elif is_good and task["id"] not in granted:
                self.books[key].good += 1
                self.pooled[version, self.rungs[key]].good += 1
                self.pooled[version, "shown"].good += answer.mode == "draft"
            elif not is_any_live and (answer.mode == "draft" or len(versions) == 1) and version not in self.succeeds:
                self.books[key].bad += 1
        text = DRAFT if is_good else REWRITTEN
        self.driver.feed(outcomes=[{"task_id": id, "text": text} for id in ids if id not in granted])
        if steps:
            self.step(0)

    @rule()
    def carry_out(self):
        issued = {id: key for _, id, key in self.grants}
        for id in self.driver.carry_out():
            key = issued[id]
            assert self.stopped != "halt" and not self.is_barred(key[0])
            if key in self.rungs:
                self.books[key].done += 1
                self.pooled[key[0], self.rungs[key]].done += 1
            self.seen["carried out"] += 1

    @rule(seconds=st.sampled_from([0, LASTS]))
    def step(self, seconds):
        self.clock.advance(seconds)
        self.driver.step()
        self.check_moves()

    @rule(newest=st.booleans())
    def veto(self, newest):
        version = self.versions[-1 if newest else 0]
        self.driver.feed(reviews=[{"task_id": f"t{next(self.ids)}", "version": version, "veto": "wrong_target"}])
        self.vetoed.add(version)

    @rule(name=st.sampled_from(COMMANDS))
    def command(self, name):
        order = {"version": min(self.vetoed)} if name == "clear" and self.vetoed else {}
        if self.obeys(name, **order):
            if name in ("pause", "halt", "resume"):
                self.stopped = None if name == "resume" else name
            elif name == "clear":
                self.vetoed.remove(order["version"])
            elif name == "approve":
                self.approved.add(self.versions[-1])
                self.earned_percent = self.percent
        self.check_moves()

    @rule(name=st.sampled_from(ON_SEGMENTS), language=languages)
    def command_on_a_segment(self, name, language):
        key = (self.versions[-1], language)
        obeyed = self.obeys(name, language=language, **({"force": True} if name == "promote" else {}))
        if obeyed and name == "retry":
            self.books[key] = Books(self.clock.now)
        self.check_moves(forced=key if obeyed and name == "promote" else None)

    @rule(bar=st.sampled_from(BARS), percent=st.sampled_from(PERCENTS))
    def revise(self, bar, percent):
        if (bar, percent) == (self.bar, self.percent):
            return
        for key, rung in self.rungs.items():
            if bar < self.bar or (percent > self.percent and rung == CANARY):
                self.books[key] = Books(self.clock.now)
        if bar < self.bar:
            self.pooled.clear()
        self.bar, self.percent, self.earned_percent = bar, percent, min(percent, self.earned_percent)
        self.serve()

    @rule(short_way=st.booleans())
    def new_version(self, short_way):
        if len(self.versions) < 3:
            self.versions.append(new := f"v{len(self.versions) + 1}")
            if short_way:
                self.succeeds[new] = self.versions[-2]
            self.serve()

    def serve(self):
        agent = {"kind": "recorded", "version": self.versions[-1], "succeeds": self.succeeds.get(self.versions[-1])}
        live = {"mode": "live", "budget": "unlimited", "review_percent": 40, "min_live": MIN_LIVE}
        limits = [
            {"mode": "shadow"},
            {"mode": "draft", "lasts": f"{LASTS}s"},
            live | {"percent": self.percent, "approval": True},
            live,
        ]
        self.driver.serve(
            SIMPLE,
            agent=agent,
            gates=[{"metric": "unchanged", "at_least": self.bar}],
            stages=[{"name": name, **each} for name, each in zip(STAGES, limits, strict=True)],
            pools=[{"name": "both"}] if self.has_pool else [],
        )
        # The last version is heard of long before it is the agent.
        self.driver.feed(reviews=[{"task_id": "early", "version": "v3", "correct": True}])
        self.approved.clear()
        self.check_moves()

    def obeys(self, name, **order):
        try:
            return bool(self.driver.command(name, **order))
        except Refused:
            return False

    def is_barred(self, version):
        return not self.vetoed.isdisjoint(self.versions[: self.versions.index(version) + 1])

    def has_earned(self, key):
        rung, own = self.rungs[key], self.books[key]
        books = self.pooled[key[0], rung] if self.has_pool else own
        has_lasted = rung != DRAFTS or self.clock.now - own.since >= LASTS
        return books.proves(self.bar) and has_lasted and (rung < CANARY or books.done >= MIN_LIVE)

    def may_take_over(self, key, rung):
        version, language = key
        earlier = self.versions[: self.versions.index(version)]
        was_held = any(self.rungs.get((each, language)) == rung for each in earlier)
        return version in self.succeeds and was_held and self.pooled[version, "shown"].proves(self.bar)

    def check_moves(self, forced=None):
        with self.driver.rollout.view() as view:
            sql = """SELECT version, language, stage FROM attempts JOIN segments ON segments.id = segment
                     WHERE ended_at IS NULL"""
            now = {(version, language): STAGES.index(stage) for version, language, stage in run_sql(view.db, sql)}
        for key, rung in now.items():
            if rung > self.rungs.get(key, 0):
                self.seen[self.check_climb(key, rung, forced)] += 1
        if max(now.values(), default=0) < CANARY or max(self.rungs.values(), default=0) < CANARY:
            self.earned_percent = self.percent
        if any(rung == CANARY and self.has_earned(key) for key, rung in self.rungs.items()):
            self.earned_percent = self.percent
        self.rungs = {key: rung for key, rung in self.rungs.items() if key in now}
        for key, rung in now.items():
            self.place(key, rung)

    def check_climb(self, key, rung, forced):
        version = key[0]
        assert version == self.versions[-1], "only the contract's agent climbs"
        assert not self.stopped, "it climbed while stopped"
        assert version not in self.vetoed and (rung < CANARY or not self.is_barred(version)), "it passed a veto"
        if key != forced and self.may_take_over(key, rung):
            return "took over"
        assert rung == self.rungs.get(key, 0) + 1, "it skipped a rung"
        if key == forced:
            return "forced"
        assert self.has_earned(key), f"it climbed on {self.books[key]}"
        is_open = any(each == version and stands >= CANARY for (each, _), stands in self.rungs.items())
        assert rung != CANARY or is_open or version in self.approved, "nobody approved it"
        return STAGES[rung]

    def place(self, key, rung):
        if self.rungs.get(key) != rung:
            self.rungs[key], self.books[key] = rung, Books(self.clock.now)


def test_no_sequence_lets_a_segment_go_live_unearned_skip_a_rung_or_pass_a_veto():
    seen = Counter()
    # Shrinking a sequence on a real database takes many minutes.
    effort = settings(max_examples=3, stateful_step_count=6, phases=[Phase.generate])
    for run in range(7):
        run_state_machine_as_test(lambda run=run: Rollouts(run, seen), settings=effort)
    assert set(seen) == {*STAGES[1:], "forced", "took over", "carried out"}, "the sequences must reach all of these"
