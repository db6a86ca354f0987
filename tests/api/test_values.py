"""Options as a notebook has them at hand: NumPy's numbers, numbered columns and the like."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import apriori_db
from tests.harness.support import counts

LINES = pd.DataFrame([(0, 7, "2024-01-05"), (1, 7, "2024-01-05"), (1, 8, "2024-01-06")])


def test_numbers_name_columns_runs_and_items():
    run = apriori_db.mine(
        LINES,
        basket=1,
        item=0,
        date=2,
        time_zone=ZoneInfo("Europe/Paris"),
        min_count=np.int64(1),
        prune=np.False_,
    )
    assert counts(run) == {("0",): 1, ("1",): 2, ("0", "1"): 1}
    assert apriori_db.open_ledger().run(np.int64(run.id)).id == run.id
    assert {each.items for each in run.itemsets(containing=0)} == {("0",), ("0", "1")}
    assert [each.items for each in run.itemsets(containing=np.arange(2))] == [("0", "1")]
    assert list(run.diff(run, containing=None)) == list(run.diff(run))


@pytest.mark.parametrize(
    "wrong", [{"item": ["0"]}, {"item": LINES[0]}, {"where": LINES[0] > 0}, {"offers": True}]
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(wrong):
    with pytest.raises(apriori_db.UsageError, match=f"{next(iter(wrong))}`? takes"):
        apriori_db.mine(LINES, **{"basket": 1, "item": 0, "min_count": 1, **wrong})
