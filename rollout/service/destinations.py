"""Checking a contract's destinations at start-up, so that a wrong one is not first found by a veto's notice."""

import logging

from consumers.kafka.settings import KafkaSettings
from consumers.outbox.carriers import carrier_for, name_of
from rollout.contract.model import Contract
from shadow.errors import InputError

log = logging.getLogger(__name__)


def verify_destinations(contract: Contract, kafka: KafkaSettings | None) -> None:
    """Check each destination without sending anything. The `InputError` names all that are at fault."""
    named = {"outputs.drafts": contract.outputs.drafts, "outputs.actions": contract.outputs.actions}
    named |= {f"notify[{index}]": channel for index, channel in enumerate(contract.notify)}
    faults = []
    for key, destination in named.items():
        if destination is None:
            continue
        place = f"{contract.name}: {key}, {name_of(destination)}"
        try:
            if not destination.topic:
                carrier_for(destination, kafka).close()
            elif kafka:
                from consumers.kafka.cluster import verify_topics  # kafka-python is slow to load.

                verify_topics(kafka, [destination.topic])
            else:
                log.warning("%s: without --kafka its messages wait for a replica that has it", place)
        except InputError as error:
            faults.append(f"{place}: {error}")
    if faults:
        raise InputError("\n".join(faults))
