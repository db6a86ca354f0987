"""Recognising the dates, flags and statuses that mark an order or a line as void."""

from sqlalchemy import select

from apriori_db.discovery import hints
from apriori_db.discovery.tables import Column

_MOST_STATUSES = 40
_YES = {"1", "true", "t", "yes", "y", "ja", "j", "oui", "si", "sí", "da", "x"}


def is_void_date(column: Column) -> bool:
    is_date = column.is_moment or (column.name in hints.MOMENT and not column.counts)
    return is_date and _is_flag(column)


def void_values(column: Column, is_of_goods: bool) -> dict[str, str]:
    """Map each value that marks a void row to its wording, which a lookup table may hold."""
    if _is_flag(column) and column.name not in hints.QUANTITY and not column.is_amount:
        return {value: value for value in _all_values(column) if _says_yes(value)}
    is_status = column.name in hints.STATUS
    if is_of_goods and not is_status:  # Such as "noise cancelling".
        return {}
    if len(column.counts) > _MOST_STATUSES or column.is_moment or column.name in hints.PERSON:
        return {}
    if column.link:
        return {
            code: wording
            for codes in column.beside
            if (codes.name,) == column.link.keys and len(codes.values) <= _MOST_STATUSES
            for words in column.beside
            for code, wording in zip(codes.values, words.values, strict=True)
            if _says_void(wording)
        }
    if column.numbers or (column.name in hints.LABEL and not is_status):
        return {}
    void = {value: value for value in _all_values(column) if _says_void(value)}
    # Outside a status, "draft" alone says where an order came from, or how beer is served.
    return void if is_status or any(value not in hints.DRAFT for value in void) else {}


def _all_values(column: Column) -> list[str]:
    """List the values in the whole table, if there are few."""
    query = select(column.table.as_text(column.name)).distinct().limit(_MOST_STATUSES + 1)
    values = [value for (value,) in column.table.fetch(query)]
    return sorted(filter(None, values)) if len(values) <= _MOST_STATUSES else []


def _is_flag(column: Column) -> bool:
    return column.name in hints.VOID and column.name not in hints.NOT_QUITE


def _says_void(value: str) -> bool:
    return len(value.split()) <= 3 and value in hints.VOID and value not in hints.NOT_QUITE


def _says_yes(value: str) -> bool:
    return value.strip().casefold() in _YES or _says_void(value)
