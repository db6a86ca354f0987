"""Records with named fields, some of them lists: JSON, and list columns of Parquet and pandas."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from apriori_db.errors import SourceError
from apriori_db.sources.file_layouts import SAMPLE_ROWS, Grid, lay_out
from apriori_db.sources.file_tables import Lines, Row, chunked, text_of, tidy
from apriori_db.sources.file_text import File
from apriori_db.sources.selection import Selection

Record = Mapping[str, Any]
Values = Callable[[], Iterable[Any]]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
ORDINAL = "basket_number"
# Numbers stay as they were written, like those of a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def json_lines(file: File, head: list[str], selection: Selection) -> tuple[Lines, Selection]:
    """Read a JSON document, which is held whole, or JSON Lines, which is streamed."""
    values = _json_values(file, [line for line in head if line.strip()])
    if isinstance(next(iter(values()), None), dict):
        return record_lines(values, selection, file.place)

    def baskets() -> Iterator[Row]:
        for number, basket in enumerate(values(), 1):
            if not isinstance(basket, list | None) or {list, dict} & set(map(type, basket or ())):
                raise SourceError(
                    f"Entry {number} of {file.place} is not an array of items: "
                    f'{json.dumps(basket)[:60]}. Write every basket like ["a", "b"], '
                    "or every order line as an object."
                )
            yield list(map(text_of, basket or ()))

    layout = None if selection.item else "baskets"
    return lay_out(Grid(file.place, lambda: chunked(baskets()), layout=layout), selection)


def list_field(sample: list[Record], selection: Selection) -> str | None:
    """Find the field that lists a basket's items: the one that --item names, or the only one."""
    lists = {name for record in sample for name, value in record.items() if type(value) is list}
    if selection.item is None:
        return lists.pop() if len(lists) == 1 else None
    item = f"{selection.item}.".casefold()
    return next((name for name in lists if item.startswith(f"{name}.".casefold())), None)


def record_lines(values: Values, selection: Selection, place: str) -> tuple[Lines, Selection]:
    """Take a line from each record, or from each entry of its list of items."""

    def records() -> Iterator[Record]:
        for number, record in enumerate(values(), 1):
            if not isinstance(record, dict):
                raise SourceError(f"Entry {number} of {place} is not an object, as the first is.")
            yield _flattened(record)

    listed = list_field(list(islice(records(), SAMPLE_ROWS)), selection)

    def lines() -> Iterator[Record]:
        return records() if listed is None else _exploded(records(), listed, place)

    # A later record may have fields that the first ones lack.
    fields = list(dict.fromkeys(name for line in lines() for name in line))
    rows = Grid(
        place,
        lambda: chunked([text_of(line.get(name)) for name in fields] for line in lines()),
        header=list(map(tidy, fields)),
    )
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


def _json_values(file: File, head: list[str]) -> Values:
    def decoded(text: str, line: int) -> Any:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise SourceError(
                f"Cannot read line {line + error.lineno - 1} of {file.place} as JSON: {error.msg}."
            ) from error
        except RecursionError as error:
            raise SourceError(f"The JSON of {file.place} is nested too deeply.") from error

    def streamed() -> Iterator[Any]:
        with file.text() as text:
            for number, line in enumerate(text, 1):
                file.watch.check()
                if line.strip():
                    yield decoded(line.rstrip(), number)

    try:
        if not head or (len(head) > 1 and decoded(head[0], 1) is not ...):
            return streamed
    except SourceError:
        pass  # The first line is only the start of a document.
    with file.text() as text:
        document = decoded(text.read(), 1)
    is_one_entry = file.suffix in JSON_SUFFIXES[1:] and not _is_nested(document)
    values = [document] if is_one_entry else _entries(document)
    return lambda: values


def _entries(document: Any) -> list[Any]:
    """Find the baskets or lines in a document: itself, the array it wraps, or its keyed arrays."""
    if _is_nested(document):
        return list(document)
    if isinstance(document, dict):
        wrapped = [value for value in document.values() if _is_nested(value)]
        if len(wrapped) == 1:
            return list(wrapped[0])
        if all(isinstance(value, list) for value in document.values()):
            return [{ORDINAL: key, "items": items} for key, items in document.items()]
    # An array of texts may be one basket or many, so each is refused as a basket.
    return document if isinstance(document, list) else [document]


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(entry, list | dict) for entry in value)
