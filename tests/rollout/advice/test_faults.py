"""Where advice says to fix first."""

from tests.rollout.advice.conftest import advise
from tests.samples.topic_traffic import joined, topic_traffic

TOPICS = [f"topic {number}" for number in range(12)]


def places(advice):
    return [each.where for each in advice.fix_first if each.is_proven]


def test_a_large_topic_at_the_bar_has_more_failures_and_less_to_win_than_a_small_bad_one(replayed):
    advice = advise(replayed(topic_traffic({"large": 0.8, "small": 0.2}, {"large": 2000, "small": 100})))
    assert places(advice) == ["“small”"]
    assert advice.summary.endswith(f"Fix “small” first, where {advice.fix_first[0].to_win} tasks can be won.")


def test_the_worst_topic_comes_first_where_every_segment_is_below_the_bar(replayed):
    qualities = dict.fromkeys(TOPICS, 0.7) | {"refund": 0.1}
    parts = [topic_traffic(qualities, 60, n, first=n * 1000, language=tag) for n, tag in enumerate(["de", "en"])]
    assert advise(replayed(joined(*parts))).fix_first[0].where == "“refund”"


def test_a_fault_in_one_language_is_one_place_and_not_one_for_each_topic(replayed):
    english = topic_traffic(dict.fromkeys(TOPICS, 0.9), 100, language="en")
    dutch = topic_traffic(dict.fromkeys(TOPICS, 0.4), 20, first=2000, language="nl")
    assert places(advise(replayed(joined(english, dutch)))) == ["Dutch"]


def test_a_fault_in_one_topic_of_one_language_is_narrowed_to_that(replayed):
    english = topic_traffic(dict.fromkeys(TOPICS, 0.9), 100, language="en")
    dutch = topic_traffic(dict.fromkeys(TOPICS, 0.9) | {"topic 3": 0.1}, 100, first=2000, language="nl")
    assert places(advise(replayed(joined(english, dutch)))) == ["“topic 3” in Dutch"]


def test_a_fault_in_all_cohorts_of_a_language_is_one_place_and_outranks_a_smaller_one(replayed):
    english = topic_traffic(dict.fromkeys(TOPICS, 0.9) | {"refund": 0.5}, 100, language="en")
    dutch = [
        topic_traffic(dict.fromkeys(TOPICS, 0.4), 3, n, first=2000 + n * 100, language="nl", cohort=f"shop {n}")
        for n in range(6)
    ]
    assert places(advise(replayed(joined(english, *dutch)))) == ["Dutch", "“refund”"]


def test_a_fault_in_one_cohort_of_a_language_is_not_laid_on_the_language_or_the_cohort(replayed):
    segments = [(language, cohort) for language in ("en", "nl") for cohort in ("mail", "web")]
    parts = [
        topic_traffic(dict.fromkeys(TOPICS, 0.4 if n == 3 else 0.9), 20, n, first=n * 1000, language=tag, cohort=cohort)
        for n, (tag, cohort) in enumerate(segments)
    ]
    assert places(advise(replayed(joined(*parts)))) == ["Dutch, web"]


def test_a_place_says_how_many_of_its_tasks_another_one_counts(replayed):
    english = topic_traffic(dict.fromkeys(TOPICS, 0.95) | {"refund": 0}, 100, language="en")
    dutch = topic_traffic(dict.fromkeys(TOPICS, 0.5) | {"refund": 0}, 10, first=2000, language="nl")
    refund, dutch, *_ = advise(replayed(joined(english, dutch))).fix_first
    assert [(each.where, each.of, each.elsewhere) for each in (refund, dutch)] == [
        ("“refund”", 110, 0),
        ("Dutch", 120, 10),
    ]
    assert "its other 10 tasks" in dutch.finding


def test_an_agent_that_is_above_the_bar_is_still_told_its_weakest_topic(replayed):
    assert places(advise(replayed(topic_traffic(dict.fromkeys(TOPICS, 0.99) | {"refund": 0.85}, 200)))) == ["“refund”"]


def test_a_few_failures_beside_a_few_flawless_tasks_are_no_place_to_fix(replayed):
    records = joined(topic_traffic({"parcel": 1, "refund": 1}, 30), topic_traffic({"refund": 0}, 2, first=100))
    advice = advise(replayed(records))
    assert advice.fix_first == []
    assert "Fix" not in advice.summary


def test_examples_are_redacted(replayed):
    records = topic_traffic({"refund": 0}, 30, input={"body": "Write to anna@example.com about my refund"})
    [example] = advise(replayed(records)).fix_first[0].examples
    assert "about my refund" in example.request
    assert "anna@" not in example.request
