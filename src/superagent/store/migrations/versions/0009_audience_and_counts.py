"""Replaces what a requester may read by a place's audience, and adds the counts that stand in for rows."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_READERS = "SELECT id FROM sessions WHERE role IN ('router', 'watchdog') AND trigger_id IS NULL"


def upgrade() -> None:
    op.drop_column("tasks", "recalled")
    op.add_column("presence", sa.Column("alone", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("ix_presence_circle", "presence", ["circle"])
    op.add_column("triggers", sa.Column("repeats", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("findings", sa.Column("counted", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("sessions", sa.Column("narrowed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("sessions", sa.Column("cut_offs", sa.BigInteger(), nullable=False, server_default="0"))
    _forget_transcripts()


def _forget_transcripts() -> None:
    """Routers and the Watchdog have been told of other rooms' private Tasks. They read their open Events again."""
    after_the_last = "(SELECT COALESCE(MAX(id), 0) + 1 FROM entries)"
    op.execute(f"UPDATE sessions SET first_entry = {after_the_last} WHERE id IN ({_READERS})")
    op.execute(f"UPDATE events SET state = 'unread' WHERE session_id IN ({_READERS})")
    op.execute(f"UPDATE sessions SET preamble = '', facts = '{{}}', tokens = 0, steps = 0 WHERE id IN ({_READERS})")
