"""Counting in slices: fill a slice's work tables, run a self-join, and add up the answers."""

from itertools import product
from typing import Any

import numpy as np
from sqlalchemy import FromClause

from apriori_db.counting import queries
from apriori_db.counting.baskets.base import Baskets, Bounds
from apriori_db.counting.costs import Form
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.primitives import Primitives
from apriori_db.counting.recoding import Marks
from apriori_db.databases.statements import Query
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.mining.levels import Counts, Itemsets

Engine = Primitives[Any]

_CANDIDATES_AT_ONCE, _PREFIX_BITS = 250_000, 8 * (16 << 20)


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
    slices, places = _slices(baskets, form, _used(baskets, candidates)), np.arange(len(candidates))
    prefixes, size = np.cumsum(_starts_prefix(candidates)), candidates.shape[1]
    by_prefixes = form == "bitmaps" and baskets.costs.prefixes_pay(len(places), prefixes[-1], size)
    join = _by_prefixes if by_prefixes else _by_bitmaps if form == "bitmaps" else _by_rows
    # A slice takes the candidates in pieces, so that they and their prefixes' bitmaps fit.
    piece_of = places // _CANDIDATES_AT_ONCE
    if by_prefixes:
        piece_of += prefixes * baskets.shape.n_baskets // max(1, len(slices)) // _PREFIX_BITS
    pieces = np.split(places, np.flatnonzero(np.diff(piece_of)) + 1)

    def count(tables: WorkTables, share: tuple[Bounds, Counts]) -> Columns:
        bounds, piece = share
        load = baskets.bitmaps if form == "bitmaps" else baskets.lines
        singles = load(tables, bounds, _used(baskets, candidates[piece]))
        ids, counts = tables.fetch(join(baskets.engine, tables, singles, candidates[piece]))
        return [piece[ids], counts]

    totals = np.zeros(len(candidates), np.int64)
    shares = list(product(slices, pieces if baskets.engine.is_sliced else [places]))
    for found, counts in baskets.each_slice(count, shares):
        totals[found] += counts
    return totals


def _by_rows(engine: Engine, tables: WorkTables, lines: FromClause, own: Itemsets) -> Query:
    return queries.itemsets_by_rows(_load(engine, tables, "candidates", own), lines)


def _by_bitmaps(engine: Engine, tables: WorkTables, bitmaps: FromClause, own: Itemsets) -> Query:
    candidates = _load(engine, tables, "candidates", own)
    return queries.itemsets_by_bitmaps(candidates, [bitmaps] * own.shape[1], engine.bits)


def _by_prefixes(engine: Engine, tables: WorkTables, bitmaps: FromClause, own: Itemsets) -> Query:
    is_new = _starts_prefix(own)
    prefixes = _load(engine, tables, "prefixes", own[is_new, :-1])
    derived = engine.derive_prefixes(tables, prefixes, bitmaps)
    rows = np.column_stack((np.cumsum(is_new) - 1, own[:, -1]))
    candidates = engine.load_itemsets(tables, "candidates", ["id", "prefix", "item"], rows)
    return queries.itemsets_by_bitmaps(candidates, [derived, bitmaps], engine.bits)


def _load(engine: Engine, tables: WorkTables, role: str, itemsets: Itemsets) -> FromClause:
    return engine.load_listed(tables, role, np.sort(itemsets))  # The rarest item first.


def _slices(baskets: Baskets, form: Form, used: Marks) -> list[Bounds]:
    return baskets.bitmap_slices(used) if form == "bitmaps" else baskets.row_slices()


def _used(baskets: Baskets, candidates: Itemsets) -> Marks:
    return np.bincount(candidates.ravel(), minlength=len(baskets.recoding)) > 0


def _starts_prefix(candidates: Itemsets) -> Marks:
    return np.append(True, (candidates[1:, :-1] != candidates[:-1, :-1]).any(axis=1))
