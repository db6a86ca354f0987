"""A file's lines as the table `lines` of a scratch SQLite database, for the user's SQL."""

import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import cancellable, explained
from apriori_db.databases.sqlite import BACKEND, insert_rows, open_scratch
from apriori_db.databases.user_sql import one_expression, one_query
from apriori_db.errors import SourceError, suggest
from apriori_db.sources.files.tables import CHUNK_ROWS, Columns, Lines, find_column, texts_of
from apriori_db.sources.files.types import NUMBER, PLAIN_NUMBER, Uses, uses_in
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import LINES, Selection
from apriori_db.watch import Watch

logger = logging.getLogger(__name__)

_DISCOVERY_ROWS = 50_000
_NUMBER_LIKE = re.compile(r"[-+]?[0-9][0-9.,]*")


class Scratch:
    """Loads a table of lines into SQLite, and runs a selection's SQL on it. Good for one use."""

    def __init__(
        self, lines: Lines, selection: Selection, place: str, watch: Watch, *, tidies: bool
    ) -> None:
        self._lines, self._place, self._watch, self._tidies = lines, place, watch, tidies
        query, where = selection.query, selection.where
        self._query = None if query is None else self._sql(one_query(query, "--query"))
        self._where = None if where is None else self._sql(one_expression(where, "--where"))
        self._by = selection.by and self._sql(one_expression(selection.by, "--by"))

    @contextmanager
    def for_discovery(self) -> Iterator[Connection]:
        """Load every column, and every row that discovery may look at."""
        # It samples the first rows, and goes further only for what other columns say of a line.
        if len(self._lines.header) <= 2 and not self._query:
            self._lines = self._lines.first(_DISCOVERY_ROWS)
        uses = uses_in([sql for sql in (self._query, self._where) if sql])
        with self._loaded(self._types(self._lines.header, uses), uses, {}) as connection:
            yield connection

    def select(self, names: Sequence[str], *, with_group: bool) -> Iterator[Columns]:
        """Read some columns of the selected lines as they were written, and then --by."""
        by = self._by if with_group else None
        uses = uses_in([sql for sql in (self._query, self._where, by) if sql])
        header = self._lines.header
        everything = self._query and "*" in uses.named
        used = [name for name in header if everything or name.casefold() in uses.named]
        if self._query:
            keys = {name.casefold() for name in names}
            types, copies = self._types(used, uses, keys), {}
        else:
            types = self._types(used, uses)
            copies = {f"{name} as written": name for name in names}
        with self._loaded(types, uses, copies) as connection:
            source = f"({self._query}\n) AS {LINES}" if self._query else LINES
            if self._query:
                found = list(connection.exec_driver_sql(f"SELECT * FROM {source} LIMIT 0").keys())
                outputs = [found[find_column(name, found, "the query")] for name in names]
            else:
                outputs = [f"{name} as written" for name in names]
            terms = [*map(_quoted, outputs), *([f"({by}\n)"] if by else [])]
            sql = f"SELECT {', '.join(terms)} FROM {source} WHERE ({self._where or 1}\n)"
            cursor = driver_of(connection).execute(sql)
            while rows := cursor.fetchmany(CHUNK_ROWS):
                columns = list(map(list, zip(*rows, strict=True)))
                kept = 0 if self._query else len(names)
                yield columns[:kept] + list(map(texts_of, columns[kept:]))

    def _sql(self, sql: str) -> str:
        return BACKEND.strict_names(tidy(sql) if self._tidies else sql)

    def _read(self, names: Sequence[str]) -> Iterator[Columns]:
        for columns in self._lines.read([self._lines.header.index(name) for name in names]):
            self._watch.check()
            yield columns

    def _types(
        self, names: Sequence[str], uses: Uses, keys: Collection[str] = ()
    ) -> dict[str, str]:
        """Type each column by its use, or else by its values. Keys must come out as written."""
        types = {}
        for name in names:
            folded = name.casefold()
            codes = [text for text in uses.texts.get(folded, ()) if text and NUMBER.fullmatch(text)]
            if folded in uses.as_number and codes:
                raise SourceError(
                    f"Column {name!r} is compared both with a number and with the text "
                    f"{codes[0]!r}. Write CAST({name} AS REAL) where a number is meant."
                )
            if folded in uses.as_number and folded not in keys:
                types[name] = "NUMERIC"
            elif folded in uses.texts and folded not in uses.as_number:
                types[name] = "TEXT"
        undecided = [name for name in names if name not in types]
        odd: dict[str, str] = {}
        has_numbers = set()
        for columns in self._read(undecided) if undecided else ():
            for name, column in zip(undecided, columns, strict=True):
                if name in odd and name.casefold() not in uses.ordered:
                    continue
                values = set(map(str.strip, set(column)))
                if name.casefold() in keys:
                    odd.update((name, value) for value in values if "." in value)
                odd.update((name, v) for v in filterfalse(PLAIN_NUMBER.fullmatch, values))
                if name not in has_numbers and any(map(_NUMBER_LIKE.fullmatch, values)):
                    has_numbers.add(name)
        for name in undecided:
            folded = name.casefold()
            compared = folded in uses.as_number or (folded in uses.ordered and name in has_numbers)
            if compared and folded in keys and name in odd:
                raise self._not_a_number(name, odd[name])
            is_numeric = compared or (name in has_numbers and name not in odd)
            types[name] = "NUMERIC" if is_numeric else "TEXT"
        return {name: types[name] for name in names}

    @contextmanager
    def _loaded(
        self, types: Mapping[str, str], uses: Uses, copies: Mapping[str, str]
    ) -> Iterator[Connection]:
        engine = create_engine(
            "sqlite://", creator=lambda: open_scratch(spills=True), poolclass=NullPool
        )
        with (
            explained(SourceError, f"Cannot run SQL on {self._place}"),
            cancellable(engine, self._watch) as connection,
        ):
            self._load(driver_of(connection), types, uses, copies)
            try:
                with BACKEND.snapshot(connection):
                    yield connection
            except (sqlite3.Error, DBAPIError) as error:
                cause = str(getattr(error, "orig", error))
                if missing := re.fullmatch(rf"no such column: (?:{LINES}\.)?(.*)", cause):
                    raise SourceError(
                        f"There is no column {missing[1]!r} in {self._place}. "
                        f"{suggest(missing[1], self._lines.header)}"
                    ) from error
                if cause.startswith("no such table"):
                    raise SourceError(f"In SQL, the file is called {LINES}: {cause}.") from error
                raise

    def _load(
        self,
        driver: sqlite3.Connection,
        types: Mapping[str, str],
        uses: Uses,
        copies: Mapping[str, str],
    ) -> None:
        declared = {**types, **dict.fromkeys(copies, "TEXT")} or {self._lines.header[0]: "TEXT"}
        # An empty cell is NULL, unless the SQL itself looks for the empty text.
        keeps_empty = {n for n in types if "" in uses.texts.get(n.casefold(), ())}
        slots = [
            "?" if name in copies or (name in keeps_empty and kind == "TEXT") else "nullif(?, '')"
            for name, kind in declared.items()
        ]
        definitions = ", ".join(f"{_quoted(name)} {kind}" for name, kind in declared.items())
        driver.execute(f"CREATE TABLE {LINES} ({definitions})")
        driver.execute("BEGIN")
        empty: Counter[str] = Counter()
        for columns in self._read([copies.get(name, name) for name in declared]):
            for at, (name, kind) in enumerate(types.items()):
                if self._tidies or kind == "NUMERIC":
                    clean = str.strip if "".join(columns[at]).isascii() else tidy
                    columns[at] = list(map(clean, columns[at]))
                if kind == "NUMERIC":
                    for value in filterfalse(NUMBER.fullmatch, dict.fromkeys(columns[at])):
                        raise self._not_a_number(name, value)
                    empty[name] += columns[at].count("")
            insert_rows(driver, LINES, slots, columns)
        driver.execute("COMMIT")
        for name, count in empty.items():
            if count and copies and name.casefold() in uses.as_number:
                logger.warning("%r is empty on %d rows, which pass no comparison.", name, count)

    def _not_a_number(self, name: str, value: str) -> SourceError:
        column = '"' + name.replace('"', '""') + '"'
        return SourceError(
            f"Column {name!r} of {self._place} is used as a number, but holds {value[:60]!r}. "
            "Correct the file, put quotes around what you compare it with to compare text, or "
            f"convert it, as in CAST(replace({column}, ',', '.') AS REAL)."
        )


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
