"""Prometheus, and an OTLP receiver."""

import fcntl
import json
import os
import pty
import struct
import termios
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.servers.help_desk import HelpDesk, Reply, Request
from tests.servers.server import HOST, INSTALLED, ROOT, Server, free_port

ALERTS = ROOT / "helm" / "files" / "alerts.yaml"


class Prometheus(Server):
    """Scrapes these ports, and evaluates the chart's alerts, several times a second."""

    name, package = "prometheus", "monitoring"

    def __init__(self, *ports: int, alerts: Path = ALERTS) -> None:
        super().__init__()
        self._alerts = alerts
        self._targets = [f"{HOST}:{port}" for port in ports]

    def get(self, path: str, **query: str) -> Any:
        answer = httpx2.get(f"http://{HOST}:{self.port}/api/v1/{path}", params=query, trust_env=False)
        return answer.raise_for_status().json()["data"]

    def values(self, query: str) -> list[float]:
        return [float(each["value"][1]) for each in self.get("query", query=query)["result"]]

    def _prepare(self) -> None:
        settings = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(self._alerts)],
            "scrape_configs": [{"job_name": "greenroom", "static_configs": [{"targets": self._targets}]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(settings))

    def _command(self) -> list[str | Path]:
        return [INSTALLED / "prometheus", f"--web.listen-address={HOST}:{self.port}"]

    def _answers(self) -> bool:
        try:
            return bool(self.get("rules"))
        except httpx2.HTTPError:
            return False


class Collector(Server):
    """otel-tui: the OpenTelemetry Collector's own receiver, with a screen on which it lists the traces that it got."""

    name, package = "otel-tui", "monitoring"

    def __init__(self) -> None:
        super().__init__()
        self.screen = b""

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if terminal := self._account.get("stdin"):
            os.close(terminal)

    def _prepare(self) -> None:
        ours, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 300, 0, 0))
        self._account = {
            "stdin": terminal,
            "env": {"TERM": "xterm", "HOME": str(self.folder)},
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }
        threading.Thread(target=self._watch, args=[ours], daemon=True).start()

    def _watch(self, ours: int) -> None:
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):
            while drawn := screen.read(65536):
                self.screen += drawn

    def _command(self) -> list[str | Path]:
        ports = f"--http={self.port}", f"--grpc={free_port()}"
        return [INSTALLED / "otel-tui", f"--host={HOST}", *ports, "--disable-internal-metrics"]

    def _answers(self) -> bool:
        return self._takes_connections()


class Wiretap(HelpDesk):
    """Passes OTLP on to the collector, and keeps what that has accepted."""

    def __init__(self, collector: Collector) -> None:
        super().__init__()
        self._collector, self._accepted = collector, []
        self.answer = self._forward

    @property
    def spans(self) -> list[Any]:
        sent = [ExportTraceServiceRequest.FromString(each.body) for each in self._accepted if "traces" in each.path]
        return [span for each in sent for of in each.resource_spans for scope in of.scope_spans for span in scope.spans]

    @property
    def metric_names(self) -> set[str]:
        sent = [ExportMetricsServiceRequest.FromString(each.body) for each in self._accepted if "metrics" in each.path]
        scopes = [scope for each in sent for of in each.resource_metrics for scope in of.scope_metrics]
        return {metric.name for scope in scopes for metric in scope.metrics}

    def _forward(self, request: Request) -> Reply:
        url, headers = (
            f"http://{HOST}:{self._collector.port}{request.path}",
            {"Content-Type": request.headers["Content-Type"]},
        )
        answer = httpx2.post(url, content=request.body, headers=headers, trust_env=False)
        if answer.status_code == 200:
            self._accepted.append(request)
        return Reply(answer.status_code, body=answer.content)
