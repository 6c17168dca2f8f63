"""Generated help desk traffic in which one task's truth is spread over several events, in every order of arrival."""

from itertools import permutations

from shadow.times import format_time
from tests.driver import DRAFT, REWRITTEN

REFUND = {"tool": "refund", "arguments": {"order": "A-7", "amount": 30}}
CANCEL = {"tool": "cancel", "arguments": {"order": "A-7"}}
TOPICS = ("messages", "decisions", "refunds", "cancellations")


def contract(topics):
    """The keys of a contract that reads `ticket` and `refund`, from the topics that stand for `TOPICS`."""
    event = {"thread": "ticket", "id": "id", "at": "sent"}
    return {
        "inputs": {
            "tasks": {
                "topic": topics["messages"],
                "where": "author == 'customer'",
                "fields": event | {"cohort": "story"},
            },
            "decisions": {"topic": topics["decisions"]},
            "outcomes": [
                {"topic": topics["messages"], "where": "author == 'staff'", "fields": event | {"text": "body"}},
                {
                    "topic": topics["refunds"],
                    "where": "amount",
                    "fields": event | {"actions": "[{tool: 'refund', arguments: {order: order, amount: amount}}]"},
                },
                {
                    "topic": topics["cancellations"],
                    "where": "cancelled",
                    "fields": event | {"actions": "[{tool: 'cancel', arguments: {order: cancelled}}]"},
                },
            ],
        },
        "outcomes": {"keep": "merge", "closed_when": "solved"},
    }


def ticket(name, start):
    """Three messages of a customer and one reply. Only the draft for the third is what was sent."""
    message = {"ticket": name, "author": "customer"}
    return [
        *(
            ("messages", message | {"id": f"{name}/{n}", "sent": format_time(start + n), "story": f"message-{n}"})
            for n in (1, 2, 3)
        ),
        ("messages", message | {"author": "staff", "sent": format_time(start + 9), "body": DRAFT, "solved": True}),
        ("decisions", *({"task_id": f"{name}/{n}", "text": DRAFT if n == 3 else REWRITTEN} for n in (1, 2, 3))),
    ]


def refund(name, start, story="refund", proposed=(CANCEL, REFUND)):
    """A task that a person met with a refund, a cancellation and a mail. Each system numbers its events from 1."""
    event = {"ticket": name, "id": 1, "sent": format_time(start + 9)}
    return [
        ("messages", event | {"id": name, "author": "customer", "sent": format_time(start), "story": story}),
        ("decisions", {"task_id": name, "text": DRAFT, "actions": list(proposed)}),
        ("refunds", event | {"order": "A-7", "amount": 30.0}),
        ("cancellations", event | {"cancelled": "A-7"}),
        ("messages", event | {"author": "staff", "body": DRAFT, "solved": True}),
    ]


def half_refund(name, start):
    """The agent forgot to cancel, so its decision looks right for as long as that event is missing."""
    return refund(name, start, "half-refund", [REFUND])


#: What `rounds` must come to, by cohort. Five steps have 120 orders.
CLASSES = {
    "message-1": {"tasks": 120, "superseded": 120},
    "message-2": {"tasks": 120, "superseded": 120},
    "message-3": {"tasks": 120, "unchanged": 120},
    "refund": {"tasks": 120, "unchanged": 120},
    "half-refund": {"tasks": 120, "discarded": 120},
}


def rounds(start):
    """Each story once for each order of its five steps. The nth round holds every copy's nth step, by topic."""
    events = [{topic: [] for topic in TOPICS} for _ in range(5)]
    for story in (ticket, refund, half_refund):
        for number, order in enumerate(permutations(range(5))):
            steps = story(f"{story.__name__}-{number}", start)
            for by_topic, step in zip(events, order, strict=True):
                topic, *sent = steps[step]
                by_topic[topic] += sent
    return events


def classes(report):
    return {each["cohort"]: {name: n for name, n in each["counts"].items() if n} for each in report["segments"]}
