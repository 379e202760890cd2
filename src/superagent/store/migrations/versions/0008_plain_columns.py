"""Gives columns to facts that were spelled into text, and drops what only the narrow locks needed."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_OCCASION = re.compile(r"(explained ci|noted finding|held|ci) (.*)|(.*)")


def upgrade() -> None:
    _split_session_keys()
    _move_notices()
    _join_spend_parts()
    _complete_entries()
    op.drop_table("wakes")
    op.create_table(
        "failing_wakes",
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
    )


def _split_session_keys() -> None:
    op.add_column("sessions", sa.Column("circle", sa.Text(), nullable=False, server_default=""))
    for name in ("shard", "part"):
        op.add_column("sessions", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    for name in ("job_id", "trigger_id"):
        op.add_column("sessions", sa.Column(name, sa.BigInteger()))
    sessions = sa.table("sessions", *map(sa.column, ("id", "key", "circle", "shard", "part", "job_id", "trigger_id")))
    connection = op.get_bind()
    for row_id, key in connection.execute(sa.select(sessions.c.id, sessions.c.key)).all():
        if values := _parts_of(key):
            connection.execute(sessions.update().where(sessions.c.id == row_id).values(values))
    op.drop_index("ix_sessions_role_key", "sessions")
    op.drop_column("sessions", "key")
    op.create_index("ix_sessions_role_circle", "sessions", ["role", "circle"])
    op.create_index("ix_sessions_job_id", "sessions", ["job_id"])


def _parts_of(key: str) -> dict[str, Any]:
    if key.startswith("private "):
        return {"circle": key.removeprefix("private ")}
    if match := re.fullmatch(r"(job|trigger)-(\d+)", key):
        return {f"{match[1]}_id": int(match[2])}
    if match := re.fullmatch(r"(\d+)(?:\.(\d+))?", key):
        return {"shard": int(match[1]), "part": int(match[2] or 0)}
    return {}


def _move_notices() -> None:
    notices = op.create_table(
        "notices",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("task_id", sa.BigInteger(), nullable=False),
        sa.Column("occasion", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], "fk_notices_task_id", ondelete="CASCADE", deferrable=True),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_notices_task_id", "notices", ["task_id"])
    tasks = sa.table("tasks", sa.column("id"), sa.column("told", sa.JSON()))
    rows = []
    for task_id, told in op.get_bind().execute(tasks.select()).all():
        for text, time in told.items():
            match = _OCCASION.match(text)
            assert match
            rows.append(
                {"created": time, "task_id": task_id, "occasion": match[1] or match[3], "subject": match[2] or ""}
            )
    op.bulk_insert(notices, rows)
    op.drop_column("tasks", "told")


def _join_spend_parts() -> None:
    counts = ("calls", "input_tokens", "cached_tokens", "output_tokens", "unpriced_tokens")
    sums = ", ".join(f"SUM({name}) AS {name}" for name in ("usd", *counts))
    query = f"SELECT day, role, inferred, {sums} FROM spend GROUP BY day, role, inferred"
    rows = op.get_bind().exec_driver_sql(query).mappings().all()
    op.drop_table("spend")
    spend = op.create_table(
        "spend",
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("role", sa.Text(), primary_key=True),
        sa.Column("inferred", sa.Boolean(), primary_key=True),
        sa.Column("usd", sa.Double(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in counts),
    )
    op.bulk_insert(spend, [dict(row) for row in rows])


def _complete_entries() -> None:
    """Format 1 stored inputs without `read`, and replies that a provider refuses to take back."""
    entries = sa.table("entries", sa.column("id"), sa.column("kind"), sa.column("data", sa.JSON()))
    connection = op.get_bind()
    last_id = 0
    while rows := connection.execute(entries.select().where(entries.c.id > last_id).order_by("id").limit(500)).all():
        for last_id, kind, data in rows:
            complete = {"read": [], **data} if kind == "input" else _sendable(data) if kind == "reply" else data
            if complete != data:
                connection.execute(entries.update().where(entries.c.id == last_id).values(data=complete))


def _sendable(stored: object) -> dict[str, Any]:
    reply: dict[str, Any] = _without_surrogates(stored)
    parts = reply["parts"]
    has_call = any(part["part_kind"] == "tool-call" for part in parts)
    has_text = any(part["part_kind"] == "text" and part["content"].strip() for part in parts)
    if has_call or has_text:
        return reply
    kept = [part for part in parts if part["part_kind"] == "thinking" and not part.get("id", "").startswith("rs_")]
    return {**reply, "parts": [*kept, {"part_kind": "text", "content": "(no text)"}]}


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
