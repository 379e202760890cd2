"""Lets an attachment belong to a Task, and Reports and Proposals name such files."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_COUNTER = "FROM sqlite_sequence WHERE name = 'attachments'"


def upgrade() -> None:
    op.add_column("reports", sa.Column("files", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("proposals", sa.Column("attachments", sa.JSON(), nullable=False, server_default="[]"))

    connection = op.get_bind()
    # SQLite alters a table by copying it, which would forget the ids of deleted rows and hand them out again.
    counter = connection.scalar(sa.text(f"SELECT seq {_COUNTER}")) if connection.dialect.name == "sqlite" else None
    with op.batch_alter_table("attachments", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.alter_column("trigger_id", nullable=True)
        batch.add_column(sa.Column("task_id", sa.BigInteger()))
        batch.add_column(sa.Column("side", sa.Text(), nullable=False, server_default=""))
        batch.add_column(sa.Column("uploads", sa.JSON(), nullable=False, server_default="{}"))
        batch.create_foreign_key(
            "fk_attachments_task_id", "tasks", ["task_id"], ["id"], ondelete="CASCADE", deferrable=True
        )
    op.create_index("ix_attachments_task_id", "attachments", ["task_id"])
    if counter:
        op.execute(f"DELETE {_COUNTER}")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('attachments', {counter})")
