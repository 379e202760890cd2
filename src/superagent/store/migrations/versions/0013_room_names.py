"""Adds the names of rooms, which attempt a model call was, and an index to find the calls that are still open."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "room_names", sa.Column("room", sa.Text(), primary_key=True), sa.Column("name", sa.Text(), nullable=False)
    )
    op.add_column("calls", sa.Column("attempt", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_index("ix_calls_seconds", "calls", ["seconds"])
