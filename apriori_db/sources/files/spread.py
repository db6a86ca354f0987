"""Tables whose order lines are not each in a row of their own, whole."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.errors import SourceError, suggest
from apriori_db.sources.files.columns import Column, Columns, as_text
from apriori_db.sources.files.roles import roles_given
from apriori_db.sources.files.tables import ORDINAL, Lines, find_column
from apriori_db.sources.files.wide import filled_cells, in_row_order, is_filled
from apriori_db.sources.lines import tidy
from apriori_db.sources.reshaped import nulled
from apriori_db.sources.selection import Selection

logger = logging.getLogger(__name__)


def straightened(table: Lines, selection: Selection, place: str) -> Lines:
    """Apply the options that say how a table holds its lines, so that SQL sees plain ones."""
    if selection.fill_down:
        table = _filled_down(table, selection, place)
    is_spread = selection.item_columns or (selection.split and selection.item)
    if is_spread and selection.basket in ((), (ORDINAL,)) and ORDINAL not in table.header:
        logger.info("Each row of %s is a basket, as no column is named for its key.", place)
        table = _numbered(table)
    return _unpivoted(table, selection.item_columns, place) if selection.item_columns else table


def with_nulls(table: Lines, nulls: tuple[str, ...]) -> Lines:
    def read(positions: Sequence[int]) -> Iterator[Columns]:
        return ([nulled(own, nulls) for own in columns] for columns in table.chunks(positions))

    return replace(table, chunks=read) if nulls else table


def _filled_down(table: Lines, selection: Selection, place: str) -> Lines:
    """Carry an order's key down its lines, and any column that is seen on first lines only."""
    keys = [find_column(name, table.header, place) for name in selection.basket] or [0]
    sample = next(table.read(table.header), None) or [pa.nulls(0)] * len(table.header)
    with_gaps = [at for at in keys if not is_filled(sample[at]).all()]
    nothing = pa.nulls(1, pa.string())

    def are_firsts(at: int, column: Column, before: Column) -> NDArray[np.bool_]:
        """An order starts where its key is written or, if every line has that, where it changes."""
        if with_gaps:
            return is_filled(column) & (at in with_gaps)
        above = pa.concat_arrays([before, texts := as_text(column)])[:-1]
        return is_filled(column) & np.asarray(pc.not_equal(texts, above).fill_null(True), np.bool_)

    is_later = ~np.any([are_firsts(at, sample[at], nothing) for at in keys], axis=0)
    given = roles_given(selection)
    own = {given.get(role, "").casefold() for role in ("item", "label", "category", "amount")}
    carried = set(keys) | {
        at
        for at, (name, column) in enumerate(zip(table.header, sample, strict=True))
        if name.casefold() not in own and not is_filled(column)[is_later].any()
    }

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        wanted = list(dict.fromkeys([*keys, *positions]))
        last = dict.fromkeys(carried, nothing)
        for batch in table.read([table.header[at] for at in wanted]):
            columns = dict(zip(wanted, batch, strict=True))
            starts = np.any([are_firsts(at, columns[at], last[at]) for at in keys], axis=0)
            for at in carried.intersection(wanted):
                is_own = is_filled(texts := as_text(columns[at]))
                rows = (is_own if at in keys else starts) * np.arange(1, len(texts) + 1)
                above = pa.concat_arrays([last[at], texts]).take(np.maximum.accumulate(rows))
                columns[at], last[at] = pc.if_else(is_own, texts, above), above[-1:]
            yield [columns[at] for at in positions]

    return replace(table, chunks=read)


def _numbered(table: Lines) -> Lines:
    def read(positions: Sequence[int]) -> Iterator[Columns]:
        n_rows, own = 0, [at for at in positions if at < len(table.header)] or [0]
        for columns in table.chunks(own):
            numbers = pa.array(np.arange(n_rows, n_rows := n_rows + len(columns[0])) + 1)
            yield [columns[own.index(at)] if at in own else numbers for at in positions]

    return replace(table, header=[*table.header, ORDINAL], chunks=read, basket=ORDINAL)


def _unpivoted(table: Lines, patterns: Sequence[str], place: str) -> Lines:
    """Make a line of each filled cell of some columns, with the other columns beside it."""
    spread: list[str] = []
    for pattern in patterns:
        wanted = re.compile(re.escape(tidy(pattern)).replace(r"\*", ".*"), re.IGNORECASE)
        if not (found := list(filter(wanted.fullmatch, table.header))):
            close = suggest(pattern.strip("* "), table.header)
            raise SourceError(f"There is no column {pattern!r} in {place}. {close}")
        spread += found
    header = [name for name in table.header if name not in spread and name.casefold() != "item"]

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        beside = [at for at in positions if at < len(header)]
        for columns in table.read([*spread, *(header[at] for at in beside)]):
            rows, items = in_row_order(map(filled_cells, columns[: len(spread)]))
            own = dict(zip(beside, columns[len(spread) :], strict=True))
            yield [own[at].take(rows) if at in own else items for at in positions]

    return replace(table, header=[*header, "item"], chunks=read, item="item")
