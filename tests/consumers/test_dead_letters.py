import pytest

from consumers.batches import Batch, Rejection
from consumers.dead_letters import Attribution, attribute_letters
from rollout.pipeline.ingest import ingest
from tests.driver import SIMPLE, Driver
from tests.servers.schema_registry import avro, frame, record

SUBJECT = "6f1c2a9e-5b7d-4e30-9a41-0c8d3e7f2b15"
TICKET = record("Ticket", customer="string", text="string")


@pytest.mark.parametrize(
    ("payload", "is_theirs"),
    [
        (frame(1, avro(TICKET, {"customer": SUBJECT, "text": "Where is my parcel? " * 2})), True),
        (frame(1, avro(TICKET, {"customer": "c-101", "text": "Where is my parcel?"})), False),
        (f'{{"customer": "{SUBJECT}"'.encode(), True),
        (f'{{"customer": "{SUBJECT}0"'.encode(), False),
    ],
    ids=["avro", "another's avro", "json", "a longer id"],
)
def test_a_letter_that_could_not_be_read_is_searched_for_the_subject(tmp_path, clock, payload, is_theirs):
    with Driver(str(tmp_path / "greenroom.db"), clock) as driver:
        driver.serve(SIMPLE)
        with driver.rollout.transaction() as tx:
            ingest(tx, Batch(rejections=[Rejection("tasks", "tickets[0]@0", "unreadable", payload)]))
            found = attribute_letters(tx.db, tx.state.id, Attribution(SUBJECT, "#", set(), set()))

    assert (len(found.ids), found.unattributed) == (is_theirs, not is_theirs)
