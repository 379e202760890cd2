"""Lets the sums of a day's spending be spread over several rows."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    connection = op.get_bind()
    rows = connection.exec_driver_sql("SELECT * FROM spend").mappings().all()
    op.drop_table("spend")
    counts = ("part", "calls", "input_tokens", "cached_tokens", "output_tokens", "unpriced_tokens")
    spend = op.create_table(
        "spend",
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("inferred", sa.Boolean(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in counts),
        sa.PrimaryKeyConstraint("day", "role", "inferred", "part"),
    )
    op.bulk_insert(spend, [{**row, "part": 0} for row in rows])
