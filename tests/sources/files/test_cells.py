"""--split, and tables whose lines are spread over columns or rows."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apriori_db.errors import SourceError
from apriori_db.sources.cells import Quantities, split_cells
from tests.sources.files.test_formats import read, saved


def split(cells, separator=",", quantities=None):
    rows, items = split_cells(pa.array(cells, pa.string()), separator, quantities or Quantities())
    return list(zip(rows.tolist(), items.to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("a, b,", "a|b"),
        ("2 x Milk, Scone, 3 x Tea", "Milk|Scone|Tea"),
        ("Latte (large, oat), Jam :(, Tea", "Latte (large, oat)|Jam :(|Tea"),
        ("2x Tea, 0 x Jam", "Tea"),
        ("Tea=2, Jam = 1.5, Ale x2, Oil=0", "Tea|Jam|Ale"),
        ("Canvas 20 x 30, 4x4 toy, Xbox 360, Size X 2", "Canvas 20 x 30|4x4 toy|Xbox 360|Size X 2"),
        ('"Milk, whole", 12" pan', 'Milk, whole|12" pan'),
        ("[A1] Tea, [B2] Jam [big]", "[A1] Tea|[B2] Jam [big]"),
        ("(Large) Tea, Jam (hot)", "(Large) Tea|Jam (hot)"),
        ('["a,b", 7, 1.50, null, "007"]', "a,b|7|1.50|007"),
        ("""('a', "it's")""", "a|it's"),
        ('{a,"b, c"}', "a|b, c"),
        ('[{"id": 1, "Product ID": 7, "name": "Tea"}, {"id": 2, "product_id": 8}]', "7|8"),
        ('[{"izdelek": "Čaj", "kos": 2}]', "Čaj"),
        ("[]", ""),
        (None, ""),
    ],
)
def test_a_cell(cell, items):
    assert split(["z", cell]) == [(0, "z"), *((1, item) for item in items.split("|"))]


def test_where_every_item_has_its_quantity_only_that_starts_one():
    found = split(["2 x Milk, whole", "", "2 x Milk, whole, 1 x Tea,"])
    assert found == [(0, "Milk, whole"), (1, ""), (2, "Milk, whole"), (2, "Tea")]


def test_a_cell_is_not_read_two_ways_in_two_batches():
    seen = Quantities()
    split(["1 x Milk, whole"], quantities=seen)
    assert split(["2 x Milk, whole"], quantities=seen) == [(0, "Milk, whole")]
    assert split(["Tea", "2 x Jam, 3 x Tea"], quantities=seen) == [
        (0, "Tea"),
        (1, "Jam"),
        (1, "Tea"),
    ]
    with pytest.raises(SourceError, match="how many items '2 x Milk, whole'"):
        split(["2 x Milk, whole"], quantities=seen)


def test_an_object_with_no_clear_item_is_refused():
    with pytest.raises(SourceError, match="which field"):
        split(['[{"a": "x", "b": "y"}]'])


@settings(derandomize=True)
@given(
    st.lists(st.lists(st.text("ab é7", min_size=1).map(str.strip).filter(bool), min_size=1)).filter(
        bool
    ),
    st.sampled_from([",", " | ", "\n"]),
)
def test_joined_items_come_apart(baskets, separator):
    expected = [(row, item) for row, basket in enumerate(baskets) for item in basket]
    assert split(list(map(separator.join, baskets)), separator) == expected


@pytest.mark.parametrize("key_repeats", [False, True])
def test_an_order_is_carried_across_batches_with_its_status(monkeypatch, key_repeats):
    monkeypatch.setattr("apriori_db.sources.files.tables.BATCH_LINES", 100)
    rows = [
        f"{n // 7},{n % 2 * 'paid' or 'void'},p{n}"
        if n % 7 == 0
        else f"{n // 7 if key_repeats else ''},,p{n}"
        for n in range(1400)
    ]
    path = saved("\n".join(["order,status,item", *rows]))
    found = read(path, basket=("order",), item="item", fill_down=True, where="status = 'paid'")
    assert found == {str(k): {f"p{7 * k + n}" for n in range(7)} for k in range(1, 200, 2)}


def test_each_part_of_a_key_is_carried_down():
    path = saved("day,no,item\nMon,1,a\n,,b\n,2,c\nTue,1,d\n,,e\n")
    found = read(path, basket=("day", "no"), item="item", fill_down=True)
    assert found == {"Mon|1": {"a", "b"}, "Mon|2": {"c"}, "Tue|1": {"d", "e"}}


def test_item_columns_leave_the_others_to_sql():
    path = saved("no,first,paid,second\n1,a,y,b\n2,c,n,\n3,,y,a\n")
    options = {"item_columns": ("first", "SEC*"), "where": "paid = 'y'"}
    assert (
        read(path, basket=("no",), **options)
        == read(path, **options)
        == {"1": {"a", "b"}, "3": {"a"}}
    )


def test_arff_names_the_values_of_a_nominal_attribute():
    head = "@relation r\n@attribute 'a, b' numeric\n@attribute total {low,'very high'}\n@data\n"
    found = read(saved(head + "2,'very high'\n0,?\n{0 1}\n", "a.arff"))
    assert found == {"1": {"a, b", "total=very high"}, "2": {"a, b", "total=low"}}
    with pytest.raises(SourceError, match="does not fit its 2 attributes"):
        read(saved(head + "1\n", "a.arff"))


def test_spmf_utilities_and_sequence_marks_are_no_items():
    expected = {"1": {"1", "2"}, "2": {"3"}}
    for text in ("1 2:9:4 5\n3:7:7\n", "<0> 1 -1 <1> 2 -1 -2\n<0> 3 -1 -2\n"):
        assert read(saved(text, "a.txt")) == expected
