"""The table of stored reports."""

from sqlalchemy import UniqueConstraint
from sqlmodel import SQLModel

from shadow.store.tables import customer_text, double, key


class DriftRow(SQLModel, table=True):
    __tablename__ = "drift_reports"
    __table_args__ = (UniqueConstraint("rollout", "occasion", name="drift_reports_by_occasion"),)

    id: int = key(default=None)
    rollout: int
    #: What it was made for. Whichever replica stores it first has made it.
    occasion: str
    at: float = double()
    title: str
    #: `worse`, `better`, `no_change_shown` or `too_little_data`.
    finding: str
    headline: str
    #: The whole report as JSON.
    body: str | None = customer_text()


DRIFT_REPORTS = SQLModel.metadata.tables["drift_reports"]
