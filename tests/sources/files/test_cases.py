"""Faults that users of other miners have met when reading files, mined end to end."""

import re
import shlex
from pathlib import Path

import pytest

import apriori_db
from apriori_db.errors import SourceError, UsageError
from tests.harness.support import cli, counts
from tests.sources.files.test_formats import LINES, ROWS, saved

AB = {("a",): 2, ("b",): 2}


@pytest.mark.parametrize(
    ("text", "support", "n_baskets", "expected"),
    [
        ("a,b,\na,,\nc,,\n", 0.3, 3, {("a",): 2, ("b",): 1, ("c",): 1, ("a", "b"): 1}),
        ("a,b\na,b\nc\n", 0.6, 3, AB | {("a", "b"): 2}),
        ("a,a,b\na,b\nc\n", 0.5, 3, AB | {("a", "b"): 2}),
        ("a\nb\nc\n", 0.5, 3, {}),
        ("007,x\n7,x\n007,y\n", 0.6, 3, {("007",): 2, ("x",): 2}),
        (
            '"a,b",c\n"a,b",c\na,"b,c"\n',
            0.3,
            3,
            {("a,b",): 2, ("c",): 2, ("a",): 1, ("b,c",): 1, ("a,b", "c"): 2, ("a", "b,c"): 1},
        ),
        ('["a","b","c"]\n["a",null,null]\n["b",NaN,NaN]\n', 0.6, 3, AB),
    ],
)
def test_baskets_with_no_options(text, support, n_baskets, expected):
    run = apriori_db.mine(saved(text, "data.txt"), min_support=support)
    assert (run.n_baskets, run.n_rows_dropped, counts(run)) == (n_baskets, 0, expected)


def test_the_example_of_the_manual():
    page = (Path(__file__).parents[3] / "docs/files.md").read_text()
    content, session = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    saved(content, "orders.csv")
    typed, *shown = session.splitlines()
    stopped = cli(*shlex.split(typed)[2:])
    assert stopped.stderr.replace(f"{Path.cwd()}/", "").splitlines() == shown
    assert cli(*shlex.split(shown[1])[1:]).exit_code == 0
    run = apriori_db.open_ledger().run()
    assert (run.n_baskets, counts(run)["Latte", "Scone"]) == (3, 2)


def test_a_quantity_is_not_a_count():
    path = saved("basket,item,qty\n1,a,5\n2,a,1\n2,b,3\n3,b,2\n")
    assert counts(apriori_db.mine(path, basket="basket", item="item", min_support=0.6)) == AB


def test_a_header_is_not_a_basket():
    run = apriori_db.mine(saved("order,item\n1,a\n1,b\n2,a\n"), min_support=0.5)
    assert (run.n_baskets, counts(run)) == (2, {("a",): 2, ("b",): 1, ("a", "b"): 1})


def test_layouts_share_a_fingerprint():
    lines = apriori_db.mine(saved(LINES), basket="order", item="item", min_count=1, no_null=True)
    assert apriori_db.mine(saved(ROWS), min_count=1, no_null=True).fingerprint == lines.fingerprint


def test_a_failed_import_leaves_its_name_free():
    with pytest.raises(SourceError, match="encoding"):
        apriori_db.import_dataset(saved(b"a,b\n" * 150_000 + b"\xff\n"), name="sales")
    apriori_db.import_dataset(saved(ROWS), name="sales", no_null=True)
    assert apriori_db.mine(dataset="sales", min_count=1).n_baskets == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "wide"}, "lines, baskets"),
        ({"null": "NA", "no_null": True}, "not both"),
        ({"separator": "::"}, "one character"),
        ({"split": ",", "label": "item"}, "describes one item"),
    ],
)
def test_options_that_cannot_be_met(options, message):
    with pytest.raises(UsageError, match=message):
        apriori_db.mine(saved(LINES), min_count=1, **options)
