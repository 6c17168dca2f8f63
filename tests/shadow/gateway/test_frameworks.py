"""Agent frameworks stream through the model proxy with their default requests."""

import asyncio
import json

import agents
import aiohttp
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langsmith import tracing_context
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from shadow.errors import Unavailable
from tests.servers.model_apis import CHAT, MESSAGES, RESPONSES
from tests.servers.scripted import scripted
from tests.shadow.agents.test_remote import TASK, http_agent, quick, upstream

__all__ = ["quick"]


async def with_pydantic_ai(api, gateway, refund):
    async with api.client(gateway) as client:
        if api is MESSAGES:
            model = AnthropicModel("large", provider=AnthropicProvider(anthropic_client=client))
        else:
            kind = OpenAIResponsesModel if api is RESPONSES else OpenAIChatModel
            thinks = {"openai_supports_reasoning": True, "openai_supports_encrypted_reasoning_content": True}
            model = kind("large", provider=OpenAIProvider(openai_client=client), profile=thinks)
        async with pydantic_ai.Agent(model, tools=[refund]).run_stream(TASK.input) as result:
            return await result.get_output()


async def with_openai_agents(api, gateway, refund):
    async with api.client(gateway) as client:
        kind = agents.OpenAIResponsesModel if api is RESPONSES else agents.OpenAIChatCompletionsModel
        agent = agents.Agent("Support", model=kind("large", client), tools=[agents.function_tool(refund)])
        result = agents.Runner.run_streamed(agent, TASK.input, run_config=agents.RunConfig(tracing_disabled=True))
        async for _ in result.stream_events():
            pass
        return result.final_output


async def with_langgraph(_api, gateway, refund):
    model = ChatAnthropic(model="large", base_url=gateway["anthropic_url"], api_key=gateway["token"], streaming=True)
    async with model._async_client:  # Left open, it would close itself in a later test's event loop, and fail that.
        with tracing_context(enabled=False):
            state = await create_agent(model, [refund]).ainvoke({"messages": [TASK.input]})
    return state["messages"][-1].text


every_framework = pytest.mark.parametrize(
    ("framework", "api"),
    [
        *((with_pydantic_ai, api) for api in (CHAT, RESPONSES, MESSAGES)),
        *((with_openai_agents, api) for api in (CHAT, RESPONSES)),
        (with_langgraph, MESSAGES),
    ],
    ids=lambda each: getattr(each, "name", None),
)


def decide(framework, api, *steps):
    async def answer(body, _request):
        gateway = body["gateway"]

        async def refund(amount: int) -> str:
            """Pay an amount back."""
            async with aiohttp.ClientSession(headers={"X-Api-Key": gateway["token"]}) as http:
                return await (await http.post(f"{gateway['url']}/tools/refund", json={"amount": amount})).text()

        try:
            return {"text": await framework(api, gateway, refund)}
        except Exception as error:
            return {"error": repr(error)}

    async def main():
        async with scripted(*steps) as model, http_agent(answer, upstream=upstream(model)) as (agent, _):
            return await agent.decide(TASK), model

    return asyncio.run(main())


@every_framework
def test_parallel_calls_are_recorded_thinking_goes_back_and_both_turns_are_priced(framework, api):
    turns = api.answer(None, ("refund", {"amount": 4}), ("refund", {"amount": 5})), api.answer("Refunded.")

    decision, model = decide(framework, api, *map(api.stream, turns))

    assert (decision.error, decision.text, decision.cost) == (None, "Refunded.", 0.006)
    assert sorted(each.arguments["amount"] for each in decision.actions) == [4, 5]
    assert [body["stream"] for body in model.bodies] == [True, True]
    assert api is CHAT or "c2ln" in json.dumps(model.bodies[1])


@every_framework
def test_a_stream_that_breaks_off_puts_the_task_off(framework, api):
    with pytest.raises(Unavailable, match="ended its stream"):
        decide(framework, api, api.broken_stream(api.answer("We will refund")))


@every_framework
def test_a_reply_that_ran_out_of_tokens_is_an_error(framework, api):
    assert decide(framework, api, api.stream(api.answer("We will refund", is_cut_off=True)))[0].error


def test_a_refund_whose_amount_was_cut_off_is_an_error_although_the_framework_made_it():
    turns = MESSAGES.answer(None, ("refund", '{"amount": 4'), is_cut_off=True), MESSAGES.answer("Refunded.")

    decision, _ = decide(with_langgraph, MESSAGES, *map(MESSAGES.stream, turns))

    assert [each.arguments for each in decision.actions] == [{"amount": 4}]
    assert decision.error == "the agent went on from a tool call that its model had not finished"
