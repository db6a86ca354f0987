"""The columns of a result: from item ids to Arrow, and from Arrow to Python."""

import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.datasets.json_arrays import lists_of
from apriori_db.mining.levels import Itemsets

MONEY_PLACES = 4
_MONEY = pa.decimal128(19, MONEY_PLACES)
_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), Decimal: _MONEY}


def arrow_type(annotation: Any) -> pa.DataType:
    if get_origin(annotation) is tuple:
        return pa.list_(pa.string())
    return _TYPES.get((get_args(annotation) or [annotation])[0], pa.string())


def as_money(ten_thousandths: pa.Array) -> pa.Array:
    return ten_thousandths.cast(pa.decimal128(_MONEY.precision)).view(_MONEY)


def as_lists(itemsets: Itemsets) -> pa.ListArray:
    """Take itemsets that may be padded with -1."""
    return lists_of((itemsets >= 0).sum(axis=1), itemsets[itemsets >= 0])


def named(itemsets: pa.ListArray, *namings: list[str] | Mapping[int, str]) -> list[pa.ListArray]:
    """Give the itemsets once for each list of names by id, such as the texts and the labels."""
    ids = itemsets.values.dictionary_encode()
    used = ids.dictionary.to_pylist()
    names = (pa.array([own[item] for item in used], pa.string()) for own in namings)
    return [pa.ListArray.from_arrays(itemsets.offsets, own.take(ids.indices)) for own in names]


def python_values(column: pa.Array, convert: Callable[[Any], Any] | None = None) -> NDArray[Any]:
    """Give a column's values, with tuples for lists. Each distinct one is made only once."""
    if is_list := pa.types.is_list(column.type):  # Arrow hashes no lists. No text holds this byte.
        column = pc.binary_join(column.cast(pa.list_(pa.binary())), b"\xff")
    encoded = column.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    if is_list:
        parted = (joined.decode(errors="surrogateescape").split("\udcff") for joined in values)
        values = (tuple(map(sys.intern, items)) for items in parted)
    distinct = np.fromiter(map(convert, values) if convert else values, object)
    return np.asarray(distinct[encoded.indices.to_numpy()])
