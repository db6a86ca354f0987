"""What is mined: each workload is a shop or a table `lines(basket, item)`, and a threshold."""

import csv
import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from . import generate
from .shop import Shop

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"


@dataclass(frozen=True)
class Workload:
    name: str
    support: str
    chunks: Callable | None  # Gives pairs of arrays: integer baskets, and integer or text items.
    n_lines: int = 0  # Roughly.
    shared_file: Path | None = None
    shop: Shop | None = None

    @property
    def is_available(self):
        return self.shared_file is None or self.shared_file.exists()


def store(n_lines):
    names = np.array(generate.sku_names(), object)
    return ((baskets, names[items]) for baskets, items in generate.store_lines(n_lines))


def open_text(path):
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="")


def fimi(path, copies=1):
    with open_text(path) as file:
        baskets, items = generate.lines_of([np.array(line.split(), int) for line in file])
    return [(baskets + copy * (baskets[-1] + 1), items) for copy in range(copies)]


def basket_per_line(path):
    with open_text(path) as file:
        return [generate.lines_of([np.array(row, object) for row in csv.reader(file)])]


def invoices(path):
    with open_text(path) as file:
        rows = csv.DictReader(file)
        sold = [(row["InvoiceNo"], row["StockCode"]) for row in rows if int(row["Quantity"]) > 0]
    numbers, codes = np.array(sold, object).T
    return [(np.unique(numbers, return_inverse=True)[1], codes)]


def public(name, support, read, file, n_lines):
    return Workload(name, support, partial(read, SHARED / file), n_lines, SHARED / file)


def shape(name, support, make):
    return Workload(name, support, lambda: [make()])


def shop(name, support, n_lines, has_uuids=False):
    return Workload(name, support, None, n_lines, shop=Shop(n_lines, has_uuids))


WORKLOADS = {
    workload.name: workload
    for workload in [
        shop("shop-100k", "0.2%", 10**5),
        shop("shop-1M", "0.1%", 10**6),
        shop("shop-10M", "0.1%", 10**7),
        shop("shop-100M", "0.1%", 10**8),
        shop("shop-100k-uuid", "0.2%", 10**5, has_uuids=True),
        shop("shop-10M-uuid", "0.1%", 10**7, has_uuids=True),
        public("groceries", "0.1%", basket_per_line, "groceries.csv", 43_367),
        public("online-retail", "1%", invoices, "online_retail.csv.gz", 531_285),
        public("retail", "0.1%", fimi, "retail.dat.gz", 908_576),
        public("T10I4D100K", "0.1%", fimi, "T10I4D100K.dat.gz", 1_010_228),
        public("chess", "70%", fimi, "chess.dat", 118_252),
        public("mushroom", "20%", fimi, "mushroom.dat", 186_852),
        public("mushroom-5%", "5%", fimi, "mushroom.dat", 186_852),
        public("mushroom-40%", "40%", fimi, "mushroom.dat", 186_852),
        public("retail-x10", "0.2%", partial(fimi, copies=10), "retail.dat.gz", 9_085_760),
        Workload("store-10k", "2%", partial(store, 10**4), 10**4),
        Workload("store-100k", "0.2%", partial(store, 10**5), 10**5),
        Workload("store-1M", "0.2%", partial(store, 10**6), 10**6),
        Workload("store-10M", "0.2%", partial(store, 10**7), 10**7),
        Workload("store-100M", "0.2%", partial(store, 10**8), 10**8),
        shape("giant-basket", "0.05%", generate.giant_basket),
        shape("million-items", "0.1%", generate.million_items),
        shape("in-every-basket", "0.05%", generate.item_in_every_basket),
        shape("15-levels", "1%", generate.fifteen_levels),
        shape("50-baskets", "4%", generate.fifty_baskets),
    ]
}
