"""The console's place in the service: wherever the API has no route."""

import asyncio
from functools import cache

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send


def add_console(api: FastAPI, admin_token: str | None) -> None:
    """The console takes cookies only, and the API takes none. It is loaded when its first page is asked for."""
    missing = api.router.default

    @cache
    def console() -> FastAPI:
        from rollout.web import console_app
        from rollout.web.code_flow import CodeFlow
        from rollout.web.renewals import LoginRenewer

        app = console_app()
        app.state.served, app.state.database = api.state.served, api.state.database
        app.state.doorkeeper, app.state.admin_token = api.state.doorkeeper, admin_token
        if (issuer := api.state.doorkeeper.issuer) and (client := issuer.settings.client):
            app.state.code_flow = flow = CodeFlow(issuer, client)
            app.state.renewer = LoginRenewer(api.state.database, flow)
        return app

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_a_page = scope["type"] == "http" and not scope["path"].startswith(("/v1/", "/ofrep/"))
        await (await asyncio.to_thread(console) if is_a_page else missing)(scope, receive, send)

    api.router.default = route
