"""Reading a DuckDB file, which hands over Arrow batches itself."""

from collections.abc import Sequence

from sqlalchemy import Connection, String, case, cast, func, literal, select, text

from apriori_db.databases.duckdb import native_of
from apriori_db.databases.statements import Expression, run
from apriori_db.sources.lines import BATCH_LINES, Sink
from apriori_db.sources.stores.lines import Scan
from apriori_db.sources.stores.reader import LEADING_NUMBER, StoreReader
from apriori_db.watch import Watch


class Reader(StoreReader):
    has_schemas = True
    text_as_number = f"TRY_CAST(regexp_extract({{}}, {LEADING_NUMBER}) AS DOUBLE)"

    def check(self, connection: Connection) -> None:
        self.types = self.described(connection)

    def spelling(self, value: Expression) -> Expression:
        if str(self.type_of(value)) == "TIMESTAMP WITH TIME ZONE":
            # A cast would follow the session's time zone and calendar.
            in_utc = cast(func.make_timestamp(func.epoch_us(value)), String).concat("+00")
            value = case((func.isfinite(value), in_utc), else_=cast(value, String))
        return cast(value, String).collate("binary")

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        nothing = select(cast(value, String).label("x")).where(text("false"))
        probe = nothing.union_all(select(literal("e"))).subquery()
        loose = select((probe.c.x == "E") | (probe.c.x == "\N{LATIN SMALL LETTER E WITH ACUTE}"))
        return not run(connection, self.sql(loose)).scalar()

    def read_scan(self, connection: Connection, scan: Scan, sink: Sink, watch: Watch) -> None:
        def value(parts: Sequence[Expression]) -> Expression:
            is_integer = len(parts) == 1 and str(self.type_of(parts[0])) in ("INTEGER", "BIGINT")
            return parts[0] if is_integer else self.text(parts)

        query = scan.select(*(value(parts).label(role) for role, parts in scan.columns.items()))
        native = native_of(connection)
        native.complete()  # A result whose first row alone was fetched is still open.
        for batch in native.sql(self.sql(query)).to_arrow_reader(BATCH_LINES):
            sink(batch)
