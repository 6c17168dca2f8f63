"""Generated requests whose topics are known, full of what says nothing of them: greetings, names, ids and amounts."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import product
from math import log

FIRST_NAMES = [
    "Anna",
    "Boris",
    "Chloe",
    "Dmitri",
    "Elif",
    "Farid",
    "Greta",
    "Hugo",
    "Ingrid",
    "Jamal",
    "Keiko",
    "Lars",
    "Mireille",
    "Nuno",
    "Olga",
    "Priya",
]
LAST_NAMES = [
    "Abara",
    "Becker",
    "Castro",
    "Dubois",
    "Eriksen",
    "Fischer",
    "Gallo",
    "Haddad",
    "Ivanov",
    "Jansen",
    "Kowalski",
    "Lindqvist",
]
_CITIES = ["Leeds", "Porto", "Ghent", "Turin", "Malmo", "Brno", "Graz", "Lyon"]
_OPENINGS = ("", "", "Hi,", "Hello,", "Good morning,", "Dear team,", "Hi, this is {name} from {city}.")
_ENDINGS = ("", "", "Thanks, {name}", "Kind regards, {name}", "Please help.", "Call me on +44 20 7946 {digits}.")

SHOP = {
    "delivery": (
        "Where is my parcel? Order {order} has not been delivered.",
        "My parcel {order} was not delivered, and the tracking has not moved for {days} days.",
        "When will the parcel with the {thing} be delivered? The tracking for {order} shows nothing.",
    ),
    "refund": (
        "I want a refund of {amount} for the {thing}, order {order}.",
        "Please refund {amount} for order {order}. I want my money back.",
        "When do I get my money back? The refund of {amount} is {days} days late.",
    ),
    "password": (
        "I forgot my password and cannot log in as {mail}.",
        "Please reset the password for {mail}.",
        "The link to reset my password has expired, so I cannot log in.",
    ),
    "invoice": (
        "Could you send me the invoice for order {order}?",
        "I need a copy of the invoice over {amount} with our VAT number.",
        "The VAT on invoice {order} is wrong. Send a corrected copy to {mail}.",
    ),
    "subscription": (
        "Cancel my subscription at the end of the month.",
        "I would like to cancel the subscription for {mail}.",
        "How do I cancel my monthly subscription of {amount}?",
    ),
}
_THINGS = ["jacket", "lamp", "kettle", "blender", "helmet", "backpack", "pillow", "charger"]
_PRODUCTS = [
    "router",
    "printer",
    "thermostat",
    "doorbell",
    "speaker",
    "projector",
    "scanner",
    "keyboard",
    "monitor",
    "dishwasher",
]
_TROUBLES = {
    "noise": ("My {} makes a loud noise, serial {{order}}.", "There is a loud rattling noise in the {} I bought."),
    "warranty": ("Is the {} from order {{order}} under warranty?", "How long is the warranty on my {}?"),
    "manual": ("Where can I download the manual for the {}?", "Please send the {} manual to {{mail}}."),
    "price": ("The price of the {} dropped by {{amount}}.", "Will you match a price of {{amount}} for the {}?"),
    "firmware": ("The firmware update of my {} failed.", "My {} is stuck in a firmware update for {{days}} days."),
}
#: Fifty topics, each of which shares its product with four others and its trouble with nine.
DEVICES = {
    f"{device} {trouble}": tuple(each.format(device) for each in _TROUBLES[trouble])
    for device, trouble in product(_PRODUCTS, _TROUBLES)
}
_FRAMES = (
    "I have a problem with my {0} {1}, order {{order}}.",
    "Can you help me with the {0}? It is about {1} and {2}.",
    "My {1} {0} has not worked for {{days}} days.",
    "A question about {2} for {0}: I paid {{amount}}.",
)


def worded_alike(count: int) -> dict[str, tuple[str, ...]]:
    """Topics that share their sentences, and differ in three made-up words each."""
    rng = random.Random(1)

    def word() -> str:
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))

    words = [(word(), word(), word()) for _ in range(count)]
    return {each[0]: tuple(frame.format(*each) for frame in _FRAMES) for each in words}


def generated_requests(topics: dict[str, tuple[str, ...]], count: int, seed: int = 1) -> list[tuple[str, str]]:
    """Each as its topic and its text."""
    rng, made = random.Random(seed), []
    for _ in range(count):
        topic, first, last = rng.choice(list(topics)), rng.choice(FIRST_NAMES), rng.choice(LAST_NAMES)
        text = " ".join([rng.choice(_OPENINGS), rng.choice(topics[topic]), rng.choice(_ENDINGS)]).format(
            name=rng.choice((first, f"{first} {last}")),
            mail=f"{first}.{last}@example.com".lower(),
            city=rng.choice(_CITIES),
            thing=rng.choice(_THINGS),
            order=f"AB-{rng.randrange(10**6)}",
            amount=f"EUR {rng.randrange(500)}.{rng.randrange(100):02}",
            days=rng.randrange(2, 20),
            digits=f"{rng.randrange(10**4):04}",
        )
        made.append((topic, text.strip()))
    return made


def mutual_information(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """Of two ways to group the same things, over the mean of their entropies: 1 if they agree, 0 if unrelated."""

    def entropy(labels: Sequence[Hashable]) -> float:
        return -sum(count / len(labels) * log(count / len(labels)) for count in Counter(labels).values())

    apart = entropy(first) + entropy(second)
    return 2 * (apart - entropy(list(zip(first, second, strict=True)))) / apart if apart else 1
