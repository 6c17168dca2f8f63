"""Routes to read, export and verify the audit log."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from rollout.api.access import Permission, needs
from rollout.api.requests import Limit, Offset
from rollout.api.roster import Named
from rollout.reports import listings

router = APIRouter()

_PAGE = 5000


@router.get("/rollouts/{name}/audit", dependencies=[needs(Permission.VIEW)])
def audit(
    served: Named,
    event: Annotated[str | None, Query(pattern=r"^\w+$")] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[dict[str, Any]]:
    with served.rollout.view() as view:
        return listings.audit(view, event, limit, offset)


@router.get("/rollouts/{name}/audit/export", dependencies=[needs(Permission.VIEW)])
def export(served: Named) -> StreamingResponse:
    def read(after: int) -> list[tuple[int, str]]:
        """A transaction for each page, so that a slow client holds none open."""
        with served.rollout.view() as view:
            return list(islice(listings.audit_lines(view, after), _PAGE))

    def chunks(page: list[tuple[int, str]]) -> Iterator[str]:
        while page:
            yield "".join(line for _, line in page)
            page = read(after=page[-1][0])

    return StreamingResponse(chunks(read(after=0)), media_type="application/jsonl")


@router.post("/rollouts/{name}/audit/verify", dependencies=[needs(Permission.STEER)])
def verify(served: Named) -> dict[str, Any]:
    return listings.verification(served.rollout.verify_audit())
