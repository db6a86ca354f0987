"""A table of lines as a source: picks each role's column and hands them over in batches."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from apriori_db.errors import SourceError
from apriori_db.sources.files.sql import Scratch
from apriori_db.sources.files.tables import Columns, Lines, find_column
from apriori_db.sources.lines import (
    BATCH_LINES,
    Batch,
    Catalog,
    Guide,
    Sink,
    Source,
    batch_of,
    composite_key,
    tidy,
)
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch


class LinesSource(Source):
    def __init__(
        self,
        lines: Lines,
        selection: Selection,
        place: str,
        watch: Watch,
        guide: Guide,
        *,
        tidies: bool,
    ) -> None:
        self._lines, self.description, self.tidies = lines, place, tidies
        self._guide = guide
        if guide.always:
            selection = self._chosen(selection, watch)
        self.selection = self._with_columns(selection, watch)

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        chosen = self.selection
        keys = chosen.basket if chosen.layout == "lines" else ("basket",)
        named = {"item": chosen.item or "item", "label": chosen.label, "category": chosen.category}
        roles = {role: name for role, name in named.items() if name}
        group = self._group_column()
        names = [*keys, *roles.values(), *([group] if group else [])]
        computes_group = bool(chosen.by) and not group
        if chosen.where is not None or chosen.query is not None or computes_group:
            chunks = self._scratch(chosen, watch).select(names, with_group=computes_group)
        else:
            chunks = self._lines.read([self._lines.header.index(name) for name in names])

        def batches() -> Iterator[Batch]:
            # Each small chunk is joined at once, while its texts are in the processor's cache.
            for columns in chunks:
                watch.check()
                rest = zip([*roles, "group"], columns[len(keys) :], strict=False)
                yield batch_of(basket=self._keys(columns[: len(keys)]), **dict(rest))

        for batch in _merged(batches()):
            sink(batch)
        return Catalog()

    def _keys(self, parts: Columns) -> list[str]:
        if len(parts) == 1:
            return parts[0]
        rows = list(zip(*parts, strict=True))
        keys = {
            row: composite_key(list(map(tidy, row)) if self.tidies else row) for row in set(rows)
        }
        return list(map(keys.__getitem__, rows))

    def _column(self, name: str) -> str:
        return self._lines.header[find_column(name, self._lines.header, self.description)]

    def _group_column(self) -> str | None:
        try:
            return self.selection.by and self._column(self.selection.by)
        except SourceError:
            return None  # It is an expression, or SQL will say what is wrong with it.

    def _with_columns(self, given: Selection, watch: Watch) -> Selection:
        """Settle the basket and item columns, and spell each column as the header does."""
        if given.layout != "lines":
            return given
        basket = given.basket or ((self._lines.basket,) if self._lines.basket else ())
        named = chosen = replace(given, basket=basket, item=given.item or self._lines.item)
        if not (named.basket and named.item):
            chosen = self._chosen(named, watch)
        if chosen.query:
            return chosen
        return replace(
            chosen,
            basket=tuple(map(self._column, chosen.basket)),
            item=chosen.item and self._column(chosen.item),
            label=chosen.label and self._column(chosen.label),
            category=chosen.category and self._column(chosen.category),
        )

    def _chosen(self, given: Selection, watch: Watch) -> Selection:
        with self._scratch(given, watch).for_discovery() as connection:
            chosen = self._guide.choose(connection, given, self.description)
        return replace(chosen, table=given.table, layout=given.layout)

    def _scratch(self, selection: Selection, watch: Watch) -> Scratch:
        return Scratch(self._lines, selection, self.description, watch, tidies=self.tidies)


def _merged(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Join small batches into ones of full size."""
    while True:
        parts, size = [], 0
        while size < BATCH_LINES and (batch := next(batches, None)) is not None:
            parts.append(batch)
            size += len(batch)
        if not parts:
            return
        yield pa.concat_batches(parts)
