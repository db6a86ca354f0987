"""Running a user's SQL on a file."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlalchemy import Connection

from apriori_db.databases.backend import driver_of
from apriori_db.databases.sqlite import BACKEND
from apriori_db.databases.user_sql import TOKEN, one_expression, one_query
from apriori_db.options import flag_of
from apriori_db.sources.files.columns import Columns, as_name, as_text, column_of, decoded, text_of
from apriori_db.sources.files.scratch import Scratch, quoted
from apriori_db.sources.files.tables import Lines, chunked, find_column, in_batches
from apriori_db.sources.files.uses import uses_in
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import LINES, Selection
from apriori_db.watch import Watch

logger = logging.getLogger(__name__)

_BEYOND_THE_ROW = {"select", "over", "random", "rowid"}


class FileSql:
    def __init__(
        self, lines: Lines, selection: Selection, place: str, watch: Watch, *, tidies: bool
    ) -> None:
        self._lines, self._place, self._watch, self._tidies = lines, place, watch, tidies
        query, where = selection.query, selection.where
        self._query = None if query is None else self._sql(one_query(query, "--query"))
        self._where = "1" if where is None else self._sql(one_expression(where, "--where"))

    @contextmanager
    def for_discovery(self) -> Iterator[Connection]:
        """Load every column, and every row that discovery may look at."""
        scratch, names = self._scratch([]), self._lines.header
        # It samples the first rows, and goes further only for what other columns say of a line.
        n_batches = 1 if len(names) <= 2 and not self._query else None
        with scratch.loaded(names, lambda own: islice(self._lines.read(own), n_batches)) as loaded:
            yield loaded

    def select(self, names: Sequence[str], computed: Mapping[str, str]) -> Iterator[Columns]:
        """Read some columns of the selected lines, and then the values of some options' SQL."""
        terms = [f"({self._sql(one_expression(sql, flag_of(o)))}\n)" for o, sql in computed.items()]
        scratch, header = self._scratch(terms), self._lines.header
        everything = self._query and "*" in scratch.uses.named
        used = [name for name in header if everything or name.casefold() in scratch.uses.named]
        read = self._queried if self._query else self._filtered
        return in_batches(read(scratch, used or header[:1], names, terms))

    def _queried(
        self, scratch: Scratch, used: Sequence[str], names: Sequence[str], terms: list[str]
    ) -> Iterator[Columns]:
        source = f"({self._query}\n) AS {LINES}"
        with scratch.loaded(used, self._lines.read, keys=names) as connection:
            found = list(connection.exec_driver_sql(f"SELECT * FROM {source} LIMIT 0").keys())
            outputs = [quoted(found[find_column(name, found, "the query")]) for name in names]
            sql = f"SELECT {', '.join(outputs + terms)} FROM {source} WHERE ({self._where}\n)"
            for rows in chunked(driver_of(connection).execute(sql)):
                yield [column_of(list(map(text_of, own))) for own in zip(*rows, strict=True)]

    def _filtered(
        self, scratch: Scratch, used: Sequence[str], names: Sequence[str], terms: list[str]
    ) -> Iterator[Columns]:
        """Ask SQLite about the columns that the SQL uses, and then pick the lines from the file."""
        # Where a row's answer depends on that row alone, like rows need only be asked about once.
        is_local = _BEYOND_THE_ROW.isdisjoint(scratch.uses.named)

        def asked(own: Sequence[str]) -> Iterator[Columns]:
            for columns in self._lines.read([*used, *names]):  # Cut as in the last pass.
                rows, _ = _kinds_of_row(columns[: len(used)], is_local)
                yield [columns[used.index(name)].take(rows) for name in own]

        with scratch.loaded(used, asked) as connection:
            driver = driver_of(connection)
            (n_asked,) = driver.execute(f"SELECT count(*) FROM {LINES}").fetchone()
            answer_of = np.full(n_asked, -1, np.int32)
            answers, n_passed = [[column_of([])] for _ in terms], 0
            sql = (
                f"SELECT {', '.join(['_rowid_ - 1', *terms])} FROM {LINES} WHERE ({self._where}\n)"
            )
            for rows in chunked(driver.execute(sql)):
                passed, *values = zip(*rows, strict=True)
                answer_of[list(passed)] = np.arange(n_passed, n_passed := n_passed + len(rows))
                for held, own in zip(answers, values, strict=True):
                    held.append(column_of(list(map(text_of, own))))
        computed = list(map(pa.concat_arrays, answers))
        n_empty = dict.fromkeys(scratch.gaps, 0)
        for columns in self._lines.read([*used, *names]):
            examples, kinds = _kinds_of_row(columns[: len(used)], is_local)
            found, answer_of = answer_of[kinds], answer_of[len(examples) :]
            kept = np.flatnonzero(found >= 0)
            yield [c.take(kept) for c in columns[len(used) :]] + [
                c.take(found[kept]) for c in computed
            ]
            for name in n_empty:
                texts = as_text(columns[used.index(name)]).fill_null("")
                n_empty[name] += pc.sum(pc.equal(pc.utf8_trim_whitespace(texts), "")).as_py()
        for name, count in n_empty.items():
            logger.warning("%r is empty on %d rows, which pass no comparison.", name, count)

    def _scratch(self, terms: list[str]) -> Scratch:
        uses = uses_in([self._query or "", self._where, *terms])
        return Scratch(self._lines, uses, self._place, self._watch, tidies=self._tidies)

    def _sql(self, sql: str) -> str:
        if self._lines.types:  # In a table with types, 7 / 2 is 3.5.
            sql = TOKEN.sub(lambda token: "* 1.0 /" if token[0] == "/" else token[0], sql)
        return BACKEND.strict_names(tidy(sql) if self._tidies and not self._lines.types else sql)


def _kinds_of_row(columns: Columns, merge: bool) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give one row of each kind, and each row's kind. Unless they merge, no two are alike."""
    kinds = everyone = np.arange(len(columns[0]))
    for at, column in enumerate(map(as_name, columns) if merge else ()):
        coded = decoded(column).dictionary_encode("encode")
        own = coded.indices.to_numpy().astype(np.intp)
        kinds = pa.array(kinds * len(everyone) + own).dictionary_encode().indices if at else own
        kinds = np.asarray(kinds, np.intp)
    rows = np.empty(kinds.max() + 1, np.intp)
    rows[kinds] = everyone
    return rows, kinds
