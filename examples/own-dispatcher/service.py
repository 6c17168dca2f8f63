"""Carries out Greenroom's grants from its signed webhook, inside a team's own service."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import requests
from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
from standardwebhooks import Webhook, WebhookVerificationError

from greenroom_client import Greenroom, Reply, Write

HELP_DESK = os.environ["HELP_DESK_URL"]
TOOLS = {"refund"}

greenroom = Greenroom("support-replies")
webhook = Webhook(os.environ["ACTIONS_SECRET"])


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    with greenroom:  # Leaving it sends the last receipts.
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/grants", status_code=202)
async def receive(request: Request, later: BackgroundTasks) -> None:
    try:
        message = webhook.verify(await request.body(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        raise HTTPException(401) from None
    if message["type"] == "grant" and {action["tool"] for action in message["actions"]} <= TOOLS:
        later.add_task(carry_out, message["grant"])


def carry_out(grant: str) -> None:
    # A message may come twice, or after a halt. Only the redemption allows anything, and it succeeds once.
    with greenroom.carry_out(grant) as work:
        for step in work:
            # With no answer, or one that cannot be read, the step stays unknown, and no other follows.
            with suppress(requests.RequestException):
                call(step)


def call(step: Write | Reply) -> None:
    if isinstance(step, Write):
        path, body = step.tool, step.arguments
    else:
        path, body = "reply", {"task_id": step.task_id, "text": step.text}
    headers = {"Idempotency-Key": step.key}
    answer = requests.post(f"{HELP_DESK}/{path}", json=body, headers=headers, timeout=20, allow_redirects=False)
    if 200 <= answer.status_code < 300:
        # Many APIs answer 200 and report a failure in the body. Check for what yours sends.
        said = answer.json() if answer.content else {}
        if isinstance(said, dict) and said.get("ok") is not False and not said.get("error"):
            step.done(said)
    elif 400 <= answer.status_code < 500 and answer.status_code not in (408, 409):
        step.failed()
