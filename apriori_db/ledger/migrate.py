"""Applying the Alembic migrations. Alembic is slow to import, so only this module does."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config

from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.schema import REVISION

_ALEMBIC = threading.Lock()  # It keeps the migration in hand in global variables.


def alembic_config() -> Config:
    package = Path(__file__).resolve().parents[1]
    shipped = package / "migrations"  # In a checkout, they are beside the package instead.
    folder = shipped if shipped.is_dir() else package.parent / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def migrate(database: LedgerDatabase) -> None:
    with database.migrating() as connection:
        if database.revision_in(connection) != REVISION:  # Another process may have been first.
            config = alembic_config()
            config.attributes["connection"] = connection
            with _ALEMBIC:
                command.upgrade(config, "head")
