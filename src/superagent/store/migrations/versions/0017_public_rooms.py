"""Records which forge rooms are public, which of those a Router reads, and who has added a Machine."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "visibilities",
        sa.Column("room", sa.Text(), primary_key=True),
        sa.Column("public", sa.Boolean(), nullable=False),
    )
    op.add_column("sessions", sa.Column("public_room", sa.Text(), nullable=False, server_default=""))
    op.add_column("machines", sa.Column("added_by", sa.Text()))
