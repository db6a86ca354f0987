"""Writing rows in the format that a file's name asks for."""

from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.exports.destination import FilePath, replacing, suffix_of
from apriori_db.exports.text import write_csv, write_json
from apriori_db.exports.xlsx import write_xlsx
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.results.rows import Rows

Writer = Callable[[Path, Rows[Any]], None]


def _as_text(write: Callable[..., None]) -> Writer:
    def write_file(path: Path, rows: Rows[Any]) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write(file, rows.columns, rows)

    return write_file


def _write_parquet(path: Path, rows: Rows[Any]) -> None:
    """An undefined measure is null."""
    from pyarrow.parquet import ParquetWriter

    with path.open("wb") as file, ParquetWriter(file, rows.schema, compression="zstd") as writer:
        for batch in rows.batches():
            undefined = (column.is_null(nan_is_null=True) for column in batch.columns)
            columns = list(map(pc.if_else, undefined, repeat(None), batch.columns))
            writer.write_batch(pa.record_batch(columns, schema=rows.schema))


_WRITERS: dict[str, Writer] = {
    ".csv": _as_text(write_csv),
    ".json": _as_text(write_json),
    ".parquet": _write_parquet,
    ".xlsx": write_xlsx,
}


def export(path: FilePath, ledger: LedgerDatabase, select: Callable[[], Rows[Any]]) -> int:
    """Write the selected rows and count them. A bad path is refused before they are derived."""
    with replacing(path, ledger) as draft:
        _WRITERS[suffix_of(path, _WRITERS)](draft, rows := select())
    return len(rows)
