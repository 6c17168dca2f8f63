"""Records state a topic, a confidence, a handling time and a signal's value. A stage may leave tasks to people.

A comparison knows its side of the hash, and tasks are sorted into found topics.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("topic", sa.Text()))
    op.add_column("decisions", sa.Column("confidence", sa.Double()))
    op.add_column("outcomes", sa.Column("handling_seconds", sa.Double()))
    op.add_column("signals", sa.Column("value", sa.Double()))
    op.add_column("comparisons", sa.Column("min_confidence", sa.Double()))
    op.add_column("comparisons", sa.Column("outside", sa.Boolean()))
    op.add_column("comparisons", sa.Column("picked", sa.Boolean()))
    op.add_column("comparisons", sa.Column("chance", sa.Double()))
    op.add_column("comparisons", sa.Column("rough_chance", sa.Double()))
    op.create_table(
        "visits",
        sa.Column("attempt", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("slot", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "topic_searches",
        sa.Column("rollout", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("tasks", sa.Integer(), nullable=False),
        sa.Column("rule", sa.Text()),
    )
    op.create_table(
        "found_topics",
        sa.Column("rollout", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("search", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("phrases", sa.Text(), nullable=False),
    )
    op.create_table(
        "task_topics",
        sa.Column("rollout", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("task_id", sa.String(), primary_key=True, autoincrement=False),
        sa.Column("topic", sa.Integer()),
        sa.Column("phrased", sa.String()),
        sa.Column("checked", sa.Integer(), nullable=False),
        sqlite_with_rowid=False,
    )
