"""A token may be limited to rollouts, and may expire. Teams apply contracts, within their allowances.

A grant may be tentative.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("rollouts", sa.String()))
    op.add_column("tokens", sa.Column("expires_at", sa.Double()))
    op.add_column("revisions", sa.Column("applied_by", sa.String()))
    op.add_column("grants", sa.Column("is_tentative", sa.Boolean()))
    op.create_table(
        "allowances",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("document", sa.String(), nullable=False),
        sa.Column("set_at", sa.Double(), nullable=False),
        sa.Column("set_by", sa.String(), nullable=False),
    )
    op.create_table(
        "proposals",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("asked", sa.String(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("is_taken", sa.Boolean(), nullable=False),
        sa.Column("answer", sa.String()),
    )
