"""The opening of a drift report: what changed, where, and how sure that is."""

from collections import Counter
from collections.abc import Iterator

from rollout.drift.model import Change, Contrast, DriftProfile, DriftReport
from shadow.wording import counted

_MOST_NAMED = 8
#: With a larger share of the tasks in no test, the tests cannot speak for the whole.
_MOST_UNTESTED = 0.25
#: Fewer untested tasks are left to the table, such as the first few of a new language.
_FEWEST_MENTIONED = 10
#: If a smaller part of a change is left within topics, their mix is named as its likely cause.
_MOSTLY_THE_MIX = 0.5
#: A second topic is named for a shift only if its own share has moved this far.
_WORTH_NAMING = 0.05


def summarise(report: DriftReport) -> None:
    """Fill in the report's `finding` and `summary` from its tests."""
    contrasts = [report, *filter(None, [report.pinned])]
    found = [
        (change, contrast)
        for finding in ("worse", "better")
        for contrast in contrasts
        for change in sorted([*_distinct(contrast), *contrast.topics], key=_narrow_and_sure_first)
        if change.finding == finding
    ]
    report.summary = [
        _finding(change, contrast, is_pinned=contrast is not report) for change, contrast in found[:_MOST_NAMED]
    ]
    if found:
        report.finding = found[0][0].finding
        if len(found) > _MOST_NAMED:
            report.summary.append(f"The tables show {len(found) - _MOST_NAMED} more.")
    elif wanting := _wanting_readings(report):
        report.finding = "too_little_data"
        report.summary.append(f"Too few reworded drafts were read to tell whether {wanting[0].metric} has changed.")
    elif any(change.is_telling for change in report.changes):
        report.finding = "no_change_shown"
        report.summary.append(_no_change(report))
    else:
        report.finding = "too_little_data"
        report.summary.append(_too_little(report))
    _weigh_untested(report, found[0][1] if found else report)
    report.summary += _unread(report)
    report.summary += [
        *_mix(report),
        *_topic_mix(report),
        *_anchoring(report),
        *_unknown(report.baseline, report.candidate),
    ]
    if report.pinned and not report.pinned.baseline.tasks:
        report.summary.append(f"The fixed baseline, {report.pinned.baseline.name}, has no earlier tasks to compare.")
    if report.unauthorised_actions:
        report.summary.insert(0, f"Actions that went out without authority: {report.unauthorised_actions:,}.")


def points(share: float) -> str:
    """Word the size of a change in percentage points."""
    amount = abs(share) * 100
    return f"{amount:.0f} points" if amount >= 2 else f"{amount:.1f} points"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _narrow_and_sure_first(change: Change) -> tuple[bool, float]:
    return change.language is None and change.topic is None, change.adjusted_p


def _distinct(contrast: Contrast) -> list[Change]:
    """With one segment, the row for all tasks says the same again."""
    rows = Counter(change.metric for change in contrast.changes if not change.at_best)
    return [change for change in contrast.changes if change.language is not None or rows[change.metric] > 2]


def _weigh_untested(report: DriftReport, deciding: Contrast) -> None:
    """`deciding` is the contrast that the finding rests on."""
    left, settled = _most_untested(deciding)
    if deciding.changes and report.finding != "worse" and left > _MOST_UNTESTED * settled:
        report.finding = "too_little_data"
        report.summary.insert(0, f"There is too little data for an overall finding. {_untested(deciding)}")
        if deciding is report:
            return
    if report.changes and _most_untested(report)[0] >= _FEWEST_MENTIONED:
        report.summary.append(_untested(report))


def _most_untested(contrast: Contrast) -> tuple[int, int]:
    """The tasks in no test and all settled ones, for the metric where that share is largest."""
    left: Counter[str] = Counter()
    for row in contrast.untested:
        left[row.metric] += row.candidate.of
    tested = {change.metric: change.candidate.of for change in contrast.changes if change.language is None}
    shares = [(tasks, tasks + tested.get(metric, 0)) for metric, tasks in left.items()]
    return max(shares, key=lambda each: each[0] / each[1], default=(0, 0))


def _untested(contrast: Contrast) -> str:
    left, settled = _most_untested(contrast)
    named = [f"{r.metric} is {r.candidate.stated} of {r.candidate.of:,} in “{r.where}”" for r in contrast.untested[:3]]
    return (
        f"{left:,} of {settled:,} tasks could not be compared, since {contrast.baseline.name} has none of the same"
        f" segment{'' if contrast.paired else ' and mode'}. Among them, {'; '.join(named)}."
    )


def _finding(change: Change, contrast: Contrast, *, is_pinned: bool) -> str:
    place = f"in “{change.where}”" if change.language else f"over {contrast.place_of(change)}"
    if change.topic:
        place = f"in the topic “{change.topic}”"
    baseline = f"the fixed baseline, {contrast.baseline.name}" if is_pinned else contrast.baseline.name
    amount = f"{'at least ' * change.is_bounded}{points(change.difference)}"
    if change.is_confounded:
        amount += " within the same segment and mode"
    if change.at_best:
        amount += ", even if every reworded draft meant the same"
    return (
        f"{change.metric} is {change.finding} {place}, by {amount}: {change.candidate.stated} of"
        f" {change.candidate.of:,}, against {change.baseline.stated} of {change.baseline.of:,} for {baseline}."
    )


def _wanting_readings(contrast: Contrast) -> list[Change]:
    """The rows for all tasks of the metrics of which no test can tell anything until more is read."""
    told = {each.metric for each in contrast.changes if each.is_telling}
    return [
        each for each in contrast.changes if each.language is None and each.more_readings and each.metric not in told
    ]


def _unread(report: DriftReport) -> Iterator[str]:
    for change in report.changes:
        before, after = change.baseline, change.candidate
        if change.language is not None or not (before.unread or after.unread):
            continue
        sentence = (
            f"For {change.metric}, {after.unread:,} of {after.of:,} tasks are unread, against {before.unread:,} of"
            f" {before.of:,} before."
        )
        if change.more_readings:
            readings = counted(change.more_readings, "more reading")
            yield f"{sentence} The comparison needs about {readings}, and no more tasks."
        elif before.is_vague or after.is_vague:
            yield f"{sentence} So few were read that a change is reported only if no reading could undo it."
        else:
            yield f"{sentence} They are estimated from the ones that were read, so the figures can still be compared."


def _no_change(report: DriftReport) -> str:
    overall = [change for change in report.changes if change.language is None]
    reach = [f"{points(each.smallest_change)} in {each.metric}" for each in overall if each.smallest_change]
    if not reach:
        return "No change is shown."
    return f"No change is shown. Overall, this many tasks would have shown a change of about {', or '.join(reach)}."


def _too_little(report: DriftReport) -> str:
    sizes = " and ".join(
        f"{side.name} has {counted(side.tasks, 'task')}" for side in (report.candidate, report.baseline)
    )
    if report.paired:
        return f"There is too little data to tell: {sizes}, but too few have a result on both sides."
    return (
        f"There is too little data to tell: {sizes}. A task is compared only once its outcome window has closed,"
        " and only with tasks of the same segment and mode."
    )


def _mix(report: DriftReport) -> Iterator[str]:
    if not report.mix.shifted:
        return
    most = max(report.mix.segments, key=lambda row: abs(row.candidate - row.baseline))
    yield (
        f"The mix of traffic has shifted: “{most.where}” went from {most.baseline:.0%} to"
        f" {most.candidate:.0%} of the tasks. That is not held for or against the agent."
    )
    for change in report.changes:
        is_vague = change.baseline.is_vague or change.candidate.is_vague
        if change.language is None and change.finding == "no_change_shown" and change.is_confounded and not is_vague:
            yield (
                f"The mix explains why {change.metric} went from {change.baseline.stated} to"
                f" {change.candidate.stated} overall. Within segments it moved by {points(change.difference)}."
            )


def _topic_mix(report: DriftReport) -> Iterator[str]:
    if not (mix := report.topic_mix) or not mix.shifted:
        return
    most, *others = (row for row in mix.topics if row.topic)
    rows = [most, *(row for row in others if abs(row.candidate - row.baseline) >= _WORTH_NAMING)]
    named = [f"“{row.topic}” went from {row.baseline:.0%} to {row.candidate:.0%}" for row in rows]
    yield f"The mix of topics has shifted: {' and '.join(named[:2])} of the tasks."
    for change in report.changes:
        if change.language or change.finding == "no_change_shown" or change.is_bounded or change.at_best:
            continue
        within = mix.within.get(change.metric)
        if within is not None and within / change.difference < _MOSTLY_THE_MIX:
            yield (
                f"That may be why {change.metric} is {change.finding} overall. Within the same topics it"
                f" {'rose' if within >= 0 else 'fell'} by {points(within)}."
            )


def _anchoring(report: DriftReport) -> Iterator[str]:
    for side in (report.baseline, report.candidate):
        if report.paired and side.shown_alone:
            yield (
                f"On {side.shown_alone:,} of the tasks people could see only the draft of {side.name}."
                " People tend to keep what they see, so that side has an advantage."
            )


def _unknown(baseline: DriftProfile, candidate: DriftProfile) -> Iterator[str]:
    """Tests see settled tasks only, so a reader must know when those are not the whole."""
    was, now = (
        (side.counts.get("no_outcome", 0) + side.counts.get("pending", 0)) / (side.tasks or 1)
        for side in (baseline, candidate)
    )
    if max(was, now) >= 0.1:
        yield f"{now:.0%} of the tasks have no outcome, against {was:.0%} before. These were not compared."
