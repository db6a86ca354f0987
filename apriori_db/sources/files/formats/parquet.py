"""A Parquet file, or a folder of them that is one table."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from apriori_db.errors import SourceError
from apriori_db.sources.files.formats.arrow import arrow_lines, readable, types_of
from apriori_db.sources.files.tables import LaidOut
from apriori_db.sources.selection import Selection

PARQUET_MAGIC = b"PAR1"
_LOGGED_TABLES = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def is_parquet(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False  # Opening it to read says why.
    with path.open("rb") as file:
        return file.read(4) == PARQUET_MAGIC


def holds_one_table(folder: Path) -> bool:
    """Tell whether it has Parquet files that share most of their columns."""
    files = list(_files(folder))
    columns = [set(_types(file)) for file in files if file.parent == folder]
    widest = max(columns, key=len, default=set())
    return bool(files) and all(2 * len(own & widest) > len(own) for own in columns)


def parquet_lines(path: Path, selection: Selection) -> LaidOut:
    """Read each file in its own types. A column that a file lacks is NULL there."""
    import pyarrow.parquet as pq  # Slow to import, and only this format needs it.

    files = {file: _partition(file.relative_to(path).parent) for file in _files(path)}
    types: dict[str, pa.DataType] = {}
    for file, partition in files.items():
        own = dict.fromkeys(partition, pa.null()) | _types(file)
        types |= {
            name: kind if types.get(name, kind) == kind else pa.null() for name, kind in own.items()
        }

    def batches(names: Sequence[str], size: int) -> Iterator[pa.Table]:
        for file, partition in files.items():
            # Items repeat, and are quicker to pack in the dictionary that the file has for them.
            coded = [name for name in names if name not in selection.basket]
            with pq.ParquetFile(file) as opened:
                stored = {each.path for each in opened.schema}.intersection(coded)
            with pq.ParquetFile(file, read_dictionary=list(stored), pre_buffer=False) as opened:
                for batch in opened.iter_batches(size, columns=list(dict.fromkeys(names))):
                    table = pa.Table.from_batches([batch])
                    for name in (partition.keys() & names) - set(table.column_names):
                        value = pa.scalar(partition[name], pa.string())
                        table = table.append_column(name, pa.repeat(value, len(batch)))
                    yield table

    return arrow_lines(types, batches, selection, str(path.resolve()))


def _types(file: Path) -> dict[str, pa.DataType]:
    import pyarrow.parquet as pq

    with readable(str(file)), pq.ParquetFile(file) as opened:
        return types_of(opened.schema_arrow)


def _files(path: Path) -> Iterator[Path]:
    """List a table's files, less those that writers hide, such as a failed job's `_temporary`."""
    if not path.is_dir():
        if path.suffix == ".parquet" or is_parquet(path):
            yield path
        return
    for log, kind in _LOGGED_TABLES.items():
        if any(path.glob(log)):
            raise SourceError(
                f"{path} is a {kind} table, whose folder also holds deleted rows. Export it to "
                "plain Parquet, mine it through Trino, or in Python pass its Arrow table to mine."
            )
    for each in sorted(path.iterdir()):
        if not each.name.startswith((".", "_")) or (each.name[0] == "_" and "=" in each.name):
            yield from _files(each)


def _partition(folders: Path) -> dict[str, str | None]:
    """Read the columns that folders named `shop=7` stand for."""
    pairs = (name.split("=", 1) for name in folders.parts if "=" in name)
    return {unquote(key): None if value in _NO_VALUE else unquote(value) for key, value in pairs}
