"""The model calls that were made for one task: which model answered, the tokens, and what they cost."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from shadow import limits
from shadow.json_values import storable
from shadow.network.faults import PassingFault
from shadow.records import Decision
from shadow.settings import Price

_MOST_TOKENS = 10**10
#: What a cache write costs, as a multiple of the input's price, where the contract does not say. These are Anthropic's.
_WRITE, _LONG_WRITE = Decimal("1.25"), Decimal(2)


@dataclass(slots=True, eq=False)
class ModelCall:
    """One request to a model. What is `None` is not known, as for a call that has not come to its end."""

    asked_for: str
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    #: The parts of the input that were read from a cache, written to it, and of those written for an hour.
    cached_tokens: int = 0
    written_tokens: int = 0
    long_written_tokens: int = 0
    estimated_cost: Decimal | None = None

    def note_model(self, model: object) -> None:
        if isinstance(model, str) and model.strip():
            self.model = storable(model.strip())

    def note_usage(self, usage: object) -> None:
        """Take the tokens from a completion's `usage`, under whichever names its provider has for them."""
        given, self.output_tokens = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
        total, details = _count(usage, "total_tokens") or 0, _part(usage, "prompt_tokens_details")
        # Anthropic's names. Some gateways pass them on beside a `prompt_tokens` that leaves them out.
        read, written = (_count(usage, f"cache_{name}_input_tokens") or 0 for name in ("read", "creation"))
        if given is not None and (
            read + written > given or total == given + read + written + (self.output_tokens or 0)
        ):
            given += read + written
        if not given:  # No prompt is empty. Some servers send zeros where they have not counted.
            self.input_tokens = self.output_tokens = None
            return
        self.input_tokens = given
        if self.output_tokens is not None:  # Some count the model's thinking only in the total, and charge for it.
            self.output_tokens = max(self.output_tokens, total - given)
        read = _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens") or read
        written = (
            _count(details, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens") or written
        )
        by_life = _part(usage, "cache_creation") or _part(details, "cache_creation_token_details")
        self.cached_tokens, self.written_tokens = min(read, given), min(written, given)
        self.long_written_tokens = min(_count(by_life, "ephemeral_1h_input_tokens") or 0, self.written_tokens)

    def estimate(self, prices: Mapping[str, Price], sent_bytes: int, answer_bytes: int) -> None:
        """Guess the cost, for a ceiling that must see every call: a token for each byte, at the dearest price."""
        tokens_in = self.input_tokens or sent_bytes
        tokens_out = answer_bytes if self.output_tokens is None else self.output_tokens
        possible = [price] if (price := self._price(prices)) else prices.values()
        self.estimated_cost = max(tokens_in * each.input + tokens_out * each.output for each in possible) / 1_000_000

    def cost(self, prices: Mapping[str, Price]) -> Decimal | None:
        """The cost by the tokens, or else the estimate, or else `None`."""
        if (price := self._price(prices)) is None or self.input_tokens is None or self.output_tokens is None:
            return self.estimated_cost
        write = price.input * _WRITE if price.cache_write is None else price.cache_write
        parts = (
            (max(0, self.input_tokens - self.cached_tokens - self.written_tokens), price.input),
            (self.cached_tokens, price.input if price.cached_input is None else price.cached_input),
            (self.written_tokens - self.long_written_tokens, write),
            (self.long_written_tokens, max(write, price.input * _LONG_WRITE)),
            (self.output_tokens, price.output),
        )
        return sum((tokens * each for tokens, each in parts), Decimal(0)) / 1_000_000

    def _price(self, prices: Mapping[str, Price]) -> Price | None:
        return prices.get(self.model or "") or prices.get(self.asked_for)


@dataclass(slots=True)
class Meter:
    """The calls of one task, or of one check by a judge."""

    calls: list[ModelCall] = field(default_factory=list)
    #: Why the latest request got no answer, if that may pass.
    outage: PassingFault | None = None

    def fill_in(self, decision: Decision, prices: Mapping[str, Price]) -> None:
        """Overrule what the agent says of its model, tokens and cost. One unknown part makes a sum unknown."""
        models = sorted({call.model for call in self.calls if call.model})
        cost = _total(call.cost(prices) for call in self.calls)
        decision.model = "+".join(models)[: limits.ID_LENGTH] or None
        decision.cost = None if cost is None else float(cost)
        decision.input_tokens = _total(call.input_tokens for call in self.calls)
        decision.output_tokens = _total(call.output_tokens for call in self.calls)


def _part(usage: object, name: str) -> object:
    return usage.get(name) if isinstance(usage, dict) else None


def _count(usage: object, *names: str) -> int | None:
    counts = (_part(usage, name) for name in names)
    return max((count for count in counts if type(count) is int and 0 <= count <= _MOST_TOKENS), default=None)


def _total(parts: Iterable[Any]) -> Any:
    listed = list(parts)
    return None if None in listed else sum(listed)
