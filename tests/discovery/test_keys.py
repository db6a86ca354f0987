"""`inspect` on stores whose keys are less plain, held against the lines picked in Python."""

import shlex
from collections import defaultdict

import pytest

import apriori_db
from tests.discovery.test_search import GOODS, build, day, sales
from tests.harness.support import brute_force, cli

PRODUCTS = list(enumerate(GOODS, 1))
ORDERS = [(n, "paid" if n % 11 else "cancelled", day(n)) for n in range(1, 121)]
LINES = [(order, product, quantity) for order, _, product, quantity in sales()]


def assert_mines_the_paid_orders(found):
    """Run the fullest command, and compare the itemsets of goods by their labels."""
    command = shlex.split(found.fuller_command or found.command)[1:]
    command[command.index("--min-support") :] = ["--min-count", 2, "--max-size", 2]
    result = cli(*command)
    assert result.exit_code == 0, result.stderr
    baskets = defaultdict(list)
    for order, product, _ in LINES:
        if order % 11:
            baskets[order].append(GOODS[product - 1])
    right = {key: n for key, n in brute_force(baskets.values(), 2)[0].items() if len(key) < 3}
    itemsets = apriori_db.open_ledger().run().itemsets()
    mined = {tuple(sorted(each.labels)): each.support_count for each in itemsets}
    assert {labels: n for labels, n in mined.items() if set(labels) <= set(GOODS)} == right
    assert (found.is_settled, str(found.first_day)) == (True, min(day for *_, day in ORDERS))


def test_keys_of_several_columns(store):
    build(
        store,
        """
        CREATE TABLE products (shop INT, id INT, name TEXT, PRIMARY KEY (shop, id));
        CREATE TABLE orders (id INT, shop INT, status TEXT, sold DATE, PRIMARY KEY (id, shop));
        CREATE TABLE order_lines (shop INT, order_id INT, product_id INT, qty INT,
            FOREIGN KEY (order_id, shop) REFERENCES orders (id, shop),
            FOREIGN KEY (shop, product_id) REFERENCES products (shop, id))
        """,
        products=[(shop, *product) for shop in (0, 1, 2) for product in PRODUCTS],
        orders=[(n % 50, n // 50, *rest) for n, *rest in ORDERS],
        order_lines=[(n // 50, n % 50, *rest) for n, *rest in LINES],
    )
    assert_mines_the_paid_orders(apriori_db.inspect(store))


def test_a_status_on_the_first_line_of_a_key_of_several_columns(store):
    rows = [
        (o // 50, o % 50, place, p, ORDERS[o - 1][1] if place == 1 else None)
        for o, place, p, _ in sales()
    ]
    columns = "till INT, receipt INT, n INT, sku INT, status TEXT, PRIMARY KEY (till, receipt, n)"
    found = apriori_db.inspect(build(store, f"CREATE TABLE t ({columns})", t=rows))
    assert found.n_baskets == 110


def test_second_keys_to_the_same_tables(db):
    build(
        db,
        """
        CREATE TABLE categories (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE customers (id INT PRIMARY KEY, town TEXT);
        CREATE TABLE products (id INT PRIMARY KEY, name TEXT,
            category_id INT REFERENCES categories, old_category_id INT REFERENCES categories);
        CREATE TABLE orders (
            id INT PRIMARY KEY, status TEXT, sold DATE, customer_id INT REFERENCES customers);
        CREATE TABLE order_lines (
            order_id INT REFERENCES orders, product_id INT REFERENCES products, qty INT,
            reordered_in INT REFERENCES orders, asked_for INT REFERENCES products)
        """,
        categories=[(0, "Drinks"), (1, "Spreads"), (2, "Beers")],
        customers=[(0, "Koper"), (1, "Bled")],
        products=[(n, name, n % 3, n % 2) for n, name in PRODUCTS],
        orders=[(*order, order[0] % 2) for order in ORDERS],
        order_lines=[(*line, None, None) for line in LINES],
    )
    found = apriori_db.inspect(db)
    assert "--join products.category_id=categories.id" in found.fuller_command
    assert_mines_the_paid_orders(found)
    keys = {"table": "order_lines", "basket": "order_id", "item": "product_id", "min_count": 2}
    assert apriori_db.mine(db, where="customers.town = 'Bled'", **keys).n_baskets == 60


def test_columns_with_dots_in_their_names(db):
    build(
        db,
        """
        CREATE TABLE items ("No." INT PRIMARY KEY, "Descr." TEXT);
        CREATE TABLE receipts ("No." INT PRIMARY KEY, "Doc. status" TEXT, "Doc. date" DATE);
        CREATE TABLE sold ("Receipt No." INT REFERENCES receipts, "Item No." INT, qty INT)
        """,
        items=PRODUCTS,
        receipts=ORDERS,
        sold=LINES,
    )
    assert_mines_the_paid_orders(apriori_db.inspect(db))


def test_a_key_named_after_a_table_of_two_words(db):
    build(
        db,
        """
        CREATE TABLE "MenuItem" ("Id" INT PRIMARY KEY, "Name" TEXT);
        CREATE TABLE "Order" ("Id" INT PRIMARY KEY, "Status" TEXT, "Opened" DATE);
        CREATE TABLE "OrderLine" ("OrderId" INT, "MenuItemId" INT, "Qty" INT)
        """,
        **{'"MenuItem"': PRODUCTS, '"Order"': ORDERS, '"OrderLine"': LINES},
    )
    assert_mines_the_paid_orders(apriori_db.inspect(db))


UNDECLARED = """
    CREATE TABLE wares (name TEXT, code INT);
    CREATE TABLE bills (status TEXT, sold DATE, serial INT);
    CREATE TABLE till (ticket INT, sku INT, qty INT)
"""


@pytest.mark.parametrize("given", [{}, {"query": "SELECT * FROM till"}])
def test_a_given_join_leads_to_the_status_date_and_label(db, given):
    wares, bills = [row[::-1] for row in PRODUCTS], [(*rest, n) for n, *rest in ORDERS]
    build(db, UNDECLARED, wares=wares, bills=bills, till=LINES)
    joins = ["ticket=bills.serial", "wares.code=sku"]
    assert_mines_the_paid_orders(apriori_db.inspect(db, join=joins, **given))


@pytest.mark.parametrize(
    ("given", "meant"), [({"join": "ticket=bils.serial"}, "bills"), ({"item": "wares.nme"}, "name")]
)
def test_a_misspelt_column_of_another_table_is_named(given, meant):
    with pytest.raises(apriori_db.SourceError, match=f"Did you mean '{meant}'"):
        apriori_db.inspect(build("store.db", UNDECLARED, till=LINES), **given)


def test_orders_that_fit_two_columns_are_not_filtered_by_either_unasked():
    build(
        "store.db",
        """
        CREATE TABLE receipts (id INT PRIMARY KEY, no INT, status TEXT, sold DATE);
        CREATE TABLE products (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE sold (receipt INT, product_id INT, qty INT)
        """,
        receipts=[(121 - order[0], *order) for order in ORDERS],
        products=PRODUCTS,
        sold=LINES,
    )
    with pytest.raises(apriori_db.SourceError, match=r"--join sold\.receipt=receipts\.no"):
        apriori_db.inspect("store.db")
    assert_mines_the_paid_orders(apriori_db.inspect("store.db", join="receipt=receipts.no"))


def test_the_date_in_a_warehouse_s_calendar(db):
    build(
        db,
        """
        CREATE TABLE dim_date (date_key INT PRIMARY KEY, day DATE);
        CREATE TABLE dim_product (product_key INT PRIMARY KEY, name TEXT);
        CREATE TABLE fact_sales (
            ship_date_key INT REFERENCES dim_date, date_key INT REFERENCES dim_date,
            receipt INT, product_key INT REFERENCES dim_product, qty INT)
        """,
        dim_date=[(n, day(n + 1)) for n in range(50)],
        dim_product=PRODUCTS,
        fact_sales=[(n // 3 + 5, n // 3, n, *rest) for n, *rest in LINES if n % 11],
    )
    assert_mines_the_paid_orders(apriori_db.inspect(db))


def test_a_basket_key_of_bytes_can_be_named():
    build("store.db", "CREATE TABLE t (receipt BLOB, sku INT, qty INT)", t=LINES)
    assert apriori_db.inspect("store.db", basket="receipt", item="sku").n_baskets == 120
