"""Adds the copy of the settings that replicas share, and the hosts that one Task has been allowed."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "settings_copies",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.add_column("tasks", sa.Column("allowed_hosts", sa.JSON(), nullable=False, server_default="[]"))
