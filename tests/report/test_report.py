"""The report, as a real browser shows it."""

import re
import shutil
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import apriori_db
from tests.harness.servers import unavailable
from tests.harness.support import LINES, baskets_of, cli, load_baskets, load_rows

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (program := next(found, None)) is None:
        unavailable("Chromium is not installed (Debian's package: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser):
    """A function that opens report.html offline. Any request, error or dialog fails the test."""
    page, events = browser.new_page(offline=True), []
    address = Path("report.html").absolute().as_uri()
    page.on("request", lambda request: request.url == address or events.append(request.url))
    page.on("console", lambda message: message.type != "error" or events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))

    def open_report():
        page.goto(address, timeout=120_000)
        page.wait_for_selector("#funnel .bars", state="attached")
        return page

    yield open_report
    page.close()
    assert events == []


def table(page, name="rules"):
    return page.locator(f"#{name} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def test_the_worked_example(show):
    run = apriori_db.demo()
    assert cli("report", "report.html").exit_code == 0
    page = show()
    assert sorted(table(page)) == [
        ["beer", "nappies", "6", "60.0%", "100%", "1.11", "0.06000", "∞"],
        ["milk", "nappies", "6", "60.0%", "85.7%", "0.95", "-0.03000", "0.70"],
        ["nappies", "beer", "6", "60.0%", "66.7%", "1.11", "0.06000", "1.20"],
        ["nappies", "milk", "6", "60.0%", "66.7%", "0.95", "-0.03000", "0.90"],
    ]
    assert table(page, "near-misses") == [
        [itemset, "4", "1"] for itemset in ("bread", "milk + beer", "milk + nappies + beer")
    ]
    expect(page.locator("#funnel .bartext")).to_have_text(["4", "3", "1", "3", "2", "0"])
    expect(page.locator("#plot .point")).to_have_count(4)
    expect(page.locator("#network .textpoint")).to_have_text(["nappies", "beer"])
    expect(page.locator("#settings")).to_contain_text(run.fingerprint)
    page.get_by_text("Level 2: 2 of 3 frequent").click()
    assert page.locator("details[open] pre").text_content() == run.levels()[1].sql

    for heading, first in [("Conviction", "beer"), ("Conviction", "milk"), ("If", "beer")]:
        page.get_by_role("button", name=re.compile(f"^{heading}")).click()
        assert table(page)[0][0] == first
    page.fill("#search", "MIL + plenice")
    expect(page.locator("#position")).to_contain_text("2 of 2")
    expect(page.locator("#plot .point")).to_have_count(2)
    page.locator("#network .point").last.click(force=True)
    expect(page.locator("#search")).to_have_value("beer")
    page.select_option("#side", label="under Then")
    assert [row[:2] for row in table(page)] == [["nappies", "beer"]]


def test_stored_rules_are_used_unless_a_confidence_is_given(db):
    run = apriori_db.mine(baskets_of("ab*2 a*3 c"), db=db, min_count=2, min_confidence="90%")
    run.report("stored.html")
    run.report("derived.html", "40%")
    assert "<b>1</b> stored rules at confidence 90%" in Path("stored.html").read_text("utf-8")
    assert "<b>2</b> rules at confidence 40%" in Path("derived.html").read_text("utf-8")


def test_hostile_text_stays_text(show):
    pairs = [
        ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>"],
        ["<b>bold</b> &amp;", "<!--<script>"],
        ["=1+1", "'; DROP TABLE"],
        ["{{ 7*7 }} %{x}", "\x1b[31mred"],
    ]
    rare = "<svg onload=alert(1)>"
    store = load_baskets("<i>shop.sqlite", [*pairs, *pairs, [rare]])
    name, where = "</title><script>alert(1)</script>\x1b", "item <> '<img src=x>'"
    apriori_db.mine(store, **LINES, min_count=2, name=name, where=where).report("report.html")
    page = show()
    shown = {item.replace("\x1b", "␛") for pair in pairs for item in pair}
    assert {row[0] for row in table(page)} == shown
    assert table(page, "near-misses") == [[rare, "1", "1"]]
    assert set(page.locator("#network .textpoint").all_text_contents()) == {
        item if len(item) <= 22 else item[:21] + "…" for item in shown
    }
    assert name[:-1] in page.title()
    expect(page.locator("#settings")).to_contain_text(where)
    page.fill("#search", "<b>bold")
    expect(page.locator("#plot .point")).to_have_count(2)
    page.locator("#plot .point").last.hover(force=True)
    expect(page.locator("#plot .hovertext")).to_contain_text("<b>bold</b> &amp;")
    assert b"\x1b[31m" not in Path("report.html").read_bytes()


def test_items_that_share_a_label_are_told_apart(show):
    rows = [(1, "a", "tea"), (1, "b", "tea")]
    store = load_rows("shop.sqlite", rows, "basket INTEGER, item TEXT, name TEXT")
    apriori_db.mine(store, **LINES, label="name", min_count=1).report("report.html")
    assert sorted((row[0], row[-1]) for row in table(show())) == [
        ("tea (a)", "undefined"),
        ("tea (b)", "undefined"),
    ]


def test_a_run_that_found_nothing(show):
    apriori_db.mine(baskets_of("a b"), min_count=2).report("report.html")
    page = show()
    expect(page.locator("main")).to_contain_text("No rule reaches this confidence")
    assert table(page, "near-misses") == [["a", "1", "1"], ["b", "1", "1"]]


def test_over_100_000_rules(show, shared):
    source = shared / "data/groceries.csv"
    run = apriori_db.mine(source, min_support="0.1%")
    run.report("report.html", 0)
    n_rules = sum(2**itemset.size - 2 for itemset in run.itemsets())
    page = show()
    expect(page.locator("#left-out")).to_contain_text(f"100,000 of {n_rules:,} rules")
    expect(page.locator("#left-out")).to_contain_text(f"{n_rules - 100_000:,} are left out")
    expect(page.locator("#plot-note")).to_contain_text("2,000 of the table's 100,000")
    expect(page.locator("#plot .point")).to_have_count(2000)
    assert page.locator("*").count() < 5000
    page.get_by_role("button", name="Baskets").click()
    first_page = table(page)
    page.click("#next")
    baskets = [sorted(line.split(",")) for line in source.read_text().splitlines()]
    pairs = Counter(pair for basket in baskets for pair in combinations(basket, 2))
    expected = [str(n) for _, n in pairs.most_common(15) for _ in range(2)]  # Both directions.
    assert [row[2] for row in first_page + table(page)] == expected
