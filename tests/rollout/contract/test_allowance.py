"""What a team's contract may name."""

import json
import re

import pytest

from rollout.contract.allowance import Allowance
from rollout.contract.loader import load_contract, parse_contract
from rollout.contract.model import Contract
from rollout.contract.typed_files import parse_typed
from shadow.errors import InputError
from tests.samples.traffic import CONTRACT
from tests.test_agent_examples import EXAMPLES

ALLOWANCE = """
rollout: replies
addresses:
  https://tools.example.com/billing/: [TOOLS_KEY]
  https://llm.example.com/v1: [MODEL_KEY]
  https://hooks.example.com/ours:
  ${ORDERS}/:
chats: ["slack://${SLACK}/"]
agents: {"agent:reply": [LOCALE]}
functions: ["orders:find"]
commands: ["KEY='${DESK_KEY}' desk-server --stdio"]
files: [prompts]
reads: [billing.*]
writes: [billing.drafts]
services: [billing-agent]
"""
OURS, THEIRS = "https://tools.example.com/billing", "https://tools.example.com/support"
DESK = {"command": ["desk-server", "--stdio"], "env": {"KEY": "${DESK_KEY}"}}
MODEL = {"url": "https://llm.example.com/v1", "key": "${MODEL_KEY}", "model": "m"}


def read(**tool):
    return {"tools": {"find": {"effect": "read", **tool}}}


def python(**agent):
    return {"agent": {"kind": "python", "version": "v1", "call": "agent:reply"} | agent}


def prompted(path, **upstream):
    return {"agent": {"kind": "openai", "version": "v1", "upstream": MODEL | upstream, "instructions_file": path}}


def overstepped(changes):
    contract = parse_contract(json.dumps(CONTRACT | changes)).contract
    return parse_typed(ALLOWANCE, "allowance.yaml", Allowance).overstepped_by(contract)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        read(url=OURS),
        read(url=f"{OURS}/orders?full=1", headers={"Authorization": "Bearer ${TOOLS_KEY}"}),
        read(url="${ORDERS}/find"),
        read(call="orders:find"),
        read(mcp=DESK | {"tool": "any"}),
        python(may_see=["LOCALE"], may_read=["prompts/de"], memory="1GiB"),
        python(call="orders:find", confine="off"),
        prompted("./prompts/v1.md"),
        {"inputs": {"tasks": {"topic": "billing.tickets"}}, "outputs": {"drafts": "billing.drafts"}},
        {"traces": {"service": "billing-agent"}, "notify": [{"apprise": "slack://${SLACK}/"}]},
    ],
)
def test_a_contract_within_its_allowance_passes(changes):
    assert overstepped(changes) == []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *(
            (read(url=url), "tools.find.url calls")
            for url in (
                THEIRS,
                f"{OURS}-old/",
                f"{OURS}/../support",
                f"{OURS}/%2e%2e/support",
                f"{OURS}/.\\./support",
                "http://tools.example.com/billing/",
                "https://hooks.example.com/ours/more",
                "${ORDERS}.example.com/",
            )
        ),
        (read(url=OURS, headers={"Host": "support.example.com"}), "headers.Host calls"),
        (read(url=OURS, headers={"X-Note": "${MODEL_KEY}"}), "gives MODEL_KEY to"),
        (read(url=OURS + "/?note=${GREENROOM_ADMIN_TOKEN}"), "gives GREENROOM_ADMIN_TOKEN to"),
        (read(mcp={"url": THEIRS}), "mcp.url calls"),
        (read(mcp={"url": OURS}, headers={"X-Note": "${SUPPORT_KEY}"}), "gives SUPPORT_KEY to"),
        (read(mcp=DESK | {"command": ["desk-server", "--stdio", "--all"]}), "mcp.command starts"),
        (read(mcp=DESK | {"env": DESK["env"] | {"NODE_OPTIONS": "--import x ${DESK_KEY}"}}), "mcp.command starts"),
        (read(call="agent:reply"), "runs, with no sandbox, agent:reply"),
        (read(call="orders:find.__globals__"), "runs, with no sandbox,"),
        (read(call="orders:find", description="${SUPPORT_KEY}"), "gives SUPPORT_KEY to orders:find"),
        (python(call="os:system"), "runs the agent os:system"),
        *((python(confine=weaker), "with no sandbox") for weaker in ("off", "if_possible")),
        (python(may_see=["SUPPORT_KEY"]), "gives SUPPORT_KEY to agent:reply"),
        *((python(may_read=[path]), "may_read reads") for path in ("/", "~", ".", "prompts/..", "/prompts")),
        (python(memory="3GiB"), "agent.memory is 3.0GiB"),
        (python(concurrency=33), "agent.concurrency is 33"),
        (prompted("prompts/../../support/v1.md"), "instructions_file reads"),
        (prompted("prompts/v1.md", url=OURS), "gives MODEL_KEY to"),
        ({"candidates": [{"kind": "http", "version": "v2", "url": THEIRS}]}, "candidates.v2.url calls"),
        ({"judges": [{"name": "j", "checks": [{"name": "c", "call": "a:b"}]}]}, "checks.c.call runs"),
        ({"judges": [{"name": "j", "checks": ["same_meaning"], "upstream": MODEL | {"url": THEIRS}}]}, "upstream.url"),
        (python() | {"suites": [{"name": "s", "questions": "/etc/passwd"}]}, "suites.s reads"),
        (python() | {"bias": [{"name": "b", "templates": "../bias.yaml"}]}, "bias.b.templates reads"),
        ({"drill": {"pressures": "theirs.yaml"}}, "drill.pressures reads"),
        ({"inputs": {"tasks": {"topic": "support.tickets"}}}, "reads the topic support.tickets"),
        ({"traces": {"topic": "spans"}}, "reads the topic spans"),
        ({"traces": {"service": "support-agent"}}, "takes the traces of support-agent"),
        ({"outputs": {"actions": "billing.tickets"}}, "writes to the topic billing.tickets"),
        ({"notify": [{"webhook": "https://hooks.example.com/ours", "secret": "${TOOLS_KEY}"}]}, "gives TOOLS_KEY"),
        ({"notify": [{"apprise": "slack://${SLACK}/?elsewhere"}]}, "notify.apprise posts to"),
    ],
)
def test_whatever_goes_beyond_it_is_named(changes, cause):
    [found] = overstepped(changes)
    assert cause in found


#: The keys that hold text, and have the service touch nothing by it.
HARMLESS = """
    name owner scope sources start_at languages cohorts requires metric value when kind where fields values version
    model prompt knowledge succeeds instructions options may_send description parameters hosted stand_in ignore amount
    argument task consent allow code zone tool link agent task_id thread subject language cohort reply encoding sheet
    patterns boilerplate placeholders closed_when own_when ask matches avoids not_when unless voice checks articles
    retired detect_language currency baseline timezone pattern words
"""
LOOKED_AT = """
    url headers key call command env may_see may_read instructions_file topic service webhook secret apprise drafts
    actions scenarios questions templates pressures
"""


def test_no_key_of_a_contract_is_new_to_the_allowance():
    """Whoever adds one has to say here whether it can name an address, a secret, code, a file or a topic."""
    schema = Contract.model_json_schema()

    def holds_text(part):
        if isinstance(part, dict) and not {"enum", "const", "format"} & part.keys():
            is_number = (
                "\\d" in part.get("pattern", "") or {"type": "number"}.items() <= part.get("anyOf", [{}])[0].items()
            )
            return not is_number and (part.get("type") == "string" or any(map(holds_text, part.values())))
        return isinstance(part, list) and any(map(holds_text, part))

    sections = [each.get("properties", {}) for each in (schema, *schema["$defs"].values())]
    keys = {key for section in sections for key, part in section.items() if holds_text(part)}
    assert keys > set(LOOKED_AT.split())
    assert keys - {*HARMLESS.split(), *LOOKED_AT.split()} == set()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/contract.yaml")), ids=lambda path: path.parent.name)
def test_the_smallest_allowance_lets_its_contract_through_and_has_nothing_to_spare(path):
    contract = load_contract(path).contract
    written = Allowance.just_for(contract).model_dump(mode="json", exclude_defaults=True)
    assert Allowance.model_validate(written).overstepped_by(contract) == []
    for key in written.keys() - {"rollout"}:
        assert Allowance.model_validate({k: v for k, v in written.items() if k != key}).overstepped_by(contract)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('addresses: ["https://"]', "and a host"),
        ("addresses: [tools.example.com]", "begins with http"),
        ('addresses: {"https://a/": [GREENROOM_DB]}', "Greenroom's own variable"),
        ('addresses: ["https://a/${GREENROOM_ADMIN_TOKEN}"]', "Greenroom's own variable"),
        ('chats: ["json://a/${GREENROOM_ADMIN_TOKEN}"]', "Greenroom's own variable"),
        ('commands: ["DB=${GREENROOM_DB} desk-server"]', "Greenroom's own variable"),
        ('addresses: {"https://a/": ["${KEY}"]}', "with nothing around it"),
        ("adresses: []", 'did you mean "addresses"'),
    ],
)
def test_a_fault_in_an_allowance_is_named_with_its_line(line, cause):
    with pytest.raises(InputError, match=f"a.yaml:2: .*{re.escape(cause)}"):
        parse_typed(f"rollout: billing\n{line}\n", "a.yaml", Allowance)
