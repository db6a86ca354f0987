"""The script with which an auditor recounts a run in `sqlite3` or `psql`, using no code of ours."""

from itertools import compress

from apriori_db.audit.query import text_literal, view_name
from apriori_db.errors import LedgerError
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.run_items import category_prefix
from apriori_db.mining.totals import figures_for

_PSQL_OPENING = r"""\set QUIET on
\set ON_ERROR_STOP on
\encoding UTF8
\pset format unaligned
\pset tuples_only on
BEGIN ISOLATION LEVEL REPEATABLE READ;
SET LOCAL standard_conforming_strings = on;
SET LOCAL jit = off;"""
_PSQL_TUNING = """ANALYZE apriori_lines, apriori_claims;
SET LOCAL join_collapse_limit = 1;"""
_SQLITE_TUNING = """COMMIT; -- The ledger is free from here on.
BEGIN;
CREATE INDEX temp.apriori_by_item ON apriori_lines (item, basket);"""
_SCRIPT = """\
-- Recounts run {run_id} from its stored baskets. No output means that every count is right.
-- Each line of output is a difference: level|items|stored count|recount
{opening}

-- One row for each item of each basket.
CREATE TEMP TABLE apriori_lines AS
{lines};

-- What the views say of each candidate.
CREATE TEMP TABLE apriori_claims AS
SELECT level, items, support_count, is_frequent FROM {candidates} WHERE run_id = {run_id}
UNION
SELECT size, items, support_count, TRUE FROM {itemsets} WHERE run_id = {run_id};
{sold}
{tuning}
CREATE TEMP TABLE apriori_recounts (items TEXT, n BIGINT);
{recounts}
SELECT c.level, c.items, c.support_count, coalesce(r.n, 0)
FROM apriori_claims AS c LEFT JOIN apriori_recounts AS r ON r.items = c.items
WHERE coalesce(c.support_count, -1) <> coalesce(r.n, 0)
  OR c.is_frequent <> (coalesce(r.n, 0) >= {min_count})
ORDER BY 1, 2;

-- No basket or candidate is missing, or added.
SELECT 0, 'baskets', {n_baskets}, n
FROM (SELECT count(DISTINCT basket) AS n FROM apriori_lines) AS counted WHERE n <> {n_baskets};
WITH levels (level, n) AS (VALUES {levels})
SELECT l.level, 'candidates', l.n, count(DISTINCT c.items)
FROM levels AS l LEFT JOIN apriori_claims AS c ON c.level = l.level
GROUP BY l.level, l.n HAVING count(DISTINCT c.items) <> l.n ORDER BY 1;
{totals}ROLLBACK;"""
_SOLD = """
-- Each line's money in ten-thousandths, and what the views say of each itemset's.
CREATE TEMP TABLE apriori_sold AS
SELECT basket, item, category, customer,
  CAST(round(coalesce(amount, 0) * 10000) AS BIGINT) AS amount
{stored};
CREATE TEMP TABLE apriori_members AS
SELECT itemset_id, item FROM {itemset_items} WHERE run_id = {run_id};
CREATE TEMP TABLE apriori_totals AS
SELECT itemset_id, size, items, round(revenue * 10000) AS revenue,
  round(basket_revenue * 10000) AS basket_revenue, n_customers
FROM {itemsets} WHERE run_id = {run_id};
"""
_TOTALS = """
-- Money and customers. A difference reads: level|items figure|stored|recount
CREATE TEMP TABLE apriori_amounts AS
SELECT basket, item, amount FROM apriori_sold{categories};
CREATE TEMP TABLE apriori_baskets AS
SELECT basket, min(customer) AS customer, sum(amount) AS amount FROM apriori_sold GROUP BY basket;
CREATE TEMP TABLE apriori_held AS
SELECT t.itemset_id, a.basket, sum(a.amount) AS amount
FROM apriori_totals AS t JOIN apriori_members AS m ON m.itemset_id = t.itemset_id
JOIN apriori_amounts AS a ON a.item = m.item
GROUP BY t.itemset_id, t.size, a.basket HAVING count(*) = t.size;
CREATE TEMP TABLE apriori_summed AS
SELECT h.itemset_id, sum(h.amount) AS revenue, sum(b.amount) AS basket_revenue,
  count(DISTINCT b.customer) AS n_customers
FROM apriori_held AS h JOIN apriori_baskets AS b ON b.basket = h.basket GROUP BY h.itemset_id;
"""
_DIFFERING = """\
SELECT t.size, t.items || ' {name}', CAST(t.{name} AS BIGINT), s.{name}
FROM apriori_totals AS t JOIN apriori_summed AS s ON s.itemset_id = t.itemset_id
WHERE t.{name} IS NULL OR abs(t.{name} - s.{name}) > {slack} ORDER BY t.itemset_id;
"""
_RECOUNT = """
CREATE TEMP TABLE apriori_level{size} AS
SELECT DISTINCT items, {columns}
FROM apriori_claims WHERE level = {size};
ANALYZE apriori_level{size};
INSERT INTO apriori_recounts
SELECT c.items, count(*)
FROM apriori_level{size} AS c CROSS JOIN {joined}
WHERE {conditions}
GROUP BY c.items;
"""


def recount_script(run: StoredRun) -> str:
    if run.record.dataset_id is None:
        raise LedgerError(f"Run {run.run_id} kept no baskets. `rerun --snapshot` keeps them.")
    if not run.levels:
        raise LedgerError(f"Run {run.run_id} has not finished any level.")
    on_postgres = run.database.engine.dialect.name == "postgresql"
    views = {view: view_name(run, view) for view in ("candidates", "itemsets", "itemset_items")}
    figures = figures_for(run.options.get("amount"), run.options.get("customer"))
    return _SCRIPT.format(
        **views,
        sold=_SOLD.format(**views, run_id=run.run_id, stored=_stored(run)) if figures else "",
        totals=_totals(run, figures, on_postgres) if figures else "",
        run_id=run.run_id,
        opening=_PSQL_OPENING if on_postgres else "BEGIN;",
        tuning=_PSQL_TUNING if on_postgres else _SQLITE_TUNING,
        lines=_lines(run),
        recounts="".join(_recount(int(level.level), on_postgres) for level in run.levels),
        # As numbers, so that nothing in an edited ledger can become a statement of the script.
        min_count=int(run.record.min_count),
        n_baskets=int(run.record.n_baskets),
        levels=", ".join(f"({level.level:d}, {level.n_candidates:d})" for level in run.levels),
    )


def _stored(run: StoredRun) -> str:
    dataset = f"SELECT dataset FROM {view_name(run, 'runs')} WHERE run_id = {run.run_id}"
    return f"FROM {view_name(run, 'transactions')}\nWHERE dataset = ({dataset})"


def _lines(run: StoredRun) -> str:
    """Select the items, and their categories."""
    items = f"SELECT basket, item {_stored(run)}"
    if run.options.get("category") is None:
        return items
    category, counts = _category(run)
    return f"{items}\nUNION\nSELECT basket, {category} {_stored(run)}\n  AND {counts}"


def _category(run: StoredRun) -> tuple[str, str]:
    """Give a line's category as an item, and when it counts: an excluded item's does not."""
    universe = run.universe
    names = category_prefix(run.options["category"]), *compress(universe.texts, universe.excluded)
    prefix, *excluded = (text_literal(run.database.description, name) for name in names)
    kept = f" AND item NOT IN ({', '.join(excluded)})" if excluded else ""
    return f"{prefix} || category", f"category IS NOT NULL{kept}"


def _totals(run: StoredRun, figures: tuple[str, ...], on_postgres: bool) -> str:
    categories = ""
    if run.options.get("category") is not None:
        category, counts = _category(run)
        categories = (
            f"\nUNION ALL\nSELECT basket, {category}, sum(amount) FROM apriori_sold\n"
            f"WHERE {counts} GROUP BY basket, category"
        )
    # SQLite's views give doubles, which hold only the first 15 digits of a sum.
    differing = (
        _DIFFERING.format(name=name, slack="0" if on_postgres else f"abs(s.{name}) / 1e15")
        for name in figures
    )
    return _TOTALS.format(categories=categories) + "".join(differing)


def _recount(size: int, on_postgres: bool) -> str:
    """Join the lines to themselves, once for each item of a candidate."""
    places = range(size)
    item = "CAST(items AS JSON) ->> {}" if on_postgres else "json_extract(items, '$[{}]')"
    conditions = [f"l{place}.item = c.item{place}" for place in places]
    conditions += [f"l{place}.basket = l0.basket" for place in places[1:]]
    return _RECOUNT.format(
        size=size,
        columns=", ".join(f"{item.format(place)} AS item{place}" for place in places),
        joined=" CROSS JOIN ".join(f"apriori_lines AS l{place}" for place in places),
        conditions=" AND ".join(conditions),
    )
