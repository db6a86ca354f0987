"""The worked example, as a small store to try everything on."""

import sqlite3
from contextlib import closing
from pathlib import Path

from apriori_db.api.mining import mine
from apriori_db.api.run import Run
from apriori_db.databases.connect import explained
from apriori_db.errors import SourceError
from apriori_db.ledger.location import LedgerLocation

STORE = "apriori-demo-store.sqlite"
_PRODUCTS = {"kruh": "bread", "mleko": "milk", "plenice": "nappies", "union": "beer"}
_ORDERS_OF = {
    "kruh": (1, 2, 4, 5),
    "mleko": (1, 3, 4, 5, 6, 8, 10),
    "plenice": (2, 3, 4, 5, 6, 7, 8, 9, 10),
    "union": (2, 3, 4, 8, 9, 10),
}


def demo(db: LedgerLocation = None, *, schema: str | None = None) -> Run:
    """Mine the sample store at 50% without pruning. It is made in the current folder if absent."""
    if not Path(STORE).exists():
        _build_store()
    return mine(
        STORE,
        db=db,
        schema=schema,
        table="order_lines",
        basket="order_id",
        item="sku",
        label="products.name",
        min_support="50%",
        prune=False,
        name="demo",
    )


def _build_store() -> None:
    lines = sorted((order, sku) for sku, orders in _ORDERS_OF.items() for order in orders)
    with explained(SourceError, f"Cannot write {STORE}"), closing(sqlite3.connect(STORE)) as store:
        store.executescript(
            """
            BEGIN;
            CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT);
            CREATE TABLE order_lines (order_id INTEGER, sku TEXT REFERENCES products (sku));
            """
        )
        store.executemany("INSERT INTO products VALUES (?, ?)", _PRODUCTS.items())
        store.executemany("INSERT INTO order_lines VALUES (?, ?)", lines)
        store.commit()
