"""Rows as a pandas DataFrame, in mlxtend's conventions."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import require

if TYPE_CHECKING:
    import pandas

_SETS = {"items": "itemsets", "antecedent": "antecedents", "consequent": "consequents"}
_MLXTEND_NAMES = {
    **_SETS,
    "antecedent_support": "antecedent support",
    "consequent_support": "consequent support",
    "zhang": "zhangs_metric",
}
_MLXTEND_RULES = (
    *("antecedents", "consequents", "antecedent support", "consequent support", "support"),
    *("confidence", "lift", "leverage", "conviction", "zhangs_metric", "jaccard", "certainty"),
    "kulczynski",
)
_DTYPES: dict[object, type] = {int: np.int64, float: np.float64, bool: np.bool_}


def to_frame(types: Mapping[str, Any], pages: Sequence[Sequence[Any]]) -> "pandas.DataFrame":
    """Give mlxtend's columns first, under its names, and then our others."""
    library = require("pandas", "pandas")
    sets: dict[tuple[str, ...], frozenset[str]] = {}
    columns = {}
    for place, (name, kind) in enumerate(types.items()):
        pieces = [page[place] for page in pages]
        if name in _SETS:
            sets |= {items: frozenset(items) for items in set(chain(*pieces)).difference(sets)}
            pieces = [list(map(sets.__getitem__, piece)) for piece in pieces]
        columns[_MLXTEND_NAMES.get(name, name)] = _joined(pieces, _DTYPES.get(kind, object))
    first = _MLXTEND_RULES if "antecedents" in columns else ("support", "itemsets")
    ordered = {name: columns[name] for name in first if name in columns} | columns
    frame: pandas.DataFrame = library.DataFrame(ordered, copy=False)
    return frame


def _joined(pieces: Sequence[Any], dtype: type) -> NDArray[Any]:
    arrays: list[NDArray[Any]] = [
        piece if isinstance(piece, np.ndarray) else np.fromiter(piece, dtype, len(piece))
        for piece in pieces
    ]
    return np.concatenate([np.empty(0, dtype), *arrays])
