"""The segments, and how many tasks each is taken to get."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from rollout.contract.model import Contract
from rollout.policy.ladder import OTHER, Segment
from shadow import limits
from shadow.records import Task
from shadow.times import DAY, HOUR, format_duration

DEFAULT_PER_DAY = 1000.0

_SHORTEST_SAMPLE = HOUR
_SUBJECTS_KEPT = 20
_UNSAMPLED = (
    "No customer has many of the tasks, and each task is a conversation of its own."
    " Give a file of real tasks with --tasks to check that."
)


@dataclass(frozen=True, slots=True)
class Flow:
    """The traffic of one segment."""

    segment: Segment
    per_day: float
    #: Its tasks in the sample, and how many of them its commonest subjects have.
    sampled: int = 0
    subjects: Counter[str] = field(default_factory=Counter)
    #: The tasks of an average thread. One without a thread is a thread of its own.
    turns: float = 1
    #: The share of its tasks whose subject has had an earlier one.
    returning: float = 0


@dataclass(frozen=True, slots=True)
class Traffic:
    flows: Sequence[Flow]
    assumptions: Sequence[str]


def assumed_traffic(contract: Contract, per_day: float | None) -> Traffic:
    """Assume one segment, all of one size, for each language and cohort that the contract tells apart."""
    listings = [*contract.stages[1:], *contract.pools] or contract.stages
    languages = _named_first(tag for each in listings for tag in each.languages)
    cohorts = _named_first(name for each in listings for name in each.cohorts)
    segments = [Segment(*pair) for pair in product(languages, cohorts)]
    total = per_day or DEFAULT_PER_DAY
    spread = "all in one segment"
    if len(segments) > 1:
        spread = (
            f"spread evenly over {len(segments):,} segments. A * stands for one language or cohort that is not named"
        )
    volume = f"{total:,.10g} tasks come a day{'' if per_day else ' (change it with --per-day)'}, {spread}."
    flows = [Flow(segment, total / len(segments)) for segment in segments]
    return Traffic(flows, [volume, _UNSAMPLED])


def recorded_traffic(sizes: Mapping[Segment, int], per_day: float | None) -> Traffic:
    """Take the segments of a running rollout, each with the tasks that it has had."""
    total, weights = per_day or DEFAULT_PER_DAY, Counter({segment: max(size, 1) for segment, size in sizes.items()})
    flows = [Flow(segment, total * size / weights.total()) for segment, size in weights.most_common()]
    volume = f"{total:,.10g} tasks come a day{'' if per_day else ' (change it with --per-day)'}"
    return Traffic(flows, [f"{volume}, and the segments keep their shares of the tasks so far.", _UNSAMPLED])


def sampled_traffic(contract: Contract, tasks: Iterable[Task], per_day: float | None) -> Traffic:
    """Take the segments from a sample of at least one task. `per_day` overrules the volume that their times give."""
    seen: set[str] = set()
    times: list[float] = []
    sizes: Counter[Segment] = Counter()
    subjects: defaultdict[Segment, Counter[str]] = defaultdict(Counter)
    threads: set[tuple[Segment, str]] = set()
    later_turns: Counter[Segment] = Counter()
    for task in tasks:
        if task.id in seen:
            continue
        seen.add(task.id)
        segment = Segment(contract.segment_language(task.language), task.cohort)
        if segment not in sizes and len(sizes) >= limits.SEGMENTS:
            segment = OTHER
        sizes[segment] += 1
        if task.subject:
            subjects[segment][task.subject] += 1
        if task.thread is not None:
            later_turns[segment] += (segment, task.thread) in threads
            threads.add((segment, task.thread))
        if task.at is not None:
            times.append(task.at)
    total, volume = _volume(len(seen), times, per_day)
    flows = [
        Flow(
            segment,
            total * size / len(seen),
            size,
            Counter(dict(subjects[segment].most_common(_SUBJECTS_KEPT))),
            size / (size - later_turns[segment]),
            (subjects[segment].total() - len(subjects[segment])) / size,
        )
        for segment, size in sizes.most_common()
    ]
    assumptions = [f"Segments and customers keep their shares of the {len(seen):,} tasks sampled.", volume]
    if later_turns.total():
        assumptions.append(
            f"A conversation has {len(seen) / (len(seen) - later_turns.total()):,.1f} tasks on average, as in the"
            " sample. A gate counts it once, and it is taken to be good or bad as a whole."
        )
    return Traffic(flows, assumptions)


def _volume(tasks: int, times: Sequence[float], per_day: float | None) -> tuple[float, str]:
    if per_day:
        return per_day, f"{per_day:,.10g} tasks come a day in all."
    span = max(times) - min(times) if times else 0
    if span < _SHORTEST_SAMPLE:
        cause = f"spans less than {format_duration(_SHORTEST_SAMPLE)}" if times else "has no times"
        return DEFAULT_PER_DAY, f"{DEFAULT_PER_DAY:,g} tasks come a day, since the sample {cause}. Give --per-day."
    # The times enclose one gap fewer than there are of them.
    total = (len(times) - 1) / span * DAY * tasks / len(times)
    doubt = " A sample of less than a week may miss the quiet hours and days." if round(span / DAY) < 7 else ""
    return (
        total,
        f"{total:,.{0 if total >= 10 else 2}f} tasks come a day, as in the sample's {format_duration(span)}.{doubt}",
    )


def _named_first(names: Iterable[str]) -> list[str]:
    return sorted(dict.fromkeys(names), key=lambda name: name == "*")
