"""A ledger: its runs and datasets, and SQL over its views."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from apriori_db.api.run import Run
from apriori_db.databases.connect import backend_of, cause_of, was_interrupted
from apriori_db.databases.statements import Result, run
from apriori_db.databases.user_sql import one_query
from apriori_db.errors import LedgerError
from apriori_db.ledger.database import DIED, LedgerDatabase, LedgerLocation, locate
from apriori_db.ledger.datasets import DatasetInfo, list_datasets, unname_dataset
from apriori_db.ledger.reading import RunInfo, list_runs
from apriori_db.ledger.runs import UNFINISHED, delete_runs, unit_of
from apriori_db.ledger.schema import REVISION, runs


class Ledger:
    """Holds no connection between calls, so it needs no closing."""

    def __init__(self, database: LedgerDatabase) -> None:
        self._database = database

    def __repr__(self) -> str:
        return f"<Ledger {self._database.description}>"

    def runs(self) -> list[RunInfo]:
        dead = self._database.mark_dead_runs()
        return [
            info._replace(status="interrupted", error=DIED)
            if info.status == "running" and info.run_id in dead
            else info
            for info in list_runs(self._database)
        ]

    def run(self, run_id: int | None = None) -> Run:
        """Open a run; by default, the latest complete one."""
        if run_id is None:
            return self._latest("complete")
        self._database.mark_dead_runs()
        return Run(self._database, run_id)

    def unit(self, run_id: int | None = None) -> list[Run]:
        """Open a run, and the others that the same `by` made."""
        records = unit_of(self._database, self.run(run_id).info.unit_id)
        return [Run(self._database, record.run_id) for record in records]

    def unfinished_run(self) -> Run:
        """Open the latest run that was interrupted or failed."""
        self._database.mark_dead_runs()
        return self._latest(*UNFINISHED)

    def delete(self, *more: int, run_id: int | None = None) -> None:
        """Delete runs, all or none. A dataset goes too, if it has no name and no other run."""
        ids = [self.run(each).id for each in (*more, run_id) if each is not None]
        with self._database.writing() as connection:
            delete_runs(connection, list(dict.fromkeys(ids)))

    def datasets(self) -> list[DatasetInfo]:
        with self._database.reading() as connection:
            return list_datasets(connection)

    def delete_dataset(self, name: str) -> None:
        """Remove a dataset's name, and its baskets unless a run still needs them."""
        with self._database.writing() as connection:
            unname_dataset(connection, name)

    def sql(self, query: str) -> list[Any]:
        """Run one read-only query, and give its rows as named tuples."""
        with self.stream(query) as result:
            return list(result)

    @contextmanager
    def stream(self, query: str) -> Iterator[Result]:
        """Run one read-only query, and give a SQLAlchemy result that fetches as it is read."""
        with self._database.reading() as connection:
            self._database.look_beyond_ledger(connection)
            backend = backend_of(connection)
            try:
                with backend.attempt(connection):
                    result = run(
                        connection, backend.strict_names(one_query(query, "sql")), stream=True
                    )
            except DBAPIError as error:
                if was_interrupted(error.orig or error):
                    raise
                from apriori_db.sources.stores.names import Names

                cause = cause_of(error)
                unknown = Names(connection, "the ledger").explain_unknown(cause, query, None)
                raise LedgerError(unknown or f"The query failed: {cause}") from error
            with result:
                yield result

    def _latest(self, *statuses: str) -> Run:
        with self._database.reading() as connection:
            found = connection.scalar(
                select(func.max(runs.c.run_id)).where(runs.c.status.in_(statuses))
            )
        if found is None:
            raise LedgerError(
                f"The ledger has no {' or '.join(statuses)} run. `apriori-db runs` lists all there "
                "are, and --run picks one."
            )
        return Run(self._database, found)


def open_ledger(db: LedgerLocation = None, *, schema: str | None = None) -> Ledger:
    """Open an existing ledger: `db`, else that of APRIORI_DB, else ./apriori.db."""
    database = locate(db, schema)
    database.open(create=False)
    return Ledger(database)


def upgrade(db: LedgerLocation = None, *, schema: str | None = None) -> tuple[str | None, str]:
    """Create a ledger or bring it up to date. Give its format before and after."""
    database = locate(db, schema)
    before = database.revision()
    database.open(create=True)
    return before, REVISION
