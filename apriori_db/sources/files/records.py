"""Records with named fields, some of them lists: JSON, and list columns of Parquet and pandas."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from apriori_db.errors import SourceError
from apriori_db.sources.files.layouts import SAMPLE_ROWS, Grid, lay_out
from apriori_db.sources.files.tables import Lines, Row, chunked, text_of, texts_of
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection

Record = Mapping[str, Any]
Values = Callable[[], Iterable[Any]]

ORDINAL = "basket_number"


def list_field(records: Iterable[Record], selection: Selection) -> str | None:
    """Find the field that lists a basket's items: the one that --item names, or the only one."""
    sample = islice(records, SAMPLE_ROWS)
    lists = {name for record in sample for name, value in record.items() if type(value) is list}
    if selection.item is None:
        return lists.pop() if len(lists) == 1 else None
    item = f"{selection.item}.".casefold()
    return next((name for name in lists if item.startswith(f"{name}.".casefold())), None)


def record_lines(values: Values, selection: Selection, place: str) -> tuple[Lines, Selection]:
    """Take a line from each record, or from each entry of its list of items."""

    def records() -> Iterator[list[Record]]:
        for chunk in chunked(values()):
            if set(map(type, chunk)) != {dict}:
                odd = next(at for at, value in enumerate(values(), 1) if type(value) is not dict)
                raise SourceError(f"Entry {odd} of {place} is not an object, as the first is.")
            is_flat = dict not in set(map(type, chain.from_iterable(map(dict.values, chunk))))
            yield chunk if is_flat else list(map(_flattened, chunk))

    listed = list_field(chain.from_iterable(records()), selection)

    def lines() -> Iterator[list[Record]]:
        if listed is None:
            return records()
        return chunked(_exploded(chain.from_iterable(records()), listed, place))

    # A later record may have fields that the first ones lack.
    fields = list(dict.fromkeys(chain.from_iterable(chain.from_iterable(lines()))))

    def chunks() -> Iterator[list[Row]]:
        for chunk in lines():
            columns = [texts_of([line.get(name) for line in chunk]) for name in fields]
            yield list(map(list, zip(*columns, strict=True)))

    rows = Grid(place, chunks, header=list(map(tidy, fields)))
    if listed is None:
        return lay_out(rows, selection)
    table, selection = lay_out(rows, replace(selection, layout="lines"))
    return replace(table, basket=ORDINAL, item=listed if listed in fields else None), selection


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
