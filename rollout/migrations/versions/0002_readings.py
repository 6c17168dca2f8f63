"""Readings, threads as one observation, and summaries as a tree. The caller then recounts the evidence."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("comparisons", sa.Column("drawn", sa.Boolean()))
    op.add_column("tapes", sa.Column("watched_from", sa.BigInteger()))
    op.add_column("tasks", sa.Column("read_text", sa.BigInteger()))
    op.add_column("tasks", sa.Column("read_after", sa.Double()))
    op.add_column("checks", sa.Column("read_text", sa.BigInteger()))
    # It held only what the next step works out again.
    op.drop_table("edges")
    op.create_table(
        "summaries",
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("node", sa.Integer(), nullable=False),
        sa.Column("summary", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("attempt", "node"),
    )
    op.create_table(
        "turns",
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("lead", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("attempt", "position"),
        sqlite_with_rowid=False,
    )
    op.create_index("turns_by_lead", "turns", ["attempt", "lead"])
    op.create_table(
        "unread",
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("attempt", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "reader_audits",
        sa.Column("rollout", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("segment", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("reader", sa.String(), nullable=False),
        sa.Column("is_same", sa.Boolean(), nullable=False),
        sa.Column("is_right", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("rollout", "task_id", "version"),
    )
    op.create_index(
        "reader_audits_by_time", "reader_audits", ["rollout", "reader", "segment", "is_same", "at", "task_id"]
    )
    op.create_table(
        "claims",
        sa.Column("rollout", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("rollout", "task_id", "version"),
    )
