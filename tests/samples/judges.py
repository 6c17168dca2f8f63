"""A scripted model as a judge: it finds a reply kind unless the reply has the word "idiot"."""

import json

from tests.servers.scripted import completion

KIND = {"name": "kind", "ask": "Is the reply kind?", "not_when": "There is no reply."}
#: What one of its answers costs.
COST = 0.0014


def judge_at(url, **more):
    upstream = {"url": url, "model": "large", "prices": {"large": {"input": 1, "output": 4}}}
    return {"name": "tone", "sample": 1, "upstream": upstream, "checks": [KIND]} | more


def says(answer, reason="It is so.", **more):
    return completion(json.dumps({"reason": reason, "answer": answer, "blame": "prompt"}), **more)


async def knows(body, _request):
    return says("no", "It insults.") if "idiot" in body["messages"][1]["content"] else says("yes")


def write_labels(path, each):
    """As many good replies as bad ones, to be asked about."""
    rows = [
        {"id": f"{word}-{n}", "human": word == "friend", "request": f"Where is order {n}?", "reply": f"Wait, {word}."}
        for word in ("friend", "idiot")
        for n in range(each)
    ]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
