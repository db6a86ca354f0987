"""A seeded shop with a year of orders, which can grow a night at a time.

python -m scripts.benchmarks.shop N_LINES SQLITE_FILE_OR_POSTGRES_URL [--uuids]
"""

import argparse
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from uuid import UUID

import numpy as np

from .loading import load_postgres, load_sqlite

FIRST_DAY = np.datetime64("2025-01-01")
N_DAYS = 365
N_PRODUCTS = 70_000
N_CATEGORIES = 300
N_STORES = 12
LINES_PER_ORDER = 9.1

TABLES = """
CREATE TABLE categories (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE products (
    id {key} PRIMARY KEY,
    sku TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    category_id INTEGER NOT NULL REFERENCES categories (id)
);
CREATE TABLE customers (id {key} PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE orders (
    id {key} PRIMARY KEY,
    customer_id {key} NOT NULL REFERENCES customers (id),
    store_id INTEGER NOT NULL,
    ordered_at TIMESTAMP NOT NULL,
    status TEXT NOT NULL
);
CREATE TABLE order_lines (
    id {serial} PRIMARY KEY,
    order_id {key} NOT NULL REFERENCES orders (id),
    product_id {key} NOT NULL REFERENCES products (id),
    quantity INTEGER NOT NULL,
    amount NUMERIC(10, 2) NOT NULL
);
"""
INDEXES = """
CREATE INDEX orders_by_date ON orders (ordered_at);
CREATE INDEX lines_by_order ON order_lines (order_id);
"""
PAID_KEYS = """
SELECT order_id, product_id
FROM order_lines JOIN orders ON orders.id = order_id
WHERE status = 'paid'
"""
PAID_LINES = """
SELECT order_id, product_id, name
FROM order_lines JOIN orders ON orders.id = order_id JOIN products ON products.id = product_id
WHERE status = 'paid'
"""


@dataclass(frozen=True)
class Shop:
    n_lines: int  # In a year, roughly.
    has_uuids: bool = False
    seed: int = 0

    def create(self, database, n_days=N_DAYS):
        """Fill a new SQLite file, or an empty Postgres database, with the first days."""
        tables = chain(self.catalogue(), *map(self.day, range(n_days)))
        if database.startswith("postgresql:"):
            schema = TABLES.format(key="UUID" if self.has_uuids else "INTEGER", serial="SERIAL")
            load_postgres(database, tables, [schema], [INDEXES, "VACUUM ANALYZE", "CHECKPOINT"])
        else:
            schema = TABLES.format(key="TEXT" if self.has_uuids else "INTEGER", serial="INTEGER")
            load_sqlite(database, tables, [schema], [INDEXES])

    def add_day(self, database, number):
        """Add a day's orders. The first night after the year is number `N_DAYS`."""
        load = load_postgres if database.startswith("postgresql:") else load_sqlite
        load(database, self.day(number))

    def catalogue(self):
        """Yield each table that is not of orders, as its name and its columns."""
        random = self._random("catalogue")
        ids = np.arange(1, N_CATEGORIES + 1)
        yield "categories", {"id": ids, "name": _texts("Aisle {}", ids)}
        numbers = random.choice(900_000, N_PRODUCTS, replace=False) + 100_000
        products = {
            "id": self._product_keys,
            "sku": _texts("SK-{}", numbers),
            "name": _texts("Product no. {}", numbers),
            "category_id": random.choice(ids, N_PRODUCTS),
        }
        yield "products", products
        emails = _texts("buyer{}@example.com", np.arange(len(self._customer_keys)))
        yield "customers", {"id": self._customer_keys, "email": emails}

    def day(self, number):
        """Yield a day's orders and then their lines. A day depends on no other."""
        random, n_orders = self._random("day", number), self._orders_a_day
        keys = self._keys(random, n_orders, first=1 + number * n_orders)
        seconds = np.sort(random.integers(6 * 3600, 24 * 3600, n_orders)).astype("m8[s]")
        times = np.datetime_as_string(FIRST_DAY + np.timedelta64(number, "D") + seconds)
        regulars_first = (len(self._customer_keys) * random.random(n_orders) ** 2).astype(int)
        orders = {
            "id": keys,
            "customer_id": self._customer_keys[regulars_first],
            "store_id": random.integers(1, N_STORES + 1, n_orders),
            "ordered_at": np.strings.replace(times, "T", " "),
            "status": np.where(random.random(n_orders) < 0.03, "cancelled", "paid"),
        }
        yield "orders", orders
        baskets, products = self._purchases(random, n_orders)
        quantities = random.geometric(0.75, len(baskets))
        lines = {
            "order_id": keys[baskets],
            "product_id": self._product_keys[products],
            "quantity": quantities,
            "amount": quantities * self._cents[products] / 100,
        }
        yield "order_lines", lines

    def _purchases(self, random, n_orders):
        """Each line's order and product, by order. A product is now and then on two lines."""
        sizes = np.ceil(random.lognormal(1.795, 0.8, n_orders)).astype(int)
        baskets = [np.repeat(np.arange(n_orders), sizes)]
        products = [self._by_popularity[self._shares.searchsorted(random.random(sizes.sum()))]]
        for rank, bundle in enumerate(self._bundles):
            buyers = random.integers(n_orders, size=random.binomial(n_orders, 0.04 / (rank + 8)))
            buyer, member = np.nonzero(random.random((len(buyers), len(bundle))) < 0.9)
            baskets.append(buyers[buyer])
            products.append(bundle[member])
        baskets, products = np.concatenate(baskets), np.concatenate(products)
        order = baskets.argsort(kind="stable")
        return baskets[order], products[order]

    @property
    def _orders_a_day(self):
        return max(1, round(self.n_lines / N_DAYS / LINES_PER_ORDER))

    @cached_property
    def _shares(self):
        """The cumulative share of lines by rank: a few staples, then a long tail."""
        ranks = np.arange(N_PRODUCTS)
        weights = 1 / (ranks + 250) ** 1.25 + 0.025 / (ranks + 2) ** 1.5
        return weights.cumsum() / weights.cumsum()[-1]

    @cached_property
    def _by_popularity(self):
        return self._random("popularity").permutation(N_PRODUCTS)

    @cached_property
    def _bundles(self):
        """The sets of 2 to 5 products that are bought together, commonest first."""
        random, known = self._random("bundles"), self._by_popularity[20:3_000]
        return [random.choice(known, size, replace=False) for size in random.integers(2, 6, 100)]

    @cached_property
    def _cents(self):
        return np.ceil(self._random("prices").lognormal(5.7, 0.7, N_PRODUCTS))

    @cached_property
    def _product_keys(self):
        return self._keys(self._random("products"), N_PRODUCTS)

    @cached_property
    def _customer_keys(self):
        return self._keys(self._random("customers"), self._orders_a_day * 30)

    def _keys(self, random, count, first=1):
        # Drawn for integer keys too, so that both kinds of shop sell the same baskets.
        noise = random.bytes(16 * count)
        if not self.has_uuids:
            return np.arange(first, first + count)
        uuids = (UUID(bytes=noise[at : at + 16], version=4) for at in range(0, len(noise), 16))
        return np.array(list(map(str, uuids)), object)

    def _random(self, purpose, number=0):
        return np.random.default_rng([self.seed, number, *purpose.encode()])


def _texts(template, numbers):
    return np.array([template.format(number) for number in numbers.tolist()], object)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a shop with a year of orders.")
    parser.add_argument("n_lines", type=int)
    parser.add_argument("database", help="a new SQLite file, or the URL of an empty database")
    parser.add_argument("--uuids", action="store_true")
    options = parser.parse_args()
    Shop(options.n_lines, options.uuids).create(options.database)
