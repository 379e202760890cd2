"""Keeps each Task's change, and notes for a Proposal where its branch must still be when it is pushed."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("proposals", sa.Column("expected", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "kept_changes",
        sa.Column("task_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("patch", sa.LargeBinary(), nullable=False),
        sa.Column("left_out", sa.JSON(), nullable=False),
        sa.Column("taken", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["tasks.id"], "fk_kept_changes_task_id", ondelete="CASCADE", deferrable=True
        ),
    )
