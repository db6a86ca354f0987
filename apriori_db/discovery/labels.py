"""Finding the items' names: on the line, or a few keys away."""

from apriori_db.discovery import hints
from apriori_db.discovery.tables import Column, Found


def label_of(item: Column) -> Found | None:
    if item.is_wordy and not item.link and item.name in hints.LABEL:
        return None
    own: list[Found] = [((), c) for c in item.table if c is not item and _names_the_item(c, item)]
    for n_steps in 1, 2, 3:
        beyond = item.beyond(n_steps, is_nearly_as_fine)
        if (
            found := [(path, c) for path, c in beyond if _could_be_label(c) and c.chance < 0.1]
            + own
        ):
            return max(found, key=lambda each: (each[1].name in hints.LABEL, _is_short(each[1])))
    return None


def is_nearly_as_fine(key: Column) -> bool:
    """A variant takes its product's name, but a product does not take its category's."""
    assert key.link
    if key.link.table.name in hints.GROUPING or key.link.table.name in hints.PERSON:
        return False
    return len(key.counts) * 8 >= len(key.values) and len(key.counts) > 1


def _could_be_label(column: Column) -> bool:
    if column.link or column.filled < 0.8 or column.name in hints.PERSON:
        return False
    return column.is_wordy or (column.name in hints.LABEL and not column.numbers)


def _names_the_item(label: Column, item: Column) -> bool:
    if not _could_be_label(label):
        return False
    if item.is_unique:
        return label.name in hints.LABEL and label.is_unique
    return item.determines(label, 0.7) and label.determines(item, 0.5)


def _is_short(column: Column) -> bool:
    return column.mostly(lambda value: len(value) <= 60)
