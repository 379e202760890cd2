"""Brings the tables up to date."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from superagent.util.errors import Problem


def is_up_to_date(connection: sa.Connection) -> bool:
    """Whether the database has had all of this release's migrations, and no others."""
    newest = ScriptDirectory.from_config(config_for(connection)).get_current_head()
    return MigrationContext.configure(connection).get_current_revision() == newest


def migrate(engine: sa.Engine) -> None:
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


def config_for(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "superagent.store:migrations")
    return config
