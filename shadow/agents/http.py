"""The `http` agent: the team's own service, which is posted a task and answers with a decision."""

from dataclasses import fields
from typing import Any

import aiohttp

from shadow.agents.remote import RemoteAgent
from shadow.errors import InputError
from shadow.gateway import Session
from shadow.gateway.endpoint import BY_STATUS, BadReply, Endpoint, answered, parse_body, read_body
from shadow.gateway.upstream import Upstream
from shadow.network.backoff import LastingFault, PassingFault, may_pass, retry_after
from shadow.records import Task


class HttpAgent(RemoteAgent):
    async def _prepare(self) -> None:
        settings = self._settings
        try:
            self._endpoint = Endpoint(settings.url or "", settings.headers, settings.timeout)
        except InputError as error:
            raise InputError(f'agent "{settings.version}": {error}') from None
        if settings.upstream:
            Upstream(settings)  # A key that is missing should show now, and not on every task.
        await self._server.start()

    async def _ask(self, task: Task, session: Session, deadline: float) -> Any:
        return await self._breaker.insist(lambda: self._post(task, session), deadline)

    async def _post(self, task: Task, session: Session) -> Any:
        session.restart()
        session.meter.outage = None
        url = self._server.url
        # Each try has its own token, so that a run which was given up cannot add its writes to the next one's.
        with self._server.admitting(session) as token:
            request = {
                "task": {each.name: getattr(task, each.name) for each in fields(task)},
                "gateway": {"url": url, "token": token, "mcp_url": f"{url}/mcp", "openai_url": f"{url}/v1"},
                "version": self._settings.version,
                "prompt": self._settings.prompt,
            }
            try:
                async with await self._endpoint.post(self._client, request) as reply:
                    if reply.status >= 300:
                        raise _fault_of(reply)
                    return parse_body(await read_body(reply))
            except PassingFault as fault:
                if isinstance(outage := session.meter.outage, LastingFault):
                    raise LastingFault(f"has a model that {outage}", outage.status, outage.retry_after) from None
                if outage:  # A service seldom passes on its model's wish for a pause.
                    fault.retry_after = fault.retry_after or outage.retry_after
                raise


def _fault_of(reply: aiohttp.ClientResponse) -> Exception:
    if why := BY_STATUS.get(reply.status):
        return LastingFault(f"{answered(reply)}: {why}", reply.status)
    if may_pass(reply.status):
        return PassingFault(answered(reply), retry_after(reply.headers))
    return BadReply(answered(reply))
