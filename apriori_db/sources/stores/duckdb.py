"""Reading DuckDB files and Parquet in place: ranges of rows, each column as one string."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Connection,
    Engine,
    String,
    case,
    cast,
    event,
    func,
    literal,
    literal_column,
    select,
    text,
)

from apriori_db.databases.connect import reading
from apriori_db.databases.statements import Expression, render, run
from apriori_db.sources.lines import BLANKS, Sink
from apriori_db.sources.stores.reader import StoreReader
from apriori_db.watch import WORKERS, Watch

_ROWS_AT_ONCE = 2 * 122_880  # Two of DuckDB's row groups.


def show_parquet(engine: Engine, path: Path) -> Engine:
    """Give each connection of an engine a view `lines` over a Parquet file or folder."""
    pattern = glob.escape(str(path.resolve())) + ("/**/*.parquet" if path.is_dir() else "")
    files = render(literal(pattern), engine.dialect)

    @event.listens_for(engine, "connect")
    def add_view(session: Any, _: object) -> None:
        session.native.execute(f"CREATE VIEW lines AS FROM read_parquet({files})")
        session.native.execute(
            "CREATE SCHEMA numbered; CREATE VIEW numbered.lines AS "
            f"SELECT *, file_index, file_row_number FROM read_parquet({files})"
        )

    return engine


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        self.types = self.described(connection)

    def spelling(self, value: Expression) -> Expression:
        if str(self.type_of(value)) == "TIMESTAMP WITH TIME ZONE":
            # A cast would follow the session's time zone and calendar.
            in_utc = cast(func.make_timestamp(func.epoch_us(value)), String).concat("+00")
            value = case((func.isfinite(value), in_utc), else_=cast(value, String))
        return cast(value, String).collate("binary")

    def key(self, parts: Sequence[Expression]) -> Expression:
        if self.tidies and len(parts) > 1:
            parts = [func.nfc_normalize(func.trim(self.spelling(part), BLANKS)) for part in parts]
        return super().key(parts)

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        if self.tidies:
            return True  # Parquet has no collations.
        nothing = select(cast(value, String).label("x")).where(text("false"))
        probe = nothing.union_all(select(literal("e"))).subquery()
        loose = select((probe.c.x == "E") | (probe.c.x == "\N{LATIN SMALL LETTER E WITH ACUTE}"))
        return not run(connection, self.sql(loose)).scalar()

    def joined(self, parts: Sequence[Expression], separator: str) -> Expression:
        return func.encode(func.string_agg(self.text(parts), separator))

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        if self.lines.table is None or self.lines.has_subquery:
            super().read(connection, sink, watch)
        elif self.tidies:
            self._read_parquet(connection, sink, watch)
        elif self.lines.table.name in connection.dialect.get_table_names(
            connection, self.lines.table.schema
        ):
            rowid: Expression = literal_column("rowid")
            last = run(connection, self.sql(select(func.max(rowid)).select_from(self.lines.rows)))
            self._read_ranges(connection, _ranges(rowid, (last.scalar() or 0) + 1), sink, watch)
        else:
            super().read(connection, sink, watch)

    def _read_parquet(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        sizes = "SELECT file_index, max(file_row_number) + 1 FROM numbered.lines GROUP BY 1"
        number: Expression = literal_column("file_index")
        row: Expression = literal_column("file_row_number")
        ranges = (
            (number == place) & within
            for place, size in run(connection, sizes).all()
            for within in _ranges(row, size)
        )
        self._read_ranges(connection, ranges, sink, watch)

    def _read_ranges(
        self, connection: Connection, ranges: Iterator[Expression], sink: Sink, watch: Watch
    ) -> None:
        # Nobody can write to a file that is open for reading, so all see the same rows.
        with ExitStack() as stack:
            twins = [
                stack.enter_context(reading(connection.engine, watch)) for _ in range(WORKERS - 1)
            ]
            for each in (connection, *twins) if self.tidies else ():
                run(each, "SET schema = 'numbered'")  # Its `lines` also tells where each row is.
            self.read_ranges([connection, *twins], ranges, sink, watch)


def _ranges(row: Expression, n_rows: int) -> Iterator[Expression]:
    for first in range(0, n_rows, _ROWS_AT_ONCE):
        yield row.between(first, first + _ROWS_AT_ONCE - 1)
