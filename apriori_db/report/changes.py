"""What changed since the job's earlier run."""

from typing import Any

import numpy as np
from sqlalchemy import func, select

from apriori_db.audit.diff import diff
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.schema import runs
from apriori_db.mining.levels import Positions
from apriori_db.report.columns import Columns, listed
from apriori_db.report.text import visible
from apriori_db.results.labels import readable_names
from apriori_db.results.ranking import is_significant

MAX_CHANGES = 100


def earlier_run(run: StoredRun) -> StoredRun | None:
    """Find the job's last complete run before this one, of the same group or period."""
    record = run.record
    if record.job is None:
        return None
    query = select(func.max(runs.c.run_id)).where(
        runs.c.job == record.job,
        runs.c.unit_id < record.unit_id,
        runs.c.status == "complete",
        runs.c.by_value == record.by_value,
    )
    with run.reading() as connection:
        found = connection.scalar(query)
    return None if found is None else StoredRun(run.database, found)


def changes_since(earlier: StoredRun, run: StoredRun) -> dict[str, Any]:
    """Give the head of four lists of items and pairs, each with the greatest change first."""
    rows = diff([earlier], [run], {"max_size": 2, "sort": "rise"}).to_arrow()
    before, now, chances = (rows[name].to_numpy() for name in ("support_a", "support_b", "p_value"))
    kinds, is_sure = rows["change"].to_numpy(), is_significant(chances, len(rows), {})
    places = {
        "rose": np.flatnonzero(now > before),
        "fell": np.flatnonzero(now < before)[::-1],
        "appeared": np.flatnonzero(kinds == "appeared"),
        "vanished": np.flatnonzero(kinds == "vanished")[::-1],
    }

    def head(own: Positions) -> Columns:
        shown = rows.take(own)
        items, labels = shown["items"].to_pylist(), shown["labels"].to_pylist()
        itemsets = [list(zip(*each, strict=True)) for each in zip(items, labels, strict=True)]
        names = readable_names((name for each in itemsets for name in each), [earlier, run])
        return {
            "ids": [[run.universe.ids.get(item) for item in each] for each in items],
            "names": [[visible(names[name]) for name in each] for each in itemsets],
            "may_be_chance": (~is_sure[own]).tolist(),
            **listed(shown, ["count_a", "count_b", "support_a", "support_b"]),
        }

    return {
        name: {"total": len(own), "rows": head(own[:MAX_CHANGES])} for name, own in places.items()
    }
