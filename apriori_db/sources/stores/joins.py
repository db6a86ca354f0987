"""The joins that bring other tables' columns to a line."""

from collections.abc import Iterable

from sqlalchemy import FromClause, and_, select

from apriori_db.databases.statements import Expression
from apriori_db.sources.stores.names import Names
from apriori_db.sources.stores.paths import Path, Reached


class Joins:
    """Each table is joined with its columns renamed, so that a bare name stays the line's own."""

    def __init__(self, names: Names, rows: FromClause, wanted: Iterable[Reached]) -> None:
        needed: dict[Path, list[str]] = {(): []}
        for each in wanted:
            for step, link in enumerate(each.path):
                needed[each.path[:step]] += link.columns
                needed.setdefault(each.path[: step + 1], list(link.keys))
            needed[each.path].append(each.column)
        self.tables: dict[Path, FromClause] = {(): rows}
        self._own = {name: names.comparable(rows.c[name]) for name in needed[()]}
        for number, (path, columns) in enumerate(needed.items()):
            if path:
                own = {name: names.comparable(path[-1].table.c[name]) for name in columns}
                renamed = (values.label(_renamed(path, name)) for name, values in own.items())
                self.tables[path] = select(*renamed).subquery(f"joined_{number}")

    def column(self, path: Path, name: str) -> Expression:
        return self.tables[path].c[_renamed(path, name)] if path else self._own[name]

    def onto(self, rows: FromClause, wanted: Iterable[Reached], n_joined: int = 0) -> FromClause:
        """Join the tables on the way to some columns, but for the first `n_joined` on each way."""
        steps = {each.path[: n + 1] for each in wanted for n in range(n_joined, len(each.path))}
        for path in filter(steps.__contains__, self.tables):
            pairs = zip(path[-1].keys, path[-1].columns, strict=True)
            # With the key on the left, SQLite compares by the collation under which it is unique.
            equal = (self.column(path, key) == self.column(path[:-1], own) for key, own in pairs)
            rows = rows.outerjoin(self.tables[path], and_(*equal))
        return rows


def _renamed(path: Path, column: str) -> str:
    return f"{path[-1].table.name[:20]}.{column}"  # Postgres cuts a long name short.
