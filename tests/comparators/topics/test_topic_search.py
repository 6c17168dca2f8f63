import json
import random
import re
from collections import Counter

import pytest

from comparators.topics.grouping import group_tasks
from comparators.topics.names import name_key
from comparators.topics.phrases import PhraseMatcher
from comparators.topics.requests import read_request
from comparators.topics.words import has_phrase, request_text, words_of
from shadow.records import Task
from shadow.redaction import PrivacySettings
from tests.samples.requests import (
    FIRST_NAMES,
    LAST_NAMES,
    SHOP,
    generated_requests,
    mutual_information,
    worded_alike,
)

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TWO = ["Where is my parcel {}?", "Please reset my password, ticket {}."]


def grouped(requests, privacy=None, subject=None, **options):
    tasks = [Task(f"t{at}", input=each, subject=subject and subject(at)) for at, each in enumerate(requests)]
    return group_tasks(tasks, privacy or PrivacySettings(), **options)


def agreement(known, grouping):
    """The tasks without a topic are one more group."""
    found = {id: topic.name for topic in grouping.topics for id in topic.task_ids}
    return mutual_information(known, [found.get(f"t{at}") for at in range(len(known))])


def names(grouping):
    return sorted(each.name for each in grouping.topics)


def shown_words(grouping):
    return {word for each in grouping.topics for word in words_of(" ".join([each.name, *each.phrases]))}


def repeated(templates, times=20):
    return [each.format(1000 + n) for n in range(times) for each in templates]


@pytest.fixture
def bank(data):
    rows = map(json.loads, (data / "requests/requests.jsonl").read_text().splitlines())
    return list(zip(*((row["topic"], row["input"]) for row in rows), strict=True))


def test_real_questions_to_a_bank_fall_into_the_topics_that_people_gave_them(bank):
    known, requests = bank
    grouping = grouped(requests)

    assert agreement(known, grouping) >= 0.65
    assert len({name_key(name) for name in names(grouping)}) == len(grouping.topics) <= 150
    assert all(any(words in name for name in names(grouping)) for words in ("exchange rate", "virtual card", "PIN"))


@pytest.mark.long
def test_the_sentence_model_does_better_on_them(bank):
    pytest.importorskip("sentence_transformers", reason="it needs the extra [topics]")
    known, requests = bank

    assert agreement(known, grouped(requests, model=MODEL)) >= 0.73


def test_phrases_pick_out_their_topic_in_real_questions_that_they_were_not_learnt_from(bank):
    known, requests = bank
    grouping = grouped(requests[::2])
    right = matched = 0
    for topic in grouping.topics:
        theirs = {known[::2][int(id[1:])] for id in topic.task_ids}
        for intent, words in zip(known[1::2], map(words_of, requests[1::2]), strict=True):
            if any(has_phrase(words, phrase) for phrase in topic.phrases):
                right, matched = right + (intent in theirs), matched + 1

    assert matched > 700
    assert right / matched > 0.8


def test_five_topics_full_of_ids_and_names_stay_few_and_apart():
    known, requests = zip(*generated_requests(SHOP, 1500), strict=True)
    grouping = grouped(requests)

    assert 5 <= len(grouping.topics) <= 20
    assert not grouping.without_topic
    assert all(len({known[int(id[1:])] for id in each.task_ids}) == 1 for each in grouping.topics)
    assert shown_words(grouping).isdisjoint(words_of(" ".join([*FIRST_NAMES, *LAST_NAMES, "example regards AB"])))
    assert not re.search(r"\d", " ".join(shown_words(grouping)))


def test_a_name_that_nobody_else_has_does_not_keep_a_short_request_from_its_topic():
    people = worded_alike(300)
    asked = ["Where is my order? {0}, {1}@example.com", "I want a refund for my order. Thanks, {0}"]
    grouping = grouped(each.format(name.title(), name[::-1]) for name, each in zip(people, asked * 150, strict=True))

    assert [len(each.task_ids) for each in grouping.topics] == [150, 150]


def test_fifty_topics_that_are_worded_alike_are_found():
    known, requests = zip(*generated_requests(worded_alike(50), 1500), strict=True)
    grouping = grouped(requests)

    assert 48 <= len(grouping.topics) <= 60
    assert agreement(known, grouping) > 0.97


def test_the_order_of_the_tasks_changes_nothing():
    tasks = [Task(f"t{at}", input=text) for at, (_, text) in enumerate(generated_requests(SHOP, 300))]
    first = group_tasks(tasks, PrivacySettings())
    random.Random(1).shuffle(tasks)

    assert first.topics
    assert group_tasks(tasks, PrivacySettings()) == first


@pytest.mark.parametrize(
    ("templates", "words"),
    [
        (["我的订单{}还没有发货", "我忘记密码了，无法登录{}"], ["发货", "密码"]),
        (["注文{}をキャンセルしたいです", "パスワードを忘れました{}"], ["キャンセル", "パスワード"]),
        (["ต้องการขอคืนเงิน {}", "ลืมรหัสผ่าน {}"], ["คืนเงิน", "รหัสผ่าน"]),
        (["Die Ware {} kam beschädigt an.", "Ich habe mein Passwort vergessen, Konto {}."], ["beschädigt", "passwort"]),
        (["Где моя посылка {}?", "मुझे रिफंड चाहिए {}", "أريد استرداد المبلغ {}"], ["посылка", "रिफंड", "استرداد"]),
    ],
)
def test_any_script_gets_topics_with_whole_words_in_their_names(templates, words):
    grouping = grouped(repeated(templates))

    assert [len(each.task_ids) for each in grouping.topics] == [20] * len(templates)
    assert all(any(word in name for name in names(grouping)) for word in words)
    assert all(each.phrases for each in grouping.topics)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: {"channel": "web", "messages": [{"role": "user", "content": text}], "priority": 3},
        lambda text: f"<html><head><style>{'p {color: red} ' * 300}</style></head><p class='body'>{text}&nbsp;</p>",
        lambda text: f"{text} {'This mail is confidential. ' * 5000}",
    ],
    ids=["object", "html", "long"],
)
def test_what_is_around_a_request_does_not_hide_its_topic(wrap):
    grouping = grouped(map(wrap, repeated(TWO)))

    assert [len(each.task_ids) for each in grouping.topics] == [20, 20]
    assert {"parcel", "password"} <= set(words_of(" ".join(names(grouping))))
    assert shown_words(grouping).isdisjoint({"color", "class", "nbsp", "channel"})


@pytest.mark.parametrize("requests", [[], ["Where is it?"], [None, "", " ", {}, 7, "?!", "🙂"] * 9, ["12345"] * 30])
def test_too_little_to_read_gives_no_topics(requests):
    grouping = grouped(requests)

    assert (grouping.topics, len(grouping.without_topic)) == ([], len(requests))


def test_requests_that_are_all_the_same_are_one_topic():
    assert names(grouped(["Please cancel my subscription."] * 30)) == ["cancel, subscription"]


def test_a_request_that_fits_no_topic_has_none():
    grouping = grouped(["Do you sponsor marathons?", "", *repeated(TWO)])

    assert grouping.without_topic == ["t0", "t1"]


def test_what_two_customers_keep_writing_is_no_topic_and_in_no_name():
    requests = [*["quokka sanctuary donation"] * 20, *["Where is my parcel, wombat?"] * 20, *repeated(TWO)]
    grouping = grouped(requests, subject=lambda at: f"c{at % 2 if at < 40 else at}")

    assert len(grouping.without_topic) >= 20
    assert "parcel" in shown_words(grouping)
    assert shown_words(grouping).isdisjoint({"quokka", "sanctuary", "wombat"})


def test_what_redaction_hides_is_in_no_name_even_where_it_is_turned_off():
    requests = repeated(["parcel for quokka@example.com, codeword wombat, tell Mireille {}", TWO[1]])
    grouping = grouped(requests, PrivacySettings(redact=False, patterns=["wom.at"]))

    assert "parcel" in shown_words(grouping)
    assert shown_words(grouping).isdisjoint({"quokka", "example", "wombat", "mireille"})


def test_given_topics_are_kept_and_no_found_one_takes_their_name():
    given = [Task(f"g{n}", input="Money back, please", topic="Refund") for n in range(2)]
    tasks = [*given, *(Task(f"t{n}", input="refund") for n in range(9))]
    grouping = group_tasks(tasks, PrivacySettings())

    assert [(each.name, each.given, len(each.task_ids)) for each in grouping.topics] == [
        ("refund (found)", False, 9),
        ("Refund", True, 2),
    ]


def test_many_phrases_at_once_match_as_each_does_alone():
    rng, pool = random.Random(1), ["card", "Cárd", "lost", "don't", "退", "款", "<b>", "7", "?", "x-ray", "ray"]

    def some(most):
        return " ".join(rng.choices(pool, k=rng.randint(0, most)))

    topics = [[some(3) for _ in range(rng.randint(0, 3))] for _ in range(30)]
    requests = [rng.choice([some(6), {"a": [some(3)], "b": some(3)}, "x " * 995 + some(6)]) for _ in range(301)]
    expected = [
        [at for at, phrases in enumerate(topics) if any(has_phrase(words, phrase) for phrase in phrases)]
        for words in (words_of(request_text(each)) for each in requests)
    ]

    assert len(Counter(map(tuple, expected))) > 20
    assert PhraseMatcher(topics).matches([read_request(each, "") for each in requests]) == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda first, last, text: {"name": f"{first} {last}", "text": text},
        lambda first, last, text: {"customer": {"firstName": first.lower(), "last_name": last}, "text": text},
        lambda first, last, text: [{"from": f"{first} {last}"}, {"user": text}],
    ],
)
def test_a_field_that_names_the_customer_makes_no_topic_and_is_in_no_name(form):
    chance, texts = random.Random(0), repeated([*TWO, "Refund please"], 100)
    requests = [form(chance.choice(FIRST_NAMES[:8]), chance.choice(LAST_NAMES), text) for text in texts]
    grouping = grouped(requests, subject="c{}".format)
    assert [len(each.task_ids) for each in grouping.topics] == [100, 100, 100]
    assert shown_words(grouping).isdisjoint(words_of(" ".join([*FIRST_NAMES, *LAST_NAMES])))
