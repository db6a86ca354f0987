"""Tables whose order lines are not each in a row of their own, whole."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.sources.files.columns import as_text, is_filled
from apriori_db.sources.files.layouts.wide import filled_cells, in_row_order
from apriori_db.sources.files.tables import ORDINAL, Batches, LaidOut, Table, match_all
from apriori_db.sources.selection import Selection

logger = logging.getLogger(__name__)


def straightened(table: Table, selection: Selection) -> LaidOut:
    """Apply the options that say how a table holds its lines, so that SQL sees plain ones."""
    if selection.fill_down:
        table = _filled_down(table, selection)
    is_spread = selection.item_columns or (selection.split and selection.item)
    if is_spread and selection.basket in ((), (ORDINAL,)) and ORDINAL not in table.header:
        logger.info("Each row of %s is a basket, as no column is named for its key.", table.place)
        table, selection = _numbered(table), replace(selection, basket=(ORDINAL,))
    if selection.item_columns:
        table = _unpivoted(table, selection.item_columns)
        selection = replace(selection, item=selection.item or "item")
    return table, selection


def _filled_down(table: Table, selection: Selection) -> Table:
    """Carry an order's key down its lines, and any column that is seen on first lines only."""
    keys = list(map(table.column, selection.basket or table.header[:1]))
    if (sample := next(table.read(table.header), None)) is None:
        return table
    with_gaps = [key for key in keys if not is_filled(sample[key]).all()]
    nothing = pa.nulls(1, pa.string())

    def first_lines(batch: pa.RecordBatch, last: dict[str, pa.Array]) -> NDArray[np.bool_]:
        """An order starts where its key is written or, if every line has that, where it changes."""
        starts = np.zeros(len(batch), np.bool_)
        for key in with_gaps or keys:
            is_new = is_filled(texts := as_text(batch[key]))
            if not with_gaps:
                above = pa.concat_arrays([last[key], texts])[:-1]
                is_new &= np.asarray(pc.not_equal(texts, above).fill_null(True))
            starts |= is_new
        return starts

    is_later = ~first_lines(sample, dict.fromkeys(keys, nothing))
    of_line = (selection.item, selection.label, selection.category, selection.amount)
    own = {name.casefold() for name in of_line if name}
    carried = set(keys) | {
        name
        for name in table.header
        if name.casefold() not in own and not is_filled(sample[name])[is_later].any()
    }

    def batches(names: Sequence[str]) -> Batches:
        last = dict.fromkeys(carried, nothing)
        for batch in table.read([*keys, *names]):
            starts, columns = first_lines(batch, last), {name: batch[name] for name in names}
            for name in carried.intersection(batch.column_names):
                is_own = is_filled(texts := as_text(batch[name]))
                rows = (is_own if name in keys else starts) * np.arange(1, len(texts) + 1)
                above = pa.concat_arrays([last[name], texts]).take(np.maximum.accumulate(rows))
                columns[name], last[name] = pc.if_else(is_own, texts, above), above[-1:]
            yield pa.record_batch(columns)

    return replace(table, batches=batches)


def _numbered(table: Table) -> Table:
    def batches(names: Sequence[str]) -> Batches:
        n_rows = 0
        for batch in table.read([name for name in names if name != ORDINAL] or table.header[:1]):
            yield batch.append_column(ORDINAL, pa.array(n_rows + 1 + np.arange(len(batch))))
            n_rows += len(batch)

    return replace(table, header=[*table.header, ORDINAL], batches=batches)


def _unpivoted(table: Table, patterns: Sequence[str]) -> Table:
    """Make a line of each filled cell of some columns, with the other columns beside it."""
    spread = match_all(patterns, table.header, "column", table.place)
    others = [name for name in table.header if name not in spread and name.casefold() != "item"]

    def batches(names: Sequence[str]) -> Batches:
        beside = [name for name in names if name in others]
        for batch in table.read([*spread, *beside]):
            rows, items = in_row_order(filled_cells(batch[name]) for name in spread)
            yield pa.record_batch(
                {name: batch[name].take(rows) for name in beside} | {"item": items}
            )

    return replace(table, header=[*others, "item"], batches=batches)
