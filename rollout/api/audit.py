"""Routes to read, export and verify the audit log."""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from rollout.api.access import Caller, Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import Named
from rollout.operations.audit import ChainPart, RowsAfter, list_audit, read_chain, verify_audit
from rollout.operations.operation import Occasion

router = APIRouter()

offer(router, list_audit, Permission.VIEW)
offer(router, read_chain, Permission.VIEW)
offer(router, verify_audit, Permission.STEER)


_LINES = {"content": {"application/jsonl": {"schema": {"type": "string"}}}}


class _JsonLines(StreamingResponse):
    media_type = "application/jsonl"


@router.get(
    "/rollouts/{name}/audit/export",
    dependencies=[needs(Permission.VIEW)],
    response_class=_JsonLines,
    responses={200: _LINES},
)
def export_audit(served: Named, actor: Caller) -> _JsonLines:
    """Give the whole log. Each line has number, at, actor, event, details and hash, exactly as they were hashed."""
    on = Occasion(served.rollout.database, actor, served.rollout)

    def chunks(part: ChainPart) -> Iterator[str]:
        yield "".join(part.lines)
        while part.next is not None:
            part = read_chain.run(on, RowsAfter(after=part.next))
            yield "".join(part.lines)

    return _JsonLines(chunks(read_chain.run(on, RowsAfter(after=0))))
