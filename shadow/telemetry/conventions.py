"""What spans and their attributes are called. OpenTelemetry's names for agents and messaging may still change."""

from typing import NamedTuple
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind

from shadow.records import Decision

SCOPE = "greenroom"
TRACEPARENT = "traceparent"
TASK_ID = "greenroom.task.id"
ERROR_TYPE = "error.type"

_OPERATION = "gen_ai.operation.name"
_VERSION = "gen_ai.agent.version"
_PROVIDERS = {
    "anthropic.com": "anthropic",
    "amazonaws.com": "aws.bedrock",
    "api.aws": "aws.bedrock",
    "openai.azure.com": "azure.ai.openai",
    "azure.com": "azure.ai.inference",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "googleapis.com": "gcp.vertex_ai",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}

Attributes = dict[str, str | int | float | bool | None]


class SpanStep(NamedTuple):
    """One span of a task's trace. Attributes that are `None` are left out."""

    name: str
    attributes: Attributes
    kind: SpanKind = SpanKind.INTERNAL
    event: tuple[str, Attributes] | None = None


class Origin(NamedTuple):
    """How a task came, and the header that it came with."""

    step: SpanStep
    traceparent: str | None


def from_kafka(group: str, topic: str, partition: int, offset: int) -> SpanStep:
    attributes: Attributes = {
        "messaging.system": "kafka",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": topic,
        "messaging.destination.partition.id": str(partition),
        "messaging.consumer.group.name": group,
        "messaging.kafka.offset": offset,
    }
    return SpanStep(f"process {topic}", attributes, SpanKind.CONSUMER)


def from_request(rollout: str) -> SpanStep:
    return SpanStep(f"receive {rollout}", {"greenroom.rollout": rollout}, SpanKind.SERVER)


def agent_call(rollout: str, version: str, provider: str) -> SpanStep:
    attributes: Attributes = {_OPERATION: "invoke_agent", "gen_ai.agent.name": rollout, _VERSION: version}
    return SpanStep(f"invoke_agent {rollout}", attributes | {"gen_ai.provider.name": provider}, SpanKind.CLIENT)


def provider_at(url: str | None) -> str:
    """The model provider's name. An unknown server is named for its API, as its address may be a secret."""
    if url is None:
        return SCOPE
    host = urlsplit(url.strip()).hostname or ""
    return next((name for domain, name in _PROVIDERS.items() if f".{host}".endswith(f".{domain}")), "openai")


def of_decision(decision: Decision) -> Attributes:
    return {
        "greenroom.behaviour": None if decision.error else decision.behaviour,
        "gen_ai.response.model": decision.model,
        "gen_ai.usage.input_tokens": decision.input_tokens,
        "gen_ai.usage.output_tokens": decision.output_tokens,
    }


def tool_call(name: str, is_write: bool) -> SpanStep:
    effect = "write" if is_write else "read"
    return SpanStep(
        f"execute_tool {name}", {_OPERATION: "execute_tool", "gen_ai.tool.name": name, "greenroom.effect": effect}
    )


def comparison(version: str, kind: str) -> SpanStep:
    result: Attributes = {"gen_ai.evaluation.name": "comparison", "gen_ai.evaluation.score.label": kind}
    return SpanStep("compare", {_VERSION: version}, event=("gen_ai.evaluation.result", result))


def admission(version: str, mode: str, refusal: str | None = None) -> SpanStep:
    return SpanStep("admit", {_VERSION: version, "greenroom.mode": mode, "greenroom.refusal": refusal})
