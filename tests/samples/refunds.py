"""A contract whose agent is live from the start, and refunds to ask it about."""


def live_contract(**budget):
    """Changes for `write_contract`. Nearly every task is picked, since a review share cannot be 0."""
    canary = {"name": "canary", "mode": "live", "review_percent": 0.001}
    return {
        "start_at": "canary",
        "tools": {"refund": {"effect": "write", "amount": "amount", "max_amount": 50}},
        "stages": [
            {"name": "drafts", "mode": "draft"},
            canary | {"budget": (budget or {"actions": 1000}) | {"per": "1d"}},
        ],
    }


def refund(id, amount=5):
    """The body of a request to `admit`."""
    return {
        "task": {"id": id, "language": "de", "input": "The parcel came broken."},
        "decision": {"text": "Sorry, Ada.", "actions": [{"tool": "refund", "arguments": {"amount": amount}}]},
    }
