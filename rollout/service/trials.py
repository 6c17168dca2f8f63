"""Trying a contract out before it is stored, so that one with a wrong topic or a broken agent never is."""

import asyncio
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from rollout.contract.loader import ContractFile, contract_from_document
from rollout.rollout import Rollout
from rollout.service.deployment import Deployment
from rollout.service.destinations import verify_destinations
from rollout.service.tap import Tap
from rollout.service.workers import Workers
from shadow.errors import InputError, Unavailable
from shadow.gateway.server import GatewayServer
from shadow.store.database import Database

if TYPE_CHECKING:
    from rollout.applying.proposals import ProposedContract

log = logging.getLogger(__name__)


async def try_out(
    rollout: Rollout, file: ContractFile, deployment: Deployment, gateway: GatewayServer
) -> Workers | None:
    """Check what this replica's role can, storing nothing. A worker gets the workers that it has launched.

    Raises `InputError` for a wrong broker, topic, channel or agent.
    """
    kafka = deployment.kafka
    if deployment.sends:
        await asyncio.to_thread(verify_destinations, file.contract, kafka)
    if not deployment.has_role("worker"):
        return None
    tap = Tap(rollout, file.contract, kafka)
    if tap.topics and not kafka:
        log.warning("%s names topics, but without --kafka its records come over HTTP only", rollout.name)
    await tap.verify()
    return await Workers.launch(file, gateway, tests_of=rollout)


async def try_proposal(
    database: Database, proposal: "ProposedContract", folder: Path, deployment: Deployment, gateway: GatewayServer
) -> None:
    """Store an applied contract if it works, and otherwise tell its sender why not. Never raises."""
    from rollout.applying.contracts import store_proposal
    from rollout.applying.proposals import refuse_proposal

    name = proposal.document["name"]
    try:
        file = ContractFile(contract_from_document(proposal.document), proposal.document, folder)
        if workers := await try_out(Rollout(database, name), file, deployment, gateway):
            await workers.close()
        await asyncio.to_thread(store_proposal, database, file, proposal)
        return
    except InputError as error:
        log.warning("%s: the contract that %s applied is refused: %s", name, proposal.applicant.name, error)
        cause = str(error)
    except Exception as error:  # Its message is for the platform team, and may name their hosts.
        log.warning("%s: a contract was not tried out: %s", name, error, exc_info=not isinstance(error, Unavailable))
        cause = "a worker could not try the contract out; its log says why"
    await asyncio.to_thread(refuse_proposal, database, proposal, cause)
