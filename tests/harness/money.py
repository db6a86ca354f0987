"""Order lines with money and customers, and their totals worked out in decimals."""

import json
import random
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from tests.harness.support import LINES, is_postgres, load_rows, query, random_baskets

SALES = {**LINES, "amount": "amount", "customer": "customer"}
SALES_COLUMNS = "basket INTEGER, item VARCHAR, aisle VARCHAR, amount VARCHAR, customer VARCHAR"
AISLES = {"i0": "x", "i1": "x", "i2": "x", "i3": "y", "i4": "y", "i5": "z=1"}


class Sale(NamedTuple):
    basket: int | str
    item: str
    amount: Decimal | None
    customer: str | None

    def as_row(self):
        amount = None if self.amount is None else f"{self.amount:.4f}"
        return self.basket, self.item, AISLES.get(self.item), amount, self.customer


def random_sales(seed, n_baskets=100):
    """Some lines repeat, lack an amount, are refunds or pass 32 bits; some baskets are nobody's."""
    chance, sales = random.Random(seed), []
    for number, basket in enumerate(random_baskets(seed, n_baskets)):
        customer = chance.choice([None, None, "o'brien", "0", *"abcdefghij"])
        for item in basket:
            amount = Decimal(chance.randint(-(10**4), 10 ** chance.choice([5, 5, 11]))).scaleb(-4)
            sales.append(Sale(number, item, amount if chance.random() < 0.9 else None, customer))
    return sales


def load_sales(location, sales):
    return load_rows(location, [sale.as_row() for sale in sales], SALES_COLUMNS)


def true_totals(sales, itemsets, ledger, exclude=()):
    """Give each itemset's three figures, with money as the ledger's views are to give it."""
    own, spent, customers = defaultdict(lambda: defaultdict(Decimal)), defaultdict(Decimal), {}
    for basket, item, amount, customer in sales:
        own[item][basket] += amount or 0
        if item in AISLES and item not in exclude:
            own[f"aisle={AISLES[item]}"][basket] += amount or 0
        spent[basket] += amount or 0
        customers[basket] = customer
    money, found = Decimal if is_postgres(ledger) else float, {}
    for items in itemsets:
        baskets = set.intersection(*(set(own[item]) for item in items))
        found[items] = (
            money(sum(own[item][basket] for item in items for basket in baskets)),
            money(sum(spent[basket] for basket in baskets)),
            len({customers[basket] for basket in baskets} - {None}),
        )
    return found


def viewed_totals(ledger, run):
    columns = "items, revenue, basket_revenue, n_customers"
    rows = query(ledger, f"SELECT {columns} FROM apriori_itemsets WHERE run_id = {run.id}")
    return {tuple(json.loads(items)): tuple(figures) for items, *figures in rows}
