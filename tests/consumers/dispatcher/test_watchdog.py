import httpx2

from consumers.dispatcher.watchdog import Watchdog
from rollout.service.metrics_port import serving
from tests.servers.server import HOST, free_port


def test_the_probe_fails_only_while_a_request_is_far_past_its_timeout(clock):
    def probe():
        answer = httpx2.get(f"http://{HOST}:{port}/healthz", trust_env=False)
        return answer.status_code, answer.text.strip()

    watchdog, port = Watchdog(clock), free_port()
    with serving(HOST, port, {"/healthz": watchdog.why_stuck}):
        with watchdog.watching("refund", timeout=20):
            clock.advance(79)
            assert probe() == (200, "ok")
            clock.advance(2)
            assert probe() == (503, "a request to refund is over a minute past its timeout")

        assert probe() == (200, "ok")
