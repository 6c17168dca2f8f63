"""The table of stored reports."""

from sqlalchemy import Double, UniqueConstraint
from sqlmodel import Field, SQLModel

from shadow.store.tables import METADATA, customer_text


class DriftRow(SQLModel, table=True):
    __tablename__ = "drift_reports"
    __table_args__ = (UniqueConstraint("rollout", "occasion", name="drift_reports_by_occasion"),)

    id: int = Field(primary_key=True, default=None)
    rollout: int
    #: What it was made for. Whichever replica stores it first has made it.
    occasion: str
    at: float = Field(sa_type=Double)
    title: str
    #: `worse`, `better`, `no_change_shown` or `too_little_data`.
    finding: str
    headline: str
    #: The whole report as JSON.
    body: str | None = Field(default=None, sa_column=customer_text("body"))


DRIFT_REPORTS = METADATA.tables["drift_reports"]
