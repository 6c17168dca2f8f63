"""A refusal keeps the codes of its causes. One that was stored before has only its sentence."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("refusals", sa.Column("causes", sa.String()))
