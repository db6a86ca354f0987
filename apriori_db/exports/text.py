"""Rows as CSV and JSON, spelt a column at a time and each distinct value once."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from json.encoder import encode_basestring, encode_basestring_ascii
from math import isfinite, isnan
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from apriori_db.results.rows import Page, Rows

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 10_000
_LINES_PER_WRITE = 200
_ITEMSETS_KEPT = 65_536
_encode = json.JSONEncoder(allow_nan=False, default=str).encode
_encode_readably = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def json_array(items: Sequence[str]) -> str:
    """Spell an itemset as the views do."""
    return f"[{','.join(map(encode_basestring, items))}]"


def json_object(fields: Mapping[str, Any]) -> str:
    """Spell valid JSON: an undefined value is null, and an infinite one the text "Infinity"."""
    return _encode(plain(fields))


def plain(value: Any) -> Any:
    """Replace the numbers that JSON and spreadsheets lack, at any depth."""
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    return value


def write_json(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write an array of objects, one to a line."""

    def cell(value: Any) -> str:
        return _encode(plain(value))

    @lru_cache(_ITEMSETS_KEPT)
    def itemset(items: Sequence[str]) -> str:
        return f"[{', '.join(map(encode_basestring_ascii, items))}]"

    keys = [f"{_encode(name)}: " for name in names]
    separator = "\n"
    file.write("[")
    for page in _pages(rows):
        columns = [_spelt(own, cell, itemset, key) for key, own in zip(keys, page, strict=True)]
        for cells in zip(*columns, strict=True):
            file.write(f"{separator}{{{', '.join(cells)}}}")
            separator = ",\n"
    file.write("\n]\n")


def write_csv(
    file: TextIO,
    names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    clean: Callable[[str], str] = str,
) -> None:
    """Write CSV in which no text is a formula to a spreadsheet. `clean` is applied to all text."""
    # With its default line ending the writer quotes a lone carriage return too.
    line_of = csv.writer(SimpleNamespace(write=str)).writerow

    def quoted(text: str) -> str:
        line: str = line_of((clean(text),))
        return line[:-2]

    def cell(value: Any) -> str:
        if isinstance(value, str):
            return quoted("'" + value if value.startswith(_FORMULA_STARTS) else value)
        if (value := plain(value)) is None:
            return "" if len(names) > 1 else '""'  # Readers skip a blank line.
        is_json = isinstance(value, bool | list | dict)
        return quoted(_encode_readably(value) if is_json else str(value))

    @lru_cache(_ITEMSETS_KEPT)
    def itemset(items: Sequence[str]) -> str:
        return quoted(json_array(items))

    file.write(",".join(map(cell, names)) + "\n")
    for page in _pages(rows):
        lines = map(",".join, zip(*(_spelt(own, cell, itemset) for own in page), strict=True))
        while some := list(islice(lines, _LINES_PER_WRITE)):
            file.write("\n".join(some) + "\n")


def _pages(rows: Iterable[Sequence[Any]]) -> Iterator[Page]:
    if isinstance(rows, Rows):
        yield from rows.pages()
    else:
        rest = iter(rows)
        while some := list(islice(rest, _ROWS_AT_ONCE)):
            yield list(zip(*some, strict=True))


def _spelt(
    column: Sequence[Any] | NDArray[Any],
    cell: Callable[[Any], str],
    itemset: Callable[[Sequence[str]], str],
    prefix: str = "",
) -> Iterable[str]:
    """Spell a column. Values are only shared within one type, since 1 == 1.0 == True."""
    if isinstance(column, np.ndarray):
        distinct, places = np.unique(column + 0, return_inverse=True)  # -0.0 + 0 is 0.0.
        texts = np.array(list(map(repr, distinct.tolist())), object)
        for place in np.flatnonzero(~np.isfinite(distinct)):
            texts[place] = cell(distinct[place].item())
        spelt: list[str] = (prefix + texts if prefix else texts)[places].tolist()
        return spelt
    kinds = set(map(type, column)) - {type(None)}
    if kinds in ({int}, {float}):
        known = {
            value: prefix
            + (repr(value + 0) if value is not None and isfinite(value) else cell(value))
            for value in set(column)
        }
    elif kinds in ({str}, {bool}, set()):
        known = {value: prefix + cell(value) for value in set(column)}
    elif kinds == {tuple} and all(own := set(column)) and set(map(type, chain(*own))) == {str}:
        known = {value: prefix + itemset(value) for value in own}
    else:
        return (prefix + cell(value) for value in column)
    return map(known.__getitem__, column)
