"""Brings the tables up to date. Alembic is slow to import, so that is done only if there is something to migrate."""

from importlib.resources import files
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superagent.util.errors import Problem

if TYPE_CHECKING:
    from alembic.config import Config


def is_up_to_date(connection: sa.Connection) -> bool:
    """Whether the database has had all of this release's migrations, and no others."""
    names = (file.name for file in (files(__package__) / "migrations" / "versions").iterdir())
    newest = max(name.partition("_")[0] for name in names if name.endswith(".py"))
    has_any = sa.inspect(connection).has_table("alembic_version")
    return has_any and connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == newest


def migrate(engine: sa.Engine) -> None:
    with engine.connect() as connection:
        if is_up_to_date(connection):
            return
    from alembic import command
    from alembic.util import CommandError

    with engine.begin() as connection:
        if connection.dialect.name == "sqlite":
            # SQLite alters a table by dropping and recreating it, which must not cascade to other tables.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        try:
            command.upgrade(config_for(connection), "head")
        except CommandError:
            raise Problem("The database was written by a newer superagent. Upgrade this one.") from None


def config_for(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "superagent.store:migrations")
    return config
