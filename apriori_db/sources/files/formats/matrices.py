"""One-hot NumPy arrays and SciPy matrices. Each item is named by its column's number."""

from typing import Any

import numpy as np
import pyarrow as pa

from apriori_db.advice import DoubtError
from apriori_db.errors import SourceError
from apriori_db.sources.files.layouts.wide import wide_lines
from apriori_db.sources.files.tables import Table


def is_onehot_matrix(source: Any, layout: str | None) -> bool:
    """An array of other numbers is a list of baskets, each with the numbers of its items."""
    if hasattr(source, "tocsr"):
        return True
    if not (isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "biuf"):
        return False
    if layout or ((source == 0) | (source == 1)).all():
        return layout in (None, "onehot")
    if 2 * np.count_nonzero((source == 0).sum(axis=1) > 1) > len(source):
        cause = "The array holds many zeros, so its numbers may be quantities and not items."
        raise DoubtError(cause, {"layout": "onehot"}, {"layout": "baskets"})
    return False


def matrix_lines(matrix: Any) -> Table:
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)
    if (matrix < 0).sum():
        raise SourceError("A one-hot matrix holds truth values or quantities, and no negative one.")
    rows, columns = (matrix > 0).nonzero()
    return wide_lines(lambda: [(matrix.shape[0], None, [(rows, pa.array(columns))])], "a matrix")
