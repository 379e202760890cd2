"""Adds backlogs with their issues, and what a Finding knows of its test's runs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _extend_findings()
    _create(
        "backlogs",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("repo", "origin", "person", "label", "reason")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("publishes", "failed")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("usd_limit", "usd")),
        sa.Column("most", sa.BigInteger()),
        sa.Column("numbers", sa.JSON()),
        sa.Column("ended", sa.Double()),
        references={"trigger_id": ("triggers", "SET NULL")},
    )
    _create(
        "issues",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("repo", "digest", "reason", "held_back")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("due", "test_passes", "bisected", "published")),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("verdict", sa.Text()),
        references={
            "backlog_id": ("backlogs", "CASCADE"),
            "task_id": ("tasks", "SET NULL"),
            "finding_id": ("findings", "SET NULL"),
        },
    )
    op.create_index("ix_issues_repo_number", "issues", ["repo", "number"], unique=True)
    op.add_column("calls", sa.Column("backlog_id", sa.BigInteger()))


def _extend_findings() -> None:
    op.add_column("findings", sa.Column("test_task_id", sa.BigInteger()))
    op.add_column("findings", sa.Column("tested", sa.Double(), nullable=False, server_default="0"))
    op.add_column("findings", sa.Column("failed_on", sa.Text(), nullable=False, server_default=""))
    op.add_column("findings", sa.Column("turning_point", sa.JSON()))
    op.add_column("findings", sa.Column("failing_in_ci", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("findings", sa.Column("closed", sa.Double()))
    op.execute("UPDATE findings SET test_task_id = task_id WHERE test IS NOT NULL")
    op.execute("UPDATE findings SET failed_on = tested_on WHERE state != 'fixed'")
    task_ended = "(SELECT ended FROM tasks WHERE tasks.id = findings.task_id)"
    op.execute(f"UPDATE findings SET closed = COALESCE({task_ended}, mentioned) WHERE state IN ('fixed', 'dismissed')")


def _create(table: str, *columns: sa.Column[Any], references: dict[str, tuple[str, str]]) -> None:
    linking = []
    for name, (target, on_delete) in references.items():
        key = sa.ForeignKey(f"{target}.id", name=f"fk_{table}_{name}", ondelete=on_delete, deferrable=True)
        linking.append(sa.Column(name, sa.BigInteger(), key, nullable=on_delete == "SET NULL"))
    op.create_table(
        table,
        sa.Column("id", _ID, primary_key=True),
        sa.Column("created", sa.Double(), nullable=False),
        *columns,
        *linking,
        sqlite_autoincrement=True,
    )
    for name in references:
        op.create_index(f"ix_{table}_{name}", table, [name])
