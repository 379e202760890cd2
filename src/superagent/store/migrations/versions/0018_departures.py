"""Records who has left a room, and keeps what open Tasks have learnt of their repositories' visibility."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "departures",
        sa.Column("room", sa.Text(), primary_key=True),
        sa.Column("account", sa.Text(), primary_key=True),
        sa.Column("time", sa.Double(), nullable=False),
    )
    _fill_visibilities()


def _fill_visibilities() -> None:
    """A repository that is taken for public would cut its open Tasks off from the chats that follow them."""
    columns = ("room", "trigger_id", "pull_request", "ended")
    tasks = sa.table("tasks", *map(sa.column, columns), sa.column("checkout", sa.JSON()))
    triggers = sa.table("triggers", sa.column("id"), sa.column("thread"))
    visibilities = sa.table("visibilities", sa.column("room"), sa.column("public", sa.Boolean()))
    # Only a Task that was asked for on its own issue or pull request has surely checked out its room's repository.
    at_home = sa.select(tasks.c.room, tasks.c.checkout).where(
        triggers.c.id == tasks.c.trigger_id,
        triggers.c.thread == tasks.c.pull_request,
        tasks.c.ended.is_(None),
        tasks.c.room.not_in(sa.select(visibilities.c.room)),
    )
    connection = op.get_bind()
    found = [(room, checkout.get("public", True)) for room, checkout in connection.execute(at_home) if checkout]
    public = {room for room, is_public in found if is_public}
    for room in {room for room, _ in found} - public:
        connection.execute(visibilities.insert().values(room=room, public=False))
