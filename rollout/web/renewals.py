"""Asking the issuer again about a person who is logged in, so that they stay while it vouches for them."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

from rollout.access.remits import Remit
from rollout.access.sessions import Renewal, claim_renewal, close_session, for_a_login, renewal_of, settle_renewal
from rollout.web.code_flow import CodeFlow
from shadow.network.faults import BadReply, PassingFault
from shadow.store.database import Database
from shadow.times import MINUTE

log = logging.getLogger(__name__)

RENEW_EVERY = 5 * MINUTE
#: Longer than asking can take, so that no two replicas ever ask with the same refresh token.
_RETRY_AFTER = MINUTE
#: Seconds for which a page waits for the answer. It may be the page that halts.
_PATIENCE = 3


class LoginRenewer:
    def __init__(self, database: Database, flow: CodeFlow) -> None:
        self._database, self._flow = database, flow
        # Not the threads of logins, which anyone can keep busy, and so could keep a removed person in.
        self._threads = ThreadPoolExecutor(8, "renewal")

    async def bring_up_to_date(self, secret: str) -> None:
        """Ask if it is time to, or wait for whoever is asking. The session then has new roles, or has ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                renewal = await run_in_threadpool(self._read, secret)
                if renewal and renewal.due_at <= time.time():
                    await asyncio.wrap_future(self._threads.submit(self._renew, secret, renewal))
                    renewal = await run_in_threadpool(self._read, secret)
                while renewal and time.time() < renewal.awaited_until:
                    await asyncio.sleep(0.1)
                    renewal = await run_in_threadpool(self._read, secret)

    def _read(self, secret: str) -> Renewal | None:
        with self._database.read() as db:
            return renewal_of(db, secret, time.time())

    def _renew(self, secret: str, seen: Renewal) -> None:
        now = time.time()
        renewal = seen._replace(due_at=now + _RETRY_AFTER, awaited_until=0)
        with for_a_login(self._database) as db:
            if not (db and claim_renewal(db, secret, seen, renewal._replace(awaited_until=now + _PATIENCE))):
                return
        remits: tuple[Remit, ...] | None = None
        try:
            tokens = self._flow.refresh(renewal.refresh_token)
            # The old one may be spent now, whatever becomes of the rest.
            renewal = renewal._replace(refresh_token=tokens.refresh_token or renewal.refresh_token)
            remits = self._flow.issuer.person(self._flow.claims_after(tokens, renewal.subject)).remits
            renewal = renewal._replace(vouched_at=now, due_at=now + RENEW_EVERY)
        except PassingFault as error:
            log.warning("a login to the console could not be renewed: the OIDC issuer %s", error)
        except BadReply as error:
            log.info("a login to the console has ended: the OIDC issuer %s", error)
            remits = ()
        with self._database.write() as db:
            if remits == ():
                close_session(db, secret)
            else:
                settle_renewal(db, secret, renewal, remits)
