"""The script with which an auditor recounts a run in `sqlite3` or `psql`, using no code of ours."""

from itertools import compress

from apriori_db.audit.why_sql import text_literal, view_name
from apriori_db.errors import LedgerError
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.run_items import category_prefix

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
ROLLBACK;"""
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
    views = ("candidates", "itemsets")
    return _SCRIPT.format(
        **{view: view_name(run, view) for view in views},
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


def _lines(run: StoredRun) -> str:
    """Select the items, and their categories. An excluded item does not count towards its own."""
    dataset = f"SELECT dataset FROM {view_name(run, 'runs')} WHERE run_id = {run.run_id}"
    stored = f"FROM {view_name(run, 'transactions')}\nWHERE dataset = ({dataset})"
    items = f"SELECT basket, item {stored}"
    if (column := run.options.get("category")) is None:
        return items
    names = category_prefix(column), *compress(run.universe.texts, run.universe.excluded)
    prefix, *excluded = (text_literal(run.database.description, name) for name in names)
    kept = f" AND item NOT IN ({', '.join(excluded)})" if excluded else ""
    categories = f"SELECT basket, {prefix} || category {stored}\n  AND category IS NOT NULL{kept}"
    return f"{items}\nUNION\n{categories}"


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
