"""Counting in slices: fill a slice's work tables, run a self-join, and add up the answers."""

from itertools import product

import numpy as np
from sqlalchemy import FromClause

from apriori_db.counting import queries
from apriori_db.counting.baskets.base import BITS_AT_ONCE, Baskets, Bounds
from apriori_db.counting.costs import Form
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.recoding import Marks
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.mining.levels import Counts, Itemsets

_CANDIDATES_AT_ONCE = 250_000


def count_pairs(baskets: Baskets, form: Form, firsts: range, totals: PairTotals) -> None:
    """Add the pairs whose lesser code is among `firsts`. For rows, those start at 0."""
    engine, used = baskets.engine, np.arange(len(baskets.recoding)) >= firsts.start

    def count(tables: WorkTables, bounds: Bounds) -> Columns:
        if form == "rows":
            return baskets.pairs(tables, bounds, firsts.stop)
        if form == "plain":
            return engine.pairs_of_lines(tables, baskets.lines(tables, bounds, used), firsts.stop)
        bitmaps = baskets.bitmaps(tables, bounds, used)
        return tables.fetch(queries.pairs_by_bitmaps(bitmaps, engine.bits, firsts.stop))

    for columns in baskets.each_slice(count, _slices(baskets, form, used)):
        totals.add(*columns)


def count_itemsets(baskets: Baskets, form: Form, candidates: Itemsets) -> Counts:
    """Count candidates, given as codes. Those that share a prefix must be neighbours."""
    engine, (n_candidates, size) = baskets.engine, candidates.shape
    slices = _slices(baskets, form, _used(baskets, candidates))
    n_prefixes = np.cumsum(_starts_prefix(candidates))
    by_prefixes = form == "bitmaps" and baskets.costs.prefixes_pay(
        n_candidates, n_prefixes[-1], size
    )
    # A slice takes the candidates in pieces, so that they and their prefixes' bitmaps fit.
    piece_of = np.arange(n_candidates) // _CANDIDATES_AT_ONCE * engine.is_sliced
    if by_prefixes:
        in_slice = baskets.shape.n_baskets // max(1, len(slices)) + 1
        piece_of += n_prefixes // max(1, BITS_AT_ONCE // 2 // in_slice) * engine.is_sliced
    pieces = np.split(np.arange(n_candidates), np.flatnonzero(np.diff(piece_of)) + 1)

    def load(tables: WorkTables, role: str, itemsets: Itemsets) -> FromClause:
        columns = queries.itemset_columns(itemsets.shape[1])
        return engine.load_itemsets(tables, role, columns, np.sort(itemsets))  # Rarest first.

    def count(tables: WorkTables, share: tuple[Bounds, Counts]) -> Columns:
        bounds, piece = share
        own = candidates[piece]
        used = _used(baskets, own)
        if form != "bitmaps":
            lines = baskets.lines(tables, bounds, used)
            query = queries.itemsets_by_rows(load(tables, "candidates", own), lines)
        elif not by_prefixes:
            bitmaps = [baskets.bitmaps(tables, bounds, used)] * size
            query = queries.itemsets_by_bitmaps(
                load(tables, "candidates", own), bitmaps, engine.bits
            )
        else:
            items, is_new = baskets.bitmaps(tables, bounds, used), _starts_prefix(own)
            prefixes = engine.derive_prefixes(
                tables, load(tables, "prefixes", own[is_new, :-1]), items
            )
            rows = np.column_stack((np.cumsum(is_new) - 1, own[:, -1]))
            extended = engine.load_itemsets(tables, "candidates", ["id", "prefix", "item"], rows)
            query = queries.itemsets_by_bitmaps(extended, [prefixes, items], engine.bits)
        ids, counts = tables.fetch(query)
        return [piece[ids], counts]

    totals = np.zeros(n_candidates, np.int64)
    for places, counts in baskets.each_slice(count, list(product(slices, pieces))):
        totals[places] += counts
    return totals


def _slices(baskets: Baskets, form: Form, used: Marks) -> list[Bounds]:
    return baskets.bitmap_slices(used) if form == "bitmaps" else baskets.row_slices()


def _used(baskets: Baskets, candidates: Itemsets) -> Marks:
    return np.bincount(candidates.ravel(), minlength=len(baskets.recoding)) > 0


def _starts_prefix(candidates: Itemsets) -> Marks:
    return np.append(True, (candidates[1:, :-1] != candidates[:-1, :-1]).any(axis=1))
