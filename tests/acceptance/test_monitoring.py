"""Traces in a real OTLP receiver, and metrics and alerts in a real Prometheus."""

import json
import re

from ruamel.yaml import YAML

from rollout.reports.gauges import GAUGES
from tests.conftest import running
from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import write_contract
from tests.servers.greenroom import PROGRAM, eventually
from tests.servers.help_desk import Reply
from tests.servers.monitoring import ALERTS, Collector, Prometheus, Wiretap
from tests.servers.server import HOST, ROOT, free_port

AGENT = """
def reply(task, tools):
    if "crash" in task.input:
        raise ValueError(task.input)
    tools.call("lookup", said=task.input)
    tools.call("refund", amount=9000 if "all" in task.input else 80, note=task.input)
    return "Sorry about the quokka."

def lookup(said):
    return said
"""
TRACE, OTHER_TRACE, PARENT = "ab" * 16, "cd" * 16, "12" * 8
CANARY = {"name": "canary", "mode": "live", "review_percent": 0.0001, "budget": {"actions": 1, "per": "1d"}}


def contract(folder, kafka):
    name, topics = f"traced-{free_port()}", {kind: kafka.create_topic(kind) for kind in ("tasks", "outcomes")}
    (folder / "agent.py").write_text(AGENT)
    write_contract(
        folder,
        name=name,
        agent={"kind": "python", "call": "agent:reply", "version": "v1"},
        inputs={kind: {"topic": topic} for kind, topic in topics.items()},
        tools={
            "lookup": {"effect": "read", "call": "agent:lookup"},
            "refund": {"effect": "write", "amount": "amount", "never_above": 5000},
        },
        start_at="canary",
        stages=[{"name": "drafts", "mode": "draft"}, CANARY | {"languages": ["de"]}],
    )
    return name, topics


def header(trace, flags="01"):
    return [("traceparent", f"00-{trace}-{PARENT}-{flags}".encode())]


def attributes(of):
    return {each.key: each.value.string_value for each in of.attributes}


def test_one_trace_leads_from_the_kafka_header_through_agent_tools_admission_and_comparison(kafka, serve, tmp_path):
    name, topics = contract(tmp_path, kafka)
    with running(Collector()) as collector, Wiretap(collector) as wire:
        otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": wire.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
        service = serve("contract.yaml", "--kafka", kafka.address, "--log-format=json", **otlp).ready()
        for id, said, headers in (
            ("1", "my quokka", header(TRACE)),
            ("2", "crash quokka", header(OTHER_TRACE)),
            ("unsampled", "my quokka", header("ef" * 16, "00")),
        ):
            kafka.produce(topics["tasks"], [{"id": id, "language": "de", "input": said}], headers=headers)
            eventually(lambda: service.report(name)["counts"]["live"])  # The first gets the budget.
        eventually(lambda: service.report(name)["counts"], lambda it: it["agent_errors"] and it["tasks"] == 3)
        assert service.http.get("/login", params={"q": "quokka"}).status_code == 200
        assert service.stop() == 0
        eventually(lambda: f"process {topics['tasks']}".encode() in collector.screen)

    assert {span.trace_id.hex() for span in wire.spans} == {TRACE, OTHER_TRACE}
    spans = {span.name: span for span in wire.spans if span.trace_id.hex() == TRACE}
    names = {span.span_id: name for name, span in spans.items()} | {bytes.fromhex(PARENT): "the producer"}
    came, called = f"process {topics['tasks']}", f"invoke_agent {name}"
    assert {name: names[span.parent_span_id] for name, span in spans.items()} == {
        came: "the producer",
        called: came,
        "execute_tool lookup": called,
        "execute_tool refund": called,
        "admit": came,
        "compare": came,
    }
    [result] = spans["compare"].events
    assert (result.name, attributes(result)["gen_ai.evaluation.score.label"]) == ("gen_ai.evaluation.result", "live")
    assert (attributes(spans["admit"])["greenroom.mode"], attributes(spans[came])["messaging.system"]) == (
        "live",
        "kafka",
    )
    assert {"greenroom.tasks", "greenroom.agent.duration", "greenroom.ready"} <= wire.metric_names
    assert not any(b"quokka" in each.body for each in wire.requests)

    lines = [json.loads(line) for line in service.log.splitlines()]
    assert [each["trace_id"] for each in lines if "failed on task 2" in each["message"]] == [OTHER_TRACE]
    assert "quokka" not in service.log


def test_prometheus_gets_every_gauge_and_the_alerts_and_panels_find_theirs(kafka, serve, tmp_path):
    (name, topics), ports = contract(tmp_path, kafka), [free_port(), free_port()]
    controller = serve("contract.yaml", "--kafka", kafka.address, "--role=controller", f"--metrics-port={ports[0]}")
    tasks = [{"id": id, "language": language, "input": "my parcel"} for id, language in (("1", "de"), ("2", "fr"))]
    kafka.produce(topics["tasks"], [*tasks, b"not JSON"])
    with running(Prometheus(*ports)) as prometheus:
        controller.ready()
        eventually(lambda: prometheus.values("sum(greenroom_kafka_lag)") == [3])  # With no worker to tell it.
        service = serve("contract.yaml", "--kafka", kafka.address, f"--metrics-port={ports[1]}").ready()
        eventually(lambda: service.report(name)["counts"]["live"])
        service.send(name, outcomes=[{"task_id": "2", "status": "unchanged"}])
        service.send(name, tasks=[{"id": "3", "language": "fr", "input": "all of it"}])

        def firing():
            return {
                each["labels"]["alertname"] for each in prometheus.get("alerts")["alerts"] if each["state"] == "firing"
            }

        eventually(firing, lambda alerts: alerts == {"GreenroomHalted", "GreenroomBudgetNearlySpent"})
        for query in ("max(greenroom_dead_letters)", 'max(greenroom_tasks{class="unchanged"})', "min(greenroom_ready)"):
            eventually(lambda query=query: prometheus.values(query) == [1])
        eventually(lambda: prometheus.values("sum(greenroom_kafka_lag)") == [0])
        scraped = set(prometheus.get("label/__name__/values"))
        panels = json.loads((ALERTS.parent / "dashboard.json").read_text())["panels"]
        for query in (each["targets"][0]["expr"] for each in panels):
            eventually(lambda query=query: prometheus.values(query.replace("$rollout", name)))
        [group] = prometheus.get("rules")["groups"]

    assert {each["health"] for each in group["rules"]} == {"ok"}
    assert {name for each in group["rules"] for name in re.findall(r"greenroom_\w+", each["query"])} <= scraped
    assert {f"greenroom_{name}".replace(".", "_") + "_seconds" * name.endswith(".age") for name in GAUGES} <= scraped


def test_a_dispatcher_counts_each_result_and_a_failing_tool_raises_its_alert(serve, spawn, desk, tmp_path):
    write_contract(tmp_path, **live_contract())
    service, port, alerts = serve("contract.yaml"), free_port(), ALERTS.with_name("dispatcher-alerts.yaml")
    settings = {"greenroom": f"http://{HOST}:{service.port}", "rollouts": ["replies"], "poll_every": "50ms"}
    endpoints = {"tools": {"refund": {"url": desk.url}}, "reply": {"url": desk.url}}
    (tmp_path / "dispatch.yaml").write_text(json.dumps(settings | endpoints))
    desk.answer = lambda request: Reply(422 if request.headers["Greenroom-Task"] == "a" else 200)
    spawn(PROGRAM, "dispatch", "dispatch.yaml", f"--metrics-port={port}")
    with running(Prometheus(port, alerts=alerts)) as prometheus:
        service.ready()
        eventually(lambda: prometheus.values("greenroom_dispatch_ready") == [1])
        for id in "abc":
            service.post("rollouts/replies/admit", refund(id))

        for query, value in {
            'greenroom_dispatch_steps_total{tool="refund", status="failed"}': 1,
            'greenroom_dispatch_grants_total{rollout="replies", status="done"}': 2,
            'greenroom_dispatch_step_duration_seconds_count{tool="(reply)"}': 2,
            "greenroom_dispatch_grant_duration_seconds_count": 3,
            "greenroom_dispatch_in_flight": 0,
            'count(ALERTS{alertname="GreenroomToolFailing", alertstate="firing", tool="refund"})': 1,
        }.items():
            eventually(lambda query=query: prometheus.values(query), lambda found, value=value: found == [value])
        scraped = {each for each in prometheus.get("label/__name__/values") if each.startswith("greenroom_")}
        [group] = prometheus.get("rules")["groups"]

    assert {each["health"] for each in group["rules"]} == {"ok"}
    assert {name for each in group["rules"] for name in re.findall(r"greenroom_\w+", each["query"])} <= scraped
    named = {re.sub("_(bucket|count|sum)$", "", each) for each in scraped} | {each["name"] for each in group["rules"]}
    assert named <= set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/reference/monitoring.md").read_text(), re.MULTILINE))


def test_the_docs_explain_every_alert_and_gauge():
    [group] = YAML(typ="safe").load(ALERTS)["groups"]
    guide = (ROOT / "docs/guides/answer-an-alert.md").read_text()
    monitoring = (ROOT / "docs/reference/monitoring.md").read_text()

    assert re.findall(r"^## (Greenroom\w+)$", guide, re.MULTILINE) == [each["alert"] for each in group["rules"]]
    assert all(f"| `greenroom.{name}` | {meaning} |" in monitoring for name, meaning in GAUGES.items())
