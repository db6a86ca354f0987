"""Alembic's entry point. apriori-db passes in a connection whose transaction is already open."""

from alembic import context

from apriori_db.ledger.schema import VERSION_TABLE

# A version table of our own leaves a store's `alembic_version` alone.
context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    version_table_pk=False,  # Its index would not be named apriori_* on SQLite.
)
context.run_migrations()
