"""The first step from an item to its label or category, where the store declares no key."""

import logging
from dataclasses import replace

from sqlalchemy import FromClause, String, case, cast, func, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.errors import SourceError
from apriori_db.sources.stores.names import Link, Names, column_of, has_column

log = logging.getLogger(__name__)
_SAMPLED_LINES = 500


def namesake_link(names: Names, lines: FromClause, item: str, target: TableClause) -> Link | None:
    """Lead to a unique column of the item's name, in the target or in one other table."""

    def link_to(table: TableClause) -> Link:
        return Link(lines, (item,), table, (column_of(table, item),))

    if has_column(target, item) and names.is_unique(link_to(target)):
        return link_to(target)
    homes = _homes(names, item, target.schema)
    return link_to(homes[0]) if len(homes) == 1 else None


def guessed_link(names: Names, lines: FromClause, item: str, target: TableClause) -> Link | None:
    """Take the items to refer to the target's primary key, or else to its first column."""
    declared = names.primary_key(target.name, target.schema)
    link = Link(lines, (item,), target, declared or (target.c[0].name,))
    if len(link.keys) > 1 or has_column(target, item) or _homes(names, item, target.schema):
        return None
    if share_that_fits(names, link) <= 0.5 and not declared:
        return None
    log.info("No foreign key is declared; joining %s.", link)
    return link


def share_that_fits(names: Names, link: Link) -> float:
    """Try a guess on some lines, and refuse it if their values fit another column as well."""
    (own,), (key,), fits = link.columns, link.keys, {}
    values = select(cast(link.start.c[own], String)).limit(_SAMPLED_LINES)
    sample = set(names.connection.scalars(values)) - {None}
    for each in link.table.c:
        text = cast(names.comparable(each), String)
        found = case((text.in_(sample), text))
        counts = select(func.count(found.distinct()), func.count(found))
        fits[each.name] = names.connection.execute(counts).one()
    best: int = fits.pop(key)[0]
    for rival, (n_values, n_rows) in fits.items():
        # A column that fits as a key does may have lost some values, and still be the right one.
        if n_values and n_values >= (best / 2 if n_values == n_rows else best):
            raise SourceError(
                f"The values of {own!r} fit both {key!r} and {rival!r} of the table "
                f"{link.table.name!r}. Say which, as in {replace(link, keys=(rival,)).as_options()}"
            )
    return best / max(len(sample), 1)


def _homes(names: Names, item: str, schema: str | None) -> list[TableClause]:
    """List the tables whose primary key has the item's name."""
    return [
        names.load(name, schema)
        for name in names.tables(schema)
        if "apriori_" not in name
        and [key.casefold() for key in names.primary_key(name, schema)] == [item.casefold()]
    ]
