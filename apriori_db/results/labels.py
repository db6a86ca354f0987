"""Items as people read them: by their labels, and with the item where several share a label."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import func, select, union

from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.registers import in_edition

LABEL_COLUMNS = {
    "items": "labels",
    "antecedent": "antecedent_labels",
    "consequent": "consequent_labels",
    "item": "label",
    "item_a": "label_a",
    "item_b": "label_b",
    "offer": "offer_label",
}
"""The columns that hold items, and the column with the labels of each."""
_MOST_LISTED = 1000

Name = tuple[str, str]
"""An item and its label."""


def readable_names(names: Iterable[Name], runs: Iterable[StoredRun] = ()) -> dict[Name, str]:
    """Render each name. Its label may be shared with another of them, or with any item of a run."""
    asked = set(names)
    known, labels = set(asked), {label for item, label in asked if label != item}
    for run in runs if labels else ():
        known.update(_names_with(run, labels))
    n_items = Counter(label for _, label in known)
    return {
        (item, label): f"{label} ({item})" if n_items[label] > 1 and label != item else label
        for item, label in asked
    }


def joined(names: Iterable[str]) -> str:
    return " + ".join(names)


def _names_with(run: StoredRun, labels: Collection[str]) -> Sequence[Name]:
    """Ask the ledger for a few labels, which is far quicker than loading every item."""
    if len(labels) > _MOST_LISTED:
        return list(zip(run.universe.texts, run.universe.labels, strict=True))
    rows, register, record = schema.run_items.c, schema.register_items.c, run.record
    queries = [
        select(own.item, label).where(is_ours, label.in_(labels))
        for own, is_ours in [
            (rows, rows.run_id == run.run_id),
            (register, in_edition(record.register_id, record.edition or 0)),
        ]
        for label in [func.coalesce(own.label, own.item)]
    ]
    with run.reading() as connection:
        return [(item, label) for item, label in connection.execute(union(*queries))]
