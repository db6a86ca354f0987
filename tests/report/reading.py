"""Reading a report as its user does, and a small shop to read about."""

import random
import shlex
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import apriori_db
from tests.harness.support import LINES, cli, load_rows

CATEGORIES = {
    "dairy": ["butter", "butter milk", "Crème fraîche", "margarine"],
    "bakery": ["bread", "Baker\u2019s  dozen", "Smørrebrød", "éclair"],
    "meat": ["ham", "hamburger", "-5% sausage"],
    "drinks": ["tea 9", "tea 10", "Zinfandel", "champagne"],
}
CATEGORY_OF = {item: category for category, items in CATEGORIES.items() for item in items}
MIN_COUNT = 20


class Basket(NamedTuple):
    day: str
    customer: str
    cents: dict[str, int]


def shop_baskets():
    """Bread brings ham, butter and margarine never meet, and éclairs catch on in February."""
    chance, baskets = random.Random(1), []
    for n in range(600):
        odds = dict.fromkeys(CATEGORY_OF, 0.17) | {"champagne": 0.015, "Zinfandel": 0.07}
        odds |= {"butter": 0.4, "margarine": 0.6, "éclair": 0.5 if n >= 310 else 0.01}
        items = [item for item, own in odds.items() if chance.random() < own] or ["bread"]
        if "bread" in items and chance.random() < 0.7:
            items.append("ham")
        cents = {item: chance.randint(50, 900) for item in items}
        if "butter" in cents:
            cents.pop("margarine", None)
        day = date(2024, 1, 1) + timedelta(n // 10)
        baskets.append(Basket(day.isoformat(), f"customer-{chance.randrange(90)}", cents))
    return baskets


BASKETS = shop_baskets()


def holding(*items, baskets=BASKETS):
    return [basket for basket in baskets if basket.cents.keys() >= set(items)]


def mine_shop(folder):
    """Mine January, and then all of it, as one job. Give the later run."""
    rows = [
        (n, item, CATEGORY_OF[item], basket.day, basket.customer, cents / 100)
        for n, basket in enumerate(BASKETS)
        for item, cents in basket.cents.items()
    ]
    columns = "basket INTEGER, item TEXT, aisle TEXT, day TEXT, buyer TEXT, paid REAL"
    store = load_rows(str(folder / "shop.sqlite"), rows, columns)
    options = {"category": "aisle", "date": "day", "customer": "buyer", "amount": "paid"}
    options |= {"db": str(folder / "the ledger.db"), "name": "nightly", "offers": 3, "max_size": 3}
    apriori_db.mine(store, **LINES, **options, min_count=MIN_COUNT, to="2024-01-31")
    return apriori_db.mine(store, **LINES, **options, min_count=MIN_COUNT)


def rows(page, part):
    """Give the cells of every page of a part's table."""
    return page.locator(f"#{part}").evaluate(
        """part => {
            const found = [], next = part.querySelector(".pager button:last-child");
            do {
                for (const row of part.querySelectorAll("tbody tr")) {
                    found.push([...row.cells].map(cell => cell.textContent));
                }
            } while (next?.ariaDisabled === "false" && !next.click());
            return found;
        }"""
    )


def text(page, part):
    return " ".join(page.locator(f"#{part}").text_content().split())


def number(shown):
    return float(shown.replace(",", "").rstrip("%\u00d7")) / (100 if "%" in shown else 1)


def press(page, part, name):
    page.locator(f"#{part}").get_by_role("button", name=name).first.click()


def run_command(page, part):
    """Run the last command that a part names. Give what it printed, or the file that it wrote."""
    program, *words = shlex.split(page.locator(f"#{part} .command").last.text_content())
    result = cli(*words)
    assert (program, result.exit_code) == ("apriori-db", 0), result.output
    return Path(words[1]).read_text("utf-8") if words[0] in ("export", "report") else result.stdout
