"""Rows as Parquet."""

from itertools import repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.results.rows import Rows


def write_parquet(path: Path, rows: Rows[Any]) -> None:
    from pyarrow.parquet import ParquetWriter

    with path.open("wb") as file, ParquetWriter(file, rows.schema, compression="zstd") as writer:
        for batch in rows.batches():
            undefined = (column.is_null(nan_is_null=True) for column in batch.columns)
            columns = list(map(pc.if_else, undefined, repeat(None), batch.columns))
            writer.write_batch(pa.record_batch(columns, schema=rows.schema))
