"""Rows as Parquet."""

import tempfile
from pathlib import Path
from typing import Any

from apriori_db.errors import require
from apriori_db.exports.text import write_json
from apriori_db.results.rows import Rows

_TYPES: dict[object, str] = {
    int: "BIGINT",
    float: "DOUBLE",
    bool: "BOOLEAN",
    bool | None: "BOOLEAN",
    tuple[str, ...]: "VARCHAR[]",
}


def write_parquet(path: Path, rows: Rows[Any]) -> None:
    """Go through a JSON file, which DuckDB streams, lists and all, without pandas or Arrow."""
    duckdb = require("duckdb", "parquet")
    columns = {name: _TYPES[kind] for name, kind in rows.types.items()}
    # Not beside the file: DuckDB would read a * or [ in the name of the user's folder as a pattern.
    with tempfile.TemporaryDirectory(prefix="apriori-") as folder:
        staged = Path(folder, "rows.json")
        with staged.open("w", encoding="ascii") as file:
            write_json(file, rows.columns, rows)
        settings = {"autoinstall_known_extensions": False, "temp_directory": folder, "threads": 1}
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            table = connection.read_json(str(staged), columns=columns, format="array")
            table.write_parquet(str(path), compression="zstd")
