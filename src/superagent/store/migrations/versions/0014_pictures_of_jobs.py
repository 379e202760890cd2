"""Lets a Job have several pictures, and records whether its model has been shown each."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "pictures",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("number", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.Column("shown", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], "fk_pictures_job_id", ondelete="CASCADE", deferrable=True),
    )
    op.execute(
        "INSERT INTO pictures (job_id, number, media_type, data, shown) "
        "SELECT job_id, 0, media_type, data, NOT jobs.awaited FROM images JOIN jobs ON jobs.id = job_id"
    )
    op.drop_table("images")
