"""Applying the migrations. Alembic is slow to import, so it is loaded only past the first one."""

import runpy
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from apriori_db.databases.statements import run
from apriori_db.ledger.schema import REVISION, VERSION_TABLE

if TYPE_CHECKING:
    from alembic.config import Config

_ALEMBIC = threading.Lock()  # It keeps the migration in hand in global variables.


def migrate(connection: Connection, revision: str | None) -> None:
    """Bring a ledger from its revision, or from nothing, to the latest."""
    if (revision or _create(connection)) != REVISION:
        upgrade_with_alembic(connection)


def upgrade_with_alembic(connection: Connection) -> None:
    from alembic import command

    config = alembic_config()
    config.attributes["connection"] = connection
    with _ALEMBIC:
        command.upgrade(config, "head")


def alembic_config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(_folder()).replace("%", "%%"))
    return config


def _create(connection: Connection) -> str:
    """Run the first migration, and record its revision as Alembic would."""
    first = runpy.run_path(str(_folder() / "versions" / "0001_ledger.py"))
    revision: str = first["revision"]
    run(
        connection, f"CREATE TABLE IF NOT EXISTS {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL)"
    )
    for statement in first["statements"](connection.dialect.name):
        run(connection, statement)
    run(connection, f"INSERT INTO {VERSION_TABLE} VALUES ('{revision}')")
    return revision


def _folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    shipped = package / "migrations"  # In a checkout, they are beside the package instead.
    return shipped if shipped.is_dir() else package.parent / "migrations"
