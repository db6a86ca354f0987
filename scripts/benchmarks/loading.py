"""Bulk loading into SQLite and Postgres."""

import io
import sqlite3
from contextlib import closing

import numpy as np


def load_sqlite(path, tables, before=(), after=()):
    """Load pairs of a table's name and its arrays by column, between two lists of statements."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(";".join(["PRAGMA synchronous = OFF", *before]))
        for table, columns in tables:
            _insert(connection, table, columns)
        connection.commit()
        connection.executescript(";".join(after))


def _insert(connection, table, columns):
    """Insert arrays by name into SQLite, many rows a statement, which halves the time."""
    rows = np.stack([values.astype(object) for values in columns.values()], axis=1)
    row = f"({','.join('?' * len(columns))})"
    for start in range(0, len(rows), 200):
        batch = rows[start : start + 200]
        insert = f"INSERT INTO {table} ({','.join(columns)}) VALUES {','.join([row] * len(batch))}"
        connection.execute(insert, batch.ravel().tolist())


def load_postgres(url, tables, before=(), after=()):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")  # Checks no foreign key.
        for statement in before:
            connection.execute(statement)
        for table, columns in tables:
            _copy(connection, table, columns)
        for statement in after:
            connection.execute(statement)


def _copy(connection, table, columns):
    """Copy arrays by name into Postgres."""
    import pyarrow as pa
    from pyarrow import csv

    text = io.BytesIO()
    csv.write_csv(pa.table(columns), text)
    with connection.cursor().copy(
        f"COPY {table} ({','.join(columns)}) FROM STDIN CSV HEADER"
    ) as to:
        to.write(text.getbuffer())
