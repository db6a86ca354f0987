"""The options that name a column, and the role under which each is handed over."""

from apriori_db.sources.files.uses import uses_in
from apriori_db.sources.selection import Selection

ROLES = {role: role for role in ("item", "label", "category", "date", "amount", "customer")}
ROLES["by"] = "group"
EXPRESSIONS = ("by", "amount")
"""These may be SQL instead of a column's name."""
TYPED = ("date", "amount")
"""These keep their type, where the format has one. The others are names."""


def roles_given(selection: Selection) -> dict[str, str]:
    return {option: name for option in ROLES if (name := getattr(selection, option))}


def columns_named(selection: Selection) -> list[str]:
    return [*selection.basket, *roles_given(selection).values()]


def only_measured(selection: Selection) -> set[str]:
    """Give the columns, in folded case, whose size matters and not how it is written."""
    given = roles_given(selection)
    amount = given.pop("amount", "")
    uses = uses_in([selection.where or "", amount])
    names = {name.casefold() for name in (*selection.basket, *given.values())}
    return (uses.as_number | {amount.casefold()}) - names if selection.item else set()
