"""Records with named fields, some of them lists: JSON, and list columns of Parquet and pandas."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import text_of
from apriori_db.sources.files.grid import SAMPLE_ROWS, Chunk, Grid, Row
from apriori_db.sources.files.layouts.finding import lay_out
from apriori_db.sources.files.tables import ORDINAL, LaidOut
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection

Record = Mapping[str, Any]
Values = Callable[[], Iterable[Any]]


def list_field(records: Iterable[Record], selection: Selection) -> str | None:
    """Find the field that lists a basket's items: the one that --item names, or the only one."""
    sample = islice(records, SAMPLE_ROWS)
    lists = {name for record in sample for name, value in record.items() if type(value) is list}
    if selection.item is None:
        return lists.pop() if len(lists) == 1 else None
    item = f"{selection.item}.".casefold()
    return next((name for name in lists if item.startswith(f"{name}.".casefold())), None)


def record_lines(values: Values, selection: Selection, place: str) -> LaidOut:
    """Take a line from each record, or from each entry of its list of items."""
    listed = list_field(flat_records(values(), place), selection)

    def lines() -> Iterator[Record]:
        records = flat_records(values(), place)
        return records if listed is None else _exploded(records, listed, place)

    # A later record may have fields that the first ones lack.
    fields = list(dict.fromkeys(chain.from_iterable(lines())))
    rows = Grid(place, lambda: [Chunk(rows_of(lines(), fields))], header=list(map(tidy, fields)))
    if listed is None:
        return lay_out(rows, selection)
    table, selection = lay_out(rows, replace(selection, layout="lines"))
    item = selection.item or (listed if listed in fields else None)
    return table, replace(selection, basket=selection.basket or (ORDINAL,), item=item)


def flat_records(values: Iterable[Any], place: str) -> Iterator[Record]:
    for value in values:
        if type(value) is not dict:
            raise SourceError(
                f"An entry of {place} is {repr(value)[:60]}, but the first is an object."
            )
        yield _flattened(value)


def rows_of(records: Iterable[Record], fields: list[str]) -> Iterator[Row]:
    return (list(map(text_of, map(record.get, fields))) for record in records)


def _flattened(record: Record) -> Record:
    """Name the fields of an inner object `outer.inner`."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        inner = _flattened(value) if type(value) is dict else None
        flat |= {name: value} if inner is None else {f"{name}.{k}": v for k, v in inner.items()}
    return flat


def _exploded(records: Iterable[Record], listed: str, place: str) -> Iterator[Record]:
    ordinal = 0
    for record in records:
        rest = dict(record)
        entries = rest.pop(listed, None)
        if type(entries) is not list and text_of(entries):
            raise SourceError(
                f"{listed!r} in {place} is a list, but once {entries!r}. Make it one."
            )
        items = [entry for entry in entries if text_of(entry).strip()] if text_of(entries) else []
        ordinal += bool(items)
        for item in items:
            yield {ORDINAL: ordinal, **rest, **_flattened({listed: item})}
