"""Tables that come as Arrow batches: Parquet's, and those of any object with a stream."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa

from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import as_text
from apriori_db.sources.files.formats.records import list_field, record_lines
from apriori_db.sources.files.grid import SAMPLE_ROWS
from apriori_db.sources.files.layouts.finding import lay_out_table
from apriori_db.sources.files.tables import Batches, LaidOut, Table, column_names, rows_at_once
from apriori_db.sources.lines import BATCH_LINES, tidy
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

Reader = Callable[[Sequence[str], int], Iterator[pa.Table]]
"""Reads at least the named columns, from the start, at most so many rows at a time."""


def arrow_lines(
    types: Mapping[str, pa.DataType], read: Reader, selection: Selection, place: str
) -> LaidOut:
    header = column_names(list(map(tidy, types)))
    stored_as = dict(zip(header, types, strict=True))

    def batches(names: Sequence[str], size: int = BATCH_LINES) -> Batches:
        wanted = [stored_as[name] for name in names]
        with readable(place):
            for part in map(flattened, read(wanted, min(size, rows_at_once(len(names))))):
                own = dict(zip(part.column_names, part.columns, strict=True))
                columns = [
                    _usable(own[n].chunk(0)) if n in own else pa.nulls(len(part)) for n in wanted
                ]
                yield pa.record_batch(columns, names)

    def records() -> Iterator[dict[str, Any]]:
        for batch in batches(header, SAMPLE_ROWS):
            yield from pa.table(list(map(_in_utc, batch.columns)), header).to_pylist()

    if any(map(pa.types.is_nested, types.values())) and list_field(records(), selection):
        return record_lines(records, selection, place)

    def sample() -> list[list[str]]:
        first = islice(batches(header, SAMPLE_ROWS), 1)
        texts = (as_text(own).fill_null("").to_pylist() for batch in first for own in batch.columns)
        return [list(map(tidy, row)) for row in zip(*texts, strict=True)]

    table = Table(place, header, batches, dict(zip(header, types.values(), strict=True)))
    return lay_out_table(table, list(types), sample, selection)


def flattened(table: pa.Table) -> pa.Table:
    """Name the fields of a column of records `outer.inner`."""
    return flattened(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def types_of(schema: pa.Schema) -> dict[str, pa.DataType]:
    flat = flattened(pa.Table.from_batches([], schema)).schema
    if len(set(flat.names)) < len(flat):
        raise SourceError(f"Two columns have one name, among {', '.join(flat.names)}. Rename one.")
    return {each.name: each.type for each in flat}


@contextmanager
def readable(place: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise SourceError(f"Cannot read {place}: {str(error).rstrip('.')}.") from error


@contextmanager
def stream_lines(
    source: object, selection: Selection, place: str, watch: Watch
) -> Iterator[LaidOut]:
    """Keep a stream in a temporary file, since it may be given only once, or in another order."""
    with tempfile.TemporaryFile() as spool:
        with readable(place):
            stream = pa.RecordBatchReader.from_stream(source)
            with pa.ipc.new_stream(spool, stream.schema) as writer:
                for batch in stream:
                    watch.check()
                    writer.write_table(pa.table(batch), BATCH_LINES)

        def batches(_: Sequence[str], size: int) -> Iterator[pa.Table]:
            spool.seek(0)
            for batch in pa.ipc.open_stream(spool):
                yield from (pa.table(batch.slice(at, size)) for at in range(0, len(batch), size))

        yield arrow_lines(types_of(stream.schema), batches, selection, place)


def _usable(column: pa.Array) -> pa.Array:
    """Arrow cannot pick rows from the views in which polars keeps text."""
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _usable(column.dictionary))
    is_view = column.type in (pa.string_view(), pa.binary_view())
    return as_text(column) if is_view else column


def _in_utc(column: pa.Array) -> pa.Array:
    kind = column.type
    return column.cast(pa.timestamp(kind.unit, "UTC")) if getattr(kind, "tz", None) else column
