"""Generated traffic in which each topic has a known quality."""

import random

DRAFT = "Your refund arrives within 3 days, and we are sorry for the trouble."
#: What people make of a faulty draft: the same edit each time.
MENDED = "Your refund arrives within 10 days, and we are sorry for the trouble."
REWRITTEN = "Please call us."


def topic_traffic(qualities, tasks, seed=0, *, mended=(), first=0, **fields):
    """So many tasks of each topic, shuffled. A bad draft is thrown away, or in the topics `mended` it is edited."""
    rng, records = random.Random(seed), {"tasks": [], "decisions": [], "outcomes": []}
    topics = [topic for topic in qualities for _ in range(tasks[topic] if isinstance(tasks, dict) else tasks)]
    rng.shuffle(topics)
    for number, topic in enumerate(topics, first):
        sent = DRAFT if rng.random() < qualities[topic] else MENDED if topic in mended else REWRITTEN
        records["tasks"].append({"id": f"t{number}", "topic": topic, **fields})
        records["decisions"].append({"task_id": f"t{number}", "text": DRAFT})
        records["outcomes"].append({"task_id": f"t{number}", "text": sent})
    return records


def joined(*parts):
    return {kind: [record for part in parts for record in part.get(kind, [])] for kind in parts[0]}
