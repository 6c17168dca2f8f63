import pytest

from consumers.kafka import cluster, consumer, publisher

PATIENCE = 20


@pytest.fixture
def patient_clients(monkeypatch):
    """A broker on a busy machine is slow, and must not pass for one that is down."""
    for module, name in [
        (cluster, "CONNECT_MS"),
        (consumer, "CONNECT_MS"),
        (consumer, "REPLY_MS"),
        (publisher, "TOPIC_MS"),
    ]:
        monkeypatch.setattr(module, name, PATIENCE * 1000)
    monkeypatch.setattr(consumer, "STOP_SECONDS", PATIENCE)
    monkeypatch.setattr(publisher, "WAIT_SECONDS", 3 * PATIENCE)
