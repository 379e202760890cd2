"""Adds each Task's Policy, each Proposal's approver, and the names that the settings have had."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("tasks", sa.Column("policy", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("proposals", sa.Column("approved_by", sa.Text()))
    op.create_table(
        "known_names",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
    )
    _fill_policies()


def _fill_policies() -> None:
    """Only the settings know which Rules ask for approval, so the next start adds that to the open Tasks."""
    tasks = sa.table("tasks", *map(sa.column, ("id", "trigger_id", "rule", "quiet")), sa.column("policy", sa.JSON()))
    triggers = sa.table("triggers", sa.column("id"), sa.column("plan", sa.JSON()))
    proposals = sa.table("proposals", sa.column("task_id"), sa.column("state"))
    connection = op.get_bind()
    holding = set(connection.scalars(sa.select(proposals.c.task_id).where(proposals.c.state == "held")))
    with_a_rule = sa.select(tasks.c.id, tasks.c.quiet, triggers.c.plan).where(
        triggers.c.id == tasks.c.trigger_id, tasks.c.rule.is_not(None)
    )
    for task_id, quiet, observed_plan in connection.execute(with_a_rule).all():
        if observed_plan and not quiet and task_id not in holding:  # A person started it from a "would accept".
            continue
        policy = {
            "began_unasked": True,
            "needs_approval": task_id in holding,
            "simple_only": bool(quiet),
            "may_write": not quiet,
        }
        connection.execute(tasks.update().where(tasks.c.id == task_id).values(policy=policy))
