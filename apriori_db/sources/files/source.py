"""A table of lines as a source: picks each role's column and hands them over in batches."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from apriori_db.errors import UsageError
from apriori_db.sources.files.columns import as_name, decoded, key_column
from apriori_db.sources.files.roles import EXPRESSIONS, ROLES, TYPED, roles_given
from apriori_db.sources.files.sql import FileSql
from apriori_db.sources.files.tables import Lines, find_column
from apriori_db.sources.lines import Catalog, Guide, Sink, Source, tidy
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
        if selection.join:
            raise UsageError(
                f"--join names no other table of {place}. Leave it out, or give a folder or a "
                "workbook that holds both tables."
            )
        self._lines, self.description, self.tidies = lines, place, tidies
        self._guide = guide
        if selection.layout == "lines":
            basket = selection.basket or ((lines.basket,) if lines.basket else ())
            selection = replace(selection, basket=basket, item=selection.item or lines.item)
        if guide.always or (
            selection.layout == "lines" and not (selection.basket and selection.item)
        ):
            selection = self._chosen(selection, watch)
        self.selection = self._as_in_header(selection)

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        chosen = self.selection
        keys = chosen.basket if chosen.layout == "lines" else ("basket",)
        given = {"item": "item", **roles_given(chosen)}
        computed = {option: sql for option, sql in given.items() if self._is_sql(option, sql)}
        plain = {option: name for option, name in given.items() if option not in computed}
        names = [*keys, *(name if chosen.query else self._column(name) for name in plain.values())]
        if computed or chosen.where is not None or chosen.query is not None:
            batches = self._sql(chosen, watch).select(names, computed)
        else:
            batches = self._lines.read(names)
        for columns in batches:
            watch.check()
            batch = {"basket": key_column(columns[: len(keys)], tidies=self.tidies)}
            for option, column in zip([*plain, *computed], columns[len(keys) :], strict=True):
                batch[ROLES[option]] = decoded(column) if option in TYPED else as_name(column)
            sink(pa.record_batch(batch))
        return Catalog()

    def _column(self, name: str) -> str:
        return self._lines.header[find_column(name, self._lines.header, self.description)]

    def _is_sql(self, option: str, given: str) -> bool:
        columns = {tidy(name).casefold() for name in self._lines.header}
        return option in EXPRESSIONS and tidy(given).casefold() not in columns

    def _as_in_header(self, chosen: Selection) -> Selection:
        if chosen.layout != "lines" or chosen.query:
            return chosen
        columns: dict[str, Any] = {
            option: self._column(name)
            for option, name in roles_given(chosen).items()
            if option not in EXPRESSIONS
        }
        return replace(chosen, basket=tuple(map(self._column, chosen.basket)), **columns)

    def _chosen(self, given: Selection, watch: Watch) -> Selection:
        with self._sql(given, watch).for_discovery() as connection:
            chosen = self._guide.choose(connection, given, self.description)
        return replace(chosen, table=given.table, layout=given.layout)

    def _sql(self, selection: Selection, watch: Watch) -> FileSql:
        return FileSql(self._lines, selection, self.description, watch, tidies=self.tidies)
