"""Joining lines to their orders here: each order is read and judged once, not once a line."""

import threading

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.sources.lines import Batch, repeated, stretches_of
from apriori_db.sources.values.days import cast_iso

Keys = NDArray[np.int64] | NDArray[np.bytes_]
PASSES = "passes"
"""An order's column that holds 1 if its lines are wanted, else 0."""


class Orders:
    """Some orders, with their `basket` key, and any roles that they give their lines.

    Without `PASSES`, all pass if they have roles, and else fare otherwise than an unlisted one.
    """

    def __init__(self, batches: list[Batch], roles: list[str], *, keeps_unlisted: bool) -> None:
        """The batches are taken out of their list, to be freed as their columns are joined."""
        names = batches[0].schema.names if batches else ["basket", *roles]
        columns = {name: [batch[name] for batch in batches] for name in names}
        batches.clear()
        self._keys = _whole(columns.pop("basket"))
        passes = np.full(len(self._keys), bool(roles) or not keeps_unlisted)
        if PASSES in columns:
            passes = np.asarray(_whole(columns.pop(PASSES)).cast(pa.int8()), bool)
        self._passes = np.append(passes, keeps_unlisted)
        self._roles = {role: _whole(columns.pop(role)) for role in roles}
        self._sorted: dict[bool, tuple[Keys, NDArray[np.intp]]] = {}
        self._sorting = threading.Lock()

    def joined(self, lines: Batch) -> Batch:
        """Give the lines that pass. Each role's dictionary has just the values of their orders."""
        baskets, lengths = stretches_of(lines["basket"])
        places = self._places(baskets)
        if not (passes := self._passes[places]).all():
            lines = lines.filter(passes.repeat(lengths))
            baskets, places, lengths = baskets.filter(passes), places[passes], lengths[passes]
        own = pa.array(places, mask=places < 0)
        of_baskets = {role: values.take(own) for role, values in self._roles.items()}
        if not pa.types.is_integer(baskets.type):
            of_baskets["basket"] = baskets
        columns = dict(zip(lines.schema.names, lines.columns, strict=True))
        return pa.record_batch(columns | {r: repeated(v, lengths) for r, v in of_baskets.items()})

    def _places(self, baskets: pa.Array) -> NDArray[np.intp]:
        """Give each basket's place among the orders, or -1."""
        if not len(self._keys):
            return np.full(len(baskets), -1)
        as_integers = all(pa.types.is_integer(own.type) for own in (baskets, self._keys))
        keys, (known, order) = _comparable(baskets, as_integers), self._in_order(as_integers)
        found = known.searchsorted(keys).clip(max=len(known) - 1)
        is_listed = (known[found] == keys) & np.asarray(baskets.is_valid())
        return np.where(is_listed, order[found], -1)

    def _in_order(self, as_integers: bool) -> tuple[Keys, NDArray[np.intp]]:
        with self._sorting:
            if as_integers not in self._sorted:
                keys = _comparable(self._keys, as_integers)
                order = np.argsort(keys, kind="stable")  # It is quick on what is mostly in order.
                self._sorted[as_integers] = keys[order], order
            return self._sorted[as_integers]


def with_timestamps(orders: Batch) -> Batch:
    """Cast ISO dates as they arrive, since every order's is held while the lines are read."""
    place = orders.schema.get_field_index("date")
    if place < 0 or orders[place].type != pa.string():
        return orders
    moments = cast_iso(orders[place])
    return orders if moments is None else orders.set_column(place, "date", moments)


def _whole(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) != 1:
        parts = [part.cast(pa.string()) for part in parts] or [pa.array([], pa.string())]
    return pa.concat_arrays(parts)


def _comparable(column: pa.Array, as_integers: bool) -> Keys:
    if as_integers:
        return np.asarray(column.fill_null(0), np.int64)
    return np.array(column.cast(pa.string()).fill_null("").view(pa.binary()).to_pylist(), np.bytes_)
