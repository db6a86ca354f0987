"""Rows as a pandas DataFrame: in mlxtend's conventions, or flat."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from apriori_db.errors import require
from apriori_db.results.columns import python_values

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


def to_frame(types: Mapping[str, Any], batches: Iterable[pa.RecordBatch]) -> "pandas.DataFrame":
    """Give mlxtend's columns first, under its names, and then our others."""
    library = require("pandas", "pandas")
    numeric = {name: kind for name, kind in types.items() if kind in (int, float, bool)}
    pieces = {name: [np.empty(0, numeric.get(name, object))] for name in types}
    for batch in batches:
        for name, own in pieces.items():
            if name in numeric:
                own.append(batch[name].to_numpy(zero_copy_only=False))
            else:
                own.append(python_values(batch[name], frozenset if name in _SETS else None))
    columns = {_MLXTEND_NAMES.get(name, name): np.concatenate(pieces.pop(name)) for name in types}
    first = _MLXTEND_RULES if "antecedents" in columns else ("support", "itemsets")
    ordered = {name: columns[name] for name in first if name in columns} | columns
    frame: pandas.DataFrame = library.DataFrame(ordered, copy=False)
    return frame


def to_flat_frame(table: pa.Table) -> "pandas.DataFrame":
    """Keep a count whole, and a mark true or false, in a column where some are missing."""
    library = require("pandas", "pandas")
    nullable = {pa.int64(): library.Int64Dtype(), pa.bool_(): library.BooleanDtype()}
    columns = {
        name: column.to_pandas(types_mapper=nullable.get if column.null_count else None)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    frame: pandas.DataFrame = library.DataFrame(columns, copy=False)
    return frame
