"""The entries of a JSON document, which is held whole, or of JSON Lines, which is streamed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from apriori_db.errors import SourceError
from apriori_db.sources.files.layouts import Grid, lay_out
from apriori_db.sources.files.records import ORDINAL, Values, record_lines
from apriori_db.sources.files.tables import Lines, Row, chunked, texts_of
from apriori_db.sources.files.text import File
from apriori_db.sources.selection import Selection

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Numbers stay as they were written, like those of a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def json_lines(file: File, selection: Selection) -> tuple[Lines, Selection]:
    values = _values(file)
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
            yield texts_of(basket or [])

    layout = None if selection.item else "baskets"
    return lay_out(Grid(file.place, lambda: chunked(baskets()), layout=layout), selection)


def _values(file: File) -> Values:
    if _has_entry_per_line(file):
        return lambda: chain.from_iterable(_streamed(file))
    with file.text() as text:
        document = _decoded(text.read(), 1, file)
    is_one_entry = file.suffix in JSON_SUFFIXES[1:] and not _is_nested(document)
    values = [document] if is_one_entry else _entries(document)
    return lambda: values


def _has_entry_per_line(file: File) -> bool:
    with file.text() as text:
        lines = (line for line in text if not line.isspace())
        first, second = next(lines, None), next(lines, None)
    if first and second:
        with suppress(SourceError):  # The first line may be only the start of a document.
            _decoded(first, 1, file)
            return True
    return first is None


def _streamed(file: File) -> Iterator[list[Any]]:
    with file.text() as text:
        n_read = 0
        for lines in chunked(text):
            file.watch.check()
            filled = [line for line in lines if not line.isspace()]
            entries = []
            with suppress(SourceError):  # One array decodes far quicker than its entries.
                entries = _decoded(f"[{','.join(filled)}]", 1, file)
            if len(entries) != len(filled):  # Only line by line does the error name its line.
                entries = [
                    _decoded(line.rstrip(), number, file)
                    for number, line in enumerate(lines, n_read + 1)
                    if not line.isspace()
                ]
            n_read += len(lines)
            yield entries


def _decoded(text: str, line: int, file: File) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise SourceError(
            f"Cannot read line {line + error.lineno - 1} of {file.place} as JSON: {error.msg}."
        ) from error
    except RecursionError as error:
        raise SourceError(f"The JSON of {file.place} is nested too deeply.") from error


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
