"""A folder of files, or a workbook's sheets, as a store whose tables they are."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice

from sqlalchemy import StaticPool, create_engine

from apriori_db.databases.connect import explained
from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import as_text
from apriori_db.sources.files.scratch import Scratch, connect, quoted
from apriori_db.sources.files.sums import noting_sums
from apriori_db.sources.files.tables import Table, Tables
from apriori_db.sources.files.uses import uses_in
from apriori_db.sources.lines import Catalog, Guide, Sink, Source
from apriori_db.sources.selection import LINES, Selection
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import Watch

logger = logging.getLogger(__name__)


class FileStore(Source):
    """Copies the tables into a temporary SQLite database, and reads that as any other store."""

    tidies = True

    def __init__(
        self,
        tables: Mapping[str, Table],
        selection: Selection,
        place: str,
        watch: Watch,
        guide: Guide,
        held: ExitStack,
    ) -> None:
        driver = held.enter_context(closing(connect()))
        given = selection.roles
        sql = (selection.query, selection.where, given.get("by"), given.pop("amount", None))
        uses = uses_in([each for each in sql if each])
        keys = [name.rpartition(".")[2] for name in (*selection.basket, *given.values())]
        owners = _owners(tables)
        watch.stage("Copying the tables")
        for name, table in tables.items():
            scratch = Scratch(replace(table, place=f"{name} in {place}"), uses, watch)
            types = scratch.types(table.header, keys)
            for column in table.header:
                # As text on both sides, or SQLite would join 7 to 007.
                if (owner := owners.get(column.casefold())) and column.casefold() not in uses.named:
                    types[column] = "TEXT"
                if owner and owner != name:
                    types[column] += f" REFERENCES {quoted(owner)} ({quoted(column)})"
            with explained(SourceError, f"Cannot copy {name} in {place}"):
                scratch.load(driver, name, types)
        engine = create_engine("sqlite://", creator=lambda: driver, poolclass=StaticPool)
        self._store = StoreSource(engine, replace(selection, encoding=None), place, watch, guide)
        self.description = place
        self.selection = replace(self._store.selection, encoding=selection.encoding)

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        with noting_sums(self, sink) as noted:
            return self._store.read(noted, watch)


def names_other_tables(selection: Selection, tables: Iterable[str]) -> bool:
    """Tell whether an option reaches for one of these tables, by a dot or in its SQL."""
    said = " ".join(
        [
            *selection.basket,
            *selection.roles.values(),
            *selection.join,
            selection.where or "",
            selection.query or "",
        ]
    )
    names = "|".join(re.escape(name) for name in tables if name.casefold() != LINES) or "$^"
    return bool(re.search(rf'(?i)\b(from|join)\s+["`\[]?({names})\b|\b({names})["`\]]?\.', said))


def readable_tables(tables: Tables, selection: Selection) -> Iterator[tuple[str, Table]]:
    """Read each as a plain table. Notes and the like are left out, unless they are asked for."""
    plain = Selection(layout="lines", encoding=selection.encoding, separator=selection.separator)
    plain = replace(plain, quotes=selection.quotes, null=selection.null)
    for name, read in tables.items():
        is_lines = name.casefold() == (selection.table or "").casefold()
        own = replace(
            plain, skip=selection.skip, header=selection.header, fill_down=selection.fill_down
        )
        try:
            yield name, read(own if is_lines else plain)[0]
        except SourceError as error:
            if is_lines or names_other_tables(selection, [name]):
                raise
            logger.warning("Left out %s. %s", name, getattr(error, "cause", error))


def _owners(tables: Mapping[str, Table]) -> dict[str, str]:
    """Find the keys: each the first column of just one table in which its first values differ."""
    found: dict[str, list[str]] = {}
    for name, table in tables.items():
        first = table.header[0]
        for batch in islice(table.read([first]), 1):
            if len(as_text(batch[first]).unique()) == len(batch) and first.casefold() != "id":
                found.setdefault(first.casefold(), []).append(name)
    return {column: names[0] for column, names in found.items() if len(names) == 1}
