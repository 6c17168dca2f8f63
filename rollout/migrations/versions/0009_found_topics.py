"""Topics are found in the requests, and each task keeps the one that it was sorted into."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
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
