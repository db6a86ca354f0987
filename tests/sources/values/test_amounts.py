import math
from decimal import Decimal
from fractions import Fraction
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from apriori_db.errors import SourceError
from apriori_db.sources.values.amounts import Amounts


def read(*batches, **options):
    amounts = Amounts(**options)
    arrays = [batch if isinstance(batch, pa.Array) else pa.array(batch) for batch in batches]
    for array in reversed(arrays):
        amounts.learn(array)
    converted = np.concatenate([amounts.convert(array) for array in arrays])
    assert converted.dtype == np.int64
    return converted.tolist()


def exactly(number):
    return math.floor(abs(Fraction(number)) * 10_000 + Fraction(1, 2)) * (-1 if number < 0 else 1)


def random_decimals(seed, most_digits):
    random = Random(seed)
    sizes = [10 ** random.randint(1, most_digits) for _ in range(500)]
    return [Decimal(random.randrange(-n, n)).scaleb(-random.randint(5, 6)) for n in sizes]


@pytest.mark.parametrize("seed", range(3))
def test_numbers_round_half_away_from_zero(seed):
    wide, narrow = random_decimals(seed, 18), random_decimals(seed, 15)
    assert read(wide) == read(list(map(str, wide))) == list(map(exactly, wide))
    assert read(list(map(float, narrow))) == list(map(exactly, narrow))


@pytest.mark.parametrize("pattern", ["-{}", "-${}", "$-{}", "({} €)", "EUR {}-", " \u2212{} kr. "])
@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\u202f,", "'.", "\u2019."])
def test_text_as_people_write_it(pattern, marks):
    numbers = random_decimals(pattern + marks, 18)
    positive = pattern.translate(str.maketrans("", "", "-\u2212()"))
    texts = pa.array(
        (pattern if number < 0 else positive).format(
            f"{abs(number):,f}".translate(str.maketrans(",.", marks))
        )
        for number in numbers
    )
    assert read(texts[:7], texts[7:], texts[:0]) == list(map(exactly, numbers))


@pytest.mark.slow
def test_floats_agree_with_postgres(new_postgres):
    import psycopg

    random = Random(1)
    floats = [
        random.randrange(-(10**6), 10**6) / 100 * random.choice([1, 3, 0.175, 1.075, 1 / 3])
        for _ in range(20_000)
    ]
    query = "SELECT round(x::numeric, 4) * 10000, x::numeric(12, 2)::money::text, "
    query += "x::numeric(12, 2) * 10000 FROM unnest(%s::float8[]) AS x"
    with psycopg.connect(new_postgres()) as connection:
        rounded, money, in_cents = zip(*connection.execute(query, [floats]), strict=True)
    assert read(floats) == list(rounded)
    assert read(money, written_by_people=False) == list(in_cents)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2.675, 0.00005, -0.00005, 1.15 * 0.175], [26750, 1, -1, 2013]),
        ([10**14 - 1, -3], [10**18 - 10_000, -30_000]),
        (pa.array([12345.67, 0.00005, None], pa.float32()), [123456700, 1, 0]),
        (pa.array([Decimal("0.99995")], pa.decimal32(5, 5)), [10_000]),
        (pa.array([Decimal("0.00005")], pa.decimal256(60, 40)), [1]),
        (["0.0000499999999999999999999999999999999"], [0]),
        (["2,-", "-2,--", "1.234,-", ",5"], [20_000, -20_000, 12_340_000, 5000]),
        (["2.-", "+2", "2.", "2-", "$.5"], [20_000, 20_000, 20_000, -20_000, 5000]),
        (["1e3", "5E-05", "1.234e+2", "1e-999", "1e\u22121"], [10**7, 1, 1_234_000, 0, 1000]),
        (["Rs.50", "Rs. 1,23,456.50"], [500_000, 1_234_565_000]),
        (["2 €", "EUR 2", "2"], [20_000] * 3),
        (["$2.20 CAD"], [22_000]),
        (pa.array(["2,20"], pa.string_view()), [22_000]),
    ],
)
def test_cases_worked_by_hand(values, expected):
    assert read(values) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [("2.5", 12_340), ("0.125", 12_340), ("2,5", 12_340_000), ("1.000.000", 12_340_000)],
)
def test_one_value_settles_the_mark_for_every_batch(other, expected):
    assert read(["1.234"], [7.5], [other])[0] == expected


def test_a_database_renders_decimals_with_a_point():
    assert read(["1.234", "5"], written_by_people=False) == [12_340, 50_000]
    for text in ("1,234", "$1.234"):
        with pytest.raises(SourceError, match="decimals or thousands"):
            read([text], written_by_people=False)


@pytest.mark.parametrize(
    "values", [[None, "", " \xa0", "NaN", "0"], [None, math.nan, 0.0], [None, 0], [None, "0"]]
)
def test_what_is_missing_counts_as_nothing(values):
    assert read(values, [None]) == [0] * (len(values) + 1)
    assert Amounts().missing(pa.array(values)).tolist() == [True] * (len(values) - 1) + [False]


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([["1.234", "5"]], r"'1\.234'.*decimals or thousands"),
        ([["1,234"]], "'1,234'.*decimals or thousands"),
        ([["2.50"], ["2,50"]], r"decimal marks: '2,50' and '2\.50'"),
        ([["$2"], ["2 €"]], r"currencies: '\$2' and '2 €'"),
        ([["$2 €"]], "currencies"),
        ([[math.inf]], "inf"),
        ([[-(10**14)]], "-100000000000000"),
        ([["1e999"]], "1e999"),
        ([[True]], "'true'"),
        ([[[1]]], "type list"),
    ],
)
def test_refusals(batches, message):
    with pytest.raises(SourceError, match=f"--amount .*{message}"):
        read(*batches)


@pytest.mark.parametrize(
    "text",
    [
        "free",
        "Infinity",
        "-",
        "$",
        ".",
        "SKU12",
        "3 kg",
        "5%",
        "1.2.3",
        "1,23.4",
        "12 34",
        "--2",
        "(2",
        "-2-",
        "1-2",
        "2020-12-25",
        "1e",
    ],
)
def test_text_that_is_no_number(text):
    with pytest.raises(SourceError, match="not a number"):
        read(["2.50", text])


@pytest.mark.parametrize(
    ("mark", "amounts"), [(",", [12_340, 50_000]), (".", [12_340_000, 50_000])]
)
def test_a_given_decimal_mark_settles_an_amount(mark, amounts):
    assert Amounts(decimal_mark=mark).convert(pa.array(["1,234", "5"])).tolist() == amounts


def test_an_amount_that_denies_the_given_decimal_mark_is_refused():
    with pytest.raises(SourceError, match=r"'1\.50'.*--decimal-mark ','"):
        Amounts(decimal_mark=",").convert(pa.array(["1,234", "1.50"]))
