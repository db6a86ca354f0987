"""The page under a mouse, a finger and a keyboard."""

import re

import pytest
from playwright.sync_api import expect

import apriori_db
from tests.harness.support import LINES, load_baskets
from tests.report.reading import press, rows, text

pytestmark = pytest.mark.slow
on_both_screens = pytest.mark.parametrize("screen", ["desktop", "phone"])

FAMILY = "👨\u200d👩\u200d👧"
AWKWARD = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "<!--<script> &amp; {{ 7*7 }}",
    "\x1b[31mred\u202e",
    "חלב 3",
    "خبز 12",
    "W" * 300,
    "x" * 96 + FAMILY * 3,
    "SET OF 3 WOODEN HEART CHRISTMAS SCANDINAVIAN DECORATIONS",
    "__proto__",
]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The report of ten awkward names, each of which goes with the next."""
    folder = tmp_path_factory.mktemp("awkward")
    baskets = [AWKWARD[n : n + 2] for n in range(9) for _ in range(2 + n)]
    store = load_baskets(str(folder / "<i>shop.sqlite"), [*baskets, ["<svg onload=alert(1)>"]])
    hostile = {"name": "</title><script>alert(1)</script>\x1b", "where": "item <> '<img src=x>'"}
    run = apriori_db.mine(store, db=str(folder / "ledger.db"), **LINES, **hostile, min_count=2)
    run.report(folder / "awkward.html")
    return folder / "awkward.html"


def chosen(page):
    return page.locator("#item h3 bdi").all_text_contents()


def out_of_bounds(page):
    """Give each text that leaves the screen, or the cell, button or row that it belongs to."""
    return page.evaluate(
        """width => {
            const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
            const range = new Range(), found = [];
            while (texts.nextNode()) {
                const { parentElement: parent, data } = texts.currentNode;
                if (!data.trim() || !parent.checkVisibility()) continue;
                range.selectNode(texts.currentNode);
                const own = range.getBoundingClientRect();
                const box = parent.closest("button, td, th, .row, dd, section, header");
                const { left, right, top, bottom } = box.getBoundingClientRect();
                const across = [Math.max(left, 0) - own.left, own.right - Math.min(right, width)];
                if (Math.max(...across, top - own.top, own.bottom - bottom) > 1) found.push(data);
            }
            return document.documentElement.scrollWidth > width ? [...found, "the page"] : found;
        }""",
        page.viewport_size["width"],
    )


@on_both_screens
def test_every_label_is_within_its_bounds(show, shop, awkward, screen):
    for report, names in [(shop, ["butter", "dairy"]), (awkward, AWKWARD[4:9])]:
        page = show(report, screen)
        page.locator("summary").nth(1).click()
        for name in ["", *names]:
            page.fill("#search", name)
            assert out_of_bounds(page) == []
        first_pair = page.locator("#pairs tbody tr").first
        page.evaluate("scrollTo(0, 0)")
        if report == shop:
            expect(first_pair).to_be_in_viewport(ratio=1)


@on_both_screens
def test_every_mark_names_its_own_pair(show, awkward, screen):
    page = show(awkward, screen)
    names = page.locator("#matrix a").all_text_contents()
    assert len(names) == 10
    for row, name in enumerate(names):
        for column, square in enumerate(page.locator(".row").nth(row).locator("button").all()):
            square.tap() if screen == "phone" else square.hover()
            assert text(page, "readout").startswith(f"{names[column]} + {name}: ")
            assert min(square.bounding_box()[side] for side in ("width", "height")) >= 24
    for name, link in zip(names, page.locator("#matrix a").all(), strict=True):
        link.tap() if screen == "phone" else link.click()
        assert chosen(page)[0].startswith(name.removesuffix("…"))


def test_a_swipe_over_a_chart_scrolls_the_page(show, awkward):
    page = show(awkward, "phone")
    screen = page.context.new_cdp_session(page)
    for mark in (page.locator("#matrix button").nth(20), page.locator(".bars").first):
        mark.evaluate("mark => mark.scrollIntoView({block: 'center'})")
        box, before = mark.bounding_box(), page.evaluate("scrollY")
        for kind, moved in [("touchStart", 0), ("touchMove", 50), ("touchMove", 150)]:
            finger = {"x": box["x"] + 5, "y": box["y"] + 5 + moved}
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("before => scrollY < before - 50", arg=before)


def test_a_turned_page_is_read_from_its_first_row(show, shop):
    page = show(shop, "phone")
    page.locator("#rules").get_by_role("button", name="Next").tap()
    expect(page.locator("#rules tbody tr").first).to_be_in_viewport(ratio=0.9)


def test_the_keyboard_reaches_all_that_the_mouse_does(show, shop):
    page = show(shop)
    page.fill("#search", "butter")
    n_targets = page.evaluate(
        """() => {
            const reacts = each => each.onclick || each.onmouseenter || each.oninput
                || each.matches("a, summary");
            const all = [...document.body.querySelectorAll("*")];
            window.unreached = new Set(all.filter(reacts));
            addEventListener("focusin", event => unreached.delete(event.target));
            document.querySelector("a").focus();
            return unreached.size;
        }"""
    )
    assert n_targets > 80
    for _ in range(n_targets):
        page.keyboard.press("Tab")
    assert page.evaluate("[...unreached].map(each => each.outerHTML)") == []
    page.locator("#matrix button").first.focus()
    assert "baskets with both" in text(page, "readout")
    page.locator("#pairs td a").first.press("Enter")
    expect(page.locator("#item h3")).to_be_focused()
    assert chosen(page) == ["bread"]


def test_search_forgives_but_never_mixes_items(show, shop):
    page = show(shop)
    for typed, name in {
        "CREME  FRAICHE ": "Crème fraîche",
        "baker's dozen": "Baker\u2019s  dozen",
        "smorrebrod": "Smørrebrød",
        "e\u0301clair": "éclair",
        "Butter": "butter",
    }.items():
        page.fill("#search", typed)
        assert chosen(page) == [name]
    assert page.locator("#matches button").all_text_contents() == ["butter milk"]
    assert all("butter" in f"{row[0]} + {row[1]}".split(" + ") for row in rows(page, "rules"))
    page.fill("#search", "milk but")
    assert chosen(page) == []
    page.press("#search", "Enter")
    assert chosen(page) == ["butter milk"]


def test_ham_is_not_hamburger_meat(show, shared):
    run = apriori_db.mine(shared / "data/groceries.csv", min_support="0.1%")
    page = show(run, min_confidence="50%")
    page.fill("#search", "ham")
    expected = [rule for rule in run.rules("50%") if "ham" in rule.antecedent + rule.consequent]
    assert len(rows(page, "rules")) == len(expected) == 107


def test_names_sort_as_people_expect(show):
    names = ["apple", "éclair", "tea 9", "Tea 10", "Zinfandel"]
    page = show(apriori_db.mine([[name, "zz"] for name in names], min_count=1), min_confidence=1)
    for expected in (names, names[::-1]):
        press(page, "rules", "If")
        assert [row[0] for row in rows(page, "rules")] == expected


def test_after_back_the_search_box_and_the_tables_agree(show, shop):
    page = show(shop)

    def assert_shows(name):
        expect(page.locator("#search")).to_have_value(name)
        assert chosen(page) == [name] * bool(name)
        assert ("Rules for all items" in text(page, "rules")) == (not name)

    page.locator("#search").press_sequentially("ham")
    page.locator("#partners td a").first.click()
    page.get_by_role("link", name="For the auditor").click()
    page.goto("about:blank")
    for name in ("bread", "bread", "ham", ""):
        page.go_back()
        assert_shows(name)
    page.go_forward()
    page.reload()
    assert_shows("ham")


def test_users_text_stays_text(show, awkward):
    page = show(awkward)
    whole = {*AWKWARD[:3], "␛[31mred\ufffd", *AWKWARD[4:6], *AWKWARD[8:]}
    assert {row[0] for row in rows(page, "rules")} == whole | {"W" * 100 + "…", "x" * 96 + "…"}
    assert rows(page, "near-misses") == [["<svg onload=alert(1)>", "1", "1"]]
    assert "</title><script>alert(1)</script>␛" in page.title()
    assert re.search("<i>shop.sqlite.*item <> '<img src=x>'", text(page, "origin"))
    page.fill("#search", "<b>unknown")
    assert "“<b>unknown”" in text(page, "matches")
    assert b"\x1b" not in awkward.read_bytes()


def test_a_name_that_is_written_from_the_right_keeps_its_place(show, awkward):
    page = show(awkward)
    page.fill("#search", AWKWARD[4])
    page.fill("#other", AWKWARD[5])
    first, second = (name.bounding_box() for name in page.locator("#fate b bdi").all())
    assert first["x"] + first["width"] < second["x"]
