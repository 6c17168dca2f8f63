"""The audit log: to read, to copy and to verify."""

from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field
from sqlalchemy import select

from rollout.operations.operation import Nothing, Occasion, Paging, operation
from rollout.reports import listings
from rollout.state.audit import Verification
from rollout.state.tables import AUDIT_HEADS

#: Rows in one transaction of an export, so that a slow reader holds none open.
EXPORTED_AT_ONCE = 5000
_ANY_NUMBER = 2**62


class RowsOfEvent(Paging):
    event: Annotated[str, Field(pattern=r"^\w+$")] | None = None


class AuditRow(BaseModel):
    number: int
    #: A row that was tampered with may show its time and its details as they are stored.
    at: str | float | None
    actor: str
    event: str
    details: Annotated[Any, Field(json_schema_extra={"type": ["object", "string"], "additionalProperties": True})]
    hash: str


class RowsAfter(BaseModel):
    #: Left out, the log is read from its beginning.
    after: Annotated[int, Field(ge=-_ANY_NUMBER, le=_ANY_NUMBER)] | None = None


class ChainEnd(BaseModel):
    number: int
    hash: str


class ChainPart(BaseModel):
    #: As in an export, each with its line break.
    lines: list[str]
    #: What to send as `after` for the next part. It is null in the last one.
    next: int | None
    #: The row on which the log must end, as of this part. It is null if that record has been removed.
    head: ChainEnd | None


class ChainBreak(BaseModel):
    number: int
    cause: str


class AuditVerdict(BaseModel):
    intact: bool
    entries: int
    #: The last hash.
    head: str
    breaks: list[ChainBreak]

    @classmethod
    def of(cls, found: Verification) -> Self:
        return cls(**listings.verification(found))


@operation("GET", "/rollouts/{name}/audit")
def list_audit(on: Occasion, asked: RowsOfEvent) -> list[AuditRow]:
    """List the audit log's rows, the newest first and redacted."""
    with on.view() as view:
        return [AuditRow(**each) for each in listings.audit(view, asked.event, asked.limit, asked.offset)]


@operation("GET", "/rollouts/{name}/audit/chain")
def read_chain(on: Occasion, asked: RowsAfter) -> ChainPart:
    """Give an export of the audit log in parts, with the head by which to tell that none of its end is missing."""
    with on.view() as view:
        after = -_ANY_NUMBER if asked.after is None else asked.after
        rows = list(islice(listings.audit_lines(view, after), EXPORTED_AT_ONCE))
        heads = view.db.rows(select(*AUDIT_HEADS.c["number", "hash"]).where(AUDIT_HEADS.c.rollout == view.state.id))
    return ChainPart(
        lines=[line for _, line in rows],
        next=rows[-1][0] if len(rows) == EXPORTED_AT_ONCE else None,
        head=next((ChainEnd(number=number, hash=hash) for number, hash in heads), None),
    )


@operation("POST", "/rollouts/{name}/audit/verify")
def verify_audit(on: Occasion, _: Nothing) -> AuditVerdict:
    """Check that no row was changed or removed. A break is a veto on every version that serves."""
    return AuditVerdict.of(on.rollout.verify_audit())
