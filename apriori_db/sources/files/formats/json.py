"""The entries of a JSON document, which is held whole, or of JSON Lines, which is streamed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, starmap
from typing import Any

import pyarrow as pa
import pyarrow.json

from apriori_db.errors import LimitError, SourceError
from apriori_db.sources.files.columns import text_of
from apriori_db.sources.files.formats.records import (
    Record,
    flat_records,
    list_field,
    record_lines,
    rows_of,
)
from apriori_db.sources.files.formats.text import LONGEST_LINE, File, lines_in
from apriori_db.sources.files.grid import SAMPLE_ROWS, Chunk, Grid, Row
from apriori_db.sources.files.layouts.finding import lay_out
from apriori_db.sources.files.sql.uses import uses_in
from apriori_db.sources.files.tables import ORDINAL, LaidOut, chunked
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LONGEST_DOCUMENT = 100_000_000
# Numbers stay as they were written, like those of a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def json_lines(file: File, selection: Selection) -> LaidOut:
    document = None if _has_entry_per_line(file) else _document(file)

    def values() -> Iterator[Any]:
        blocks = starmap(partial(_entries_in, file), enumerate(file.blocks()))
        return chain.from_iterable(blocks if document is None else [document])

    if isinstance(next(values(), None), dict):
        first = list(flat_records(islice(values(), SAMPLE_ROWS), file.place))
        if document is None and not list_field(first, selection):
            records = first if _suffice(first, selection) else flat_records(values(), file.place)
            fields = list(dict.fromkeys(chain.from_iterable(records)))
            chunks = partial(_chunks, file, fields, _only_measured(selection))
            return lay_out(Grid(file.place, chunks, list(map(tidy, fields))), selection)
        return record_lines(values, selection, file.place)

    def baskets() -> Iterator[Row]:
        for number, basket in enumerate(values(), 1):
            cells = [] if basket is None else basket
            if not isinstance(cells, list) or (kinds := set(map(type, cells))) & {list, dict}:
                raise SourceError(
                    f"Entry {number} of {file.place} is not an array of items: "
                    f'{json.dumps(basket)[:60]}. Write every basket like ["a", "b"], '
                    "or every order line as an object."
                )
            yield cells if kinds == {str} else list(map(text_of, cells))

    layout = None if selection.item else "baskets"
    return lay_out(Grid(file.place, lambda: [Chunk(baskets())], layout=layout), selection)


def _suffice(first: list[Record], selection: Selection) -> bool:
    """Tell whether no field that first comes in a later record can be needed."""
    if selection.where or selection.query or not (selection.basket and selection.item):
        return False
    fields = set(map(str.casefold, chain.from_iterable(first)))
    return fields.issuperset(map(str.casefold, (*selection.basket, *selection.roles.values())))


def _only_measured(selection: Selection) -> set[str]:
    """Give the fields, in folded case, whose size matters and not how it is written."""
    given = selection.roles
    amount = given.pop("amount", "")
    measured = uses_in([selection.where or "", amount]).as_number | {amount.casefold()}
    names = {name.casefold() for name in (*selection.basket, *given.values())}
    return measured - names if selection.item else set()


def _chunks(file: File, fields: list[str], measured: set[str]) -> Iterator[Chunk]:
    def type_of(name: str, value: object) -> pa.DataType:
        """Arrow keeps text and integers as written. Only a measure may lose the 0 of 1.50."""
        if type(value) in (int, float) and name.casefold() in measured:
            return pa.float64()
        return pa.int64() if type(value) is int else pa.string()

    def columns(block: str, _: int, positions: Sequence[int]) -> list[pa.Array] | None:
        names = [fields[position] for position in positions]
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            first = json.loads(block[: block.find("\n")])
            schema = pa.schema({name: type_of(name, first[name]) for name in names})
            options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            table = pyarrow.json.read_json(pa.BufferReader(block.encode()), parse_options=options)
            table.validate(full=True)
            return [table[name].combine_chunks() for name in names]
        return None

    for number, block in enumerate(file.blocks()):
        records = flat_records(_entries_in(file, number, block), file.place)
        yield Chunk(rows_of(records, fields), partial(columns, block))


def _document(file: File) -> list[Any]:
    with file.text() as text:
        whole = text.read(_LONGEST_DOCUMENT + 1)
    if len(whole) > _LONGEST_DOCUMENT:
        raise LimitError(
            f"{file.place} is one JSON document, longer than the limit of {_LONGEST_DOCUMENT:,} "
            "characters. Write it as JSON Lines, which is streamed: jq -c '.[]' does that."
        )
    document = _decoded(whole, file)
    is_one_entry = file.suffix in JSON_SUFFIXES[1:] and not _is_nested(document)
    return [document] if is_one_entry else _entries(document)


def _has_entry_per_line(file: File) -> bool:
    with file.text() as text:
        lines = (line for line in iter(partial(text.readline, LONGEST_LINE), "") if line.strip())
        first, second = next(lines, None), next(lines, None)
    if first and second:
        with suppress(SourceError):  # The first line may be only the start of a document.
            _decoded(first, file)
            return True
    return first is None


def _entries_in(file: File, number: int, block: str) -> Iterator[Any]:
    for lines in chunked(enumerate(lines_in(block))):
        filled = {at: line for at, line in lines if not line.isspace()}
        entries = []
        with suppress(SourceError):  # One array decodes far quicker than its entries.
            entries = _decoded(f"[{','.join(filled.values())}]", file)
        if len(entries) != len(filled):  # Only line by line does the error name its line.
            before = file.lines_before(number)
            entries = [_decoded(line.rstrip(), file, before + at) for at, line in filled.items()]
        yield from entries


def _decoded(text: str, file: File, lines_before: int = 0) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise SourceError(
            f"Cannot read line {lines_before + error.lineno} of {file.place} as JSON: {error.msg}."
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
