"""What answers on `--metrics-port`: the metrics for Prometheus, and the probes of a process with no other port."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from shadow.errors import InputError


@contextmanager
def serving(host: str, port: int, probes: Mapping[str, Callable[[], str | None]]) -> Iterator[None]:
    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path in probes:
                cause = probes[path]()
                self._say(503 if cause else 200, cause or "ok")
            elif path == "/metrics" or not probes:
                super().do_GET()
            else:  # A misspelt probe must not pass.
                self._say(404, f"there are only /metrics, {', '.join(probes)}")

        def _say(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"--metrics-port: cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
