"""Keep datasets as segments of shared items, runs as the units of jobs, and their findings."""

import json
import math
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from alembic import op
from alembic.util import load_python_file
from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import InternalError

revision = "0002"
down_revision = "0001"

TABLES = {
    "register_items": (
        "register_id, code, since",
        """register_id INTEGER NOT NULL, code INTEGER NOT NULL, since INTEGER NOT NULL,
        until INTEGER, item TEXT NOT NULL, label TEXT, category TEXT""",
    ),
    "segments": (
        "segment_id",
        """segment_id INTEGER NOT NULL, register_id INTEGER NOT NULL, day DATE,
        digest TEXT NOT NULL, checksum TEXT, n_baskets BIGINT NOT NULL, n_lines BIGINT NOT NULL""",
    ),
    "segment_blocks": (
        "segment_id, block",
        "segment_id INTEGER NOT NULL, block INTEGER NOT NULL, baskets TEXT NOT NULL",
    ),
    "dataset_entries": ("dataset_id", "dataset_id INTEGER NOT NULL, entries TEXT NOT NULL"),
    "dataset_segments": (
        "dataset_id, segment_id",
        "dataset_id INTEGER NOT NULL, segment_id INTEGER NOT NULL",
    ),
    "rejected_items": ("run_id", "run_id INTEGER NOT NULL, entries TEXT NOT NULL"),
    "offer_lists": (
        "run_id, code",
        """run_id INTEGER NOT NULL, code INTEGER NOT NULL, item TEXT NOT NULL,
        support_count BIGINT NOT NULL, entries TEXT NOT NULL""",
    ),
    "itemset_totals": (
        "run_id, itemset_id",
        """run_id INTEGER NOT NULL, itemset_id INTEGER NOT NULL, revenue BIGINT,
        basket_revenue BIGINT, n_customers BIGINT""",
    ),
}
LONG_TEXTS = {
    "segment_blocks": "baskets",
    "dataset_entries": "entries",
    "rejected_items": "entries",
}
COLUMNS = {
    "last_ids": ["serial INTEGER"],
    "dataset_records": ["register_id INTEGER", "edition INTEGER"],
    "run_records": [
        *("job TEXT", "rules_saved_at TEXT", "unit_id INTEGER", "parent_run_id INTEGER"),
        *("n_groups INTEGER", "register_id INTEGER", "edition INTEGER"),
        *("first_day DATE", "last_day DATE", "read_from DATE", "totals_sql TEXT"),
    ],
    "frequent_itemsets": ["g {real}"],
    "rule_records": ["g {real}", "totals_id INTEGER"],
}
# Each dataset becomes one segment with a register of its own, all under the dataset's id.
MOVES = [
    "UPDATE apriori_last_ids SET serial = dataset_id",
    "UPDATE apriori_dataset_records SET register_id = dataset_id, edition = dataset_id",
    "UPDATE apriori_run_records SET register_id = dataset_id, edition = dataset_id",
    """INSERT INTO apriori_register_items SELECT dataset_id, item_id, dataset_id, NULL, item,
    label, category FROM apriori_dataset_items""",
    """INSERT INTO apriori_segments SELECT dataset_id, dataset_id, NULL, fingerprint, NULL,
    n_baskets, n_lines FROM apriori_dataset_records""",
    "INSERT INTO apriori_segment_blocks SELECT * FROM apriori_basket_blocks",
    "INSERT INTO apriori_dataset_segments SELECT segment_id, segment_id FROM apriori_segments",
]
RETYPED_VIEWS = ("runs", "datasets")
CODES = 2**31


class SQLite:
    """The pieces of SQL that differ. A detailed basket is [[codes],[amounts],"customer"]."""

    is_detailed = "substr(basket.value, 2, 1) = '['"
    lines = f"json_each(basket.value, CASE WHEN {is_detailed} THEN '$[0]' ELSE '$' END) AS id"
    line_amount = "json_extract(basket.value, '$[1][' || id.key || ']')"
    customer = "json_extract(basket.value, '$[2]')"
    offers, offer_rank = "json_each(o.entries) AS e", "e.key + 1"
    offers_index = "(run_id, item)"
    # With no statistics, SQLite would read all of a run's lists by the primary key.
    offer_lists = "apriori_offer_lists AS o INDEXED BY apriori_offers_by_item"

    def offered(self, condition: str) -> str:
        return f"CROSS JOIN apriori_register_items AS i ON {condition}"

    real = "DOUBLE"

    def in_entry(self, place: int) -> str:
        return f"json_extract(e.value, '$[{place}]')"

    def item_id(self, place: int) -> str:
        return f"json_extract(s.item_ids, '$[{place}]')"

    def option(self, name: str) -> str:
        return f"json_extract(r.options, '$.{name}')"

    def moment(self, stored: str) -> str:
        return stored

    def money(self, ten_thousandths: str) -> str:
        # A longer integer would be rounded on its way to a double, and again by the division.
        return f"""CASE WHEN abs({ten_thousandths}) < {2**53} THEN {ten_thousandths} / 10000.0
            ELSE {ten_thousandths} / 10000 + {ten_thousandths} % 10000 / 10000.0 END"""


class Postgres(SQLite):
    _part = "CAST(basket.value AS JSON) ->> "
    lines = f"""unnest(
        CAST(translate(CASE WHEN {SQLite.is_detailed} THEN {_part}0 ELSE basket.value END,
            '[]', '{{}}') AS INTEGER[]),
        CAST(translate(CASE WHEN {SQLite.is_detailed} THEN {_part}1 END, '[]', '{{}}') AS BIGINT[])
    ) AS id (value, amount)"""
    line_amount = "id.amount"
    customer = f"{_part}2"
    offers = "json_array_elements(CAST(o.entries AS JSON)) WITH ORDINALITY AS e (value, place)"
    offer_rank = "CAST(e.place AS INTEGER)"
    offers_index = "USING hash (item)"  # A B-tree would refuse a long item.
    offer_lists = "apriori_offer_lists AS o"

    def offered(self, condition: str) -> str:
        """Postgres expects 100 entries in a list, and would hash the whole register for them."""
        return f"""CROSS JOIN LATERAL (
                SELECT * FROM apriori_register_items AS i WHERE {condition} LIMIT 1) AS i"""

    real = "DOUBLE PRECISION"

    def in_entry(self, place: int) -> str:
        return f"CAST(e.value ->> {place} AS BIGINT)"

    def item_id(self, place: int) -> str:
        return f"CAST(split_part(btrim(s.item_ids, '[]'), ',', {place + 1}) AS INTEGER)"

    def option(self, name: str) -> str:
        return f"(CAST(r.options AS JSON) ->> '{name}')"

    def moment(self, stored: str) -> str:
        return f"CAST({stored} AS TIMESTAMPTZ)"

    def money(self, ten_thousandths: str) -> str:
        return f"{ten_thousandths} * 0.0001"


def views(dialect: str) -> dict[str, str]:
    """Give the query of every view. `verify` holds a ledger's views against these."""
    first, on_sqlite = (
        load_python_file(Path(__file__).parent, "0001_ledger.py"),
        dialect == "sqlite",
    )
    pieces, sql = (first.SQLite(), SQLite()) if on_sqlite else (first.Postgres(), Postgres())
    before: dict[str, str] = first.views(pieces)
    label, count = "coalesce(i.label, i.item)", f"e.value / {CODES}"

    def in_edition(owner: str, code: str) -> str:
        return f"""i.register_id = {owner}.register_id AND i.code = {code}
            AND i.since <= {owner}.edition AND (i.until IS NULL OR i.until > {owner}.edition)"""

    code, together, offer_count, reason = map(sql.in_entry, range(4))
    created_at = "coalesce(n.created_at, d.created_at)"
    started_at, finished_at = (
        f"{sql.moment(f'r.{n}')} AS {n}" for n in ("started_at", "finished_at")
    )
    changed = {
        "datasets": before["datasets"].replace(created_at, sql.moment(created_at)),
        "transactions": f"""
            SELECT coalesce(n.name, substr(d.fingerprint, 1, 12)) AS dataset, basket.key AS basket,
                i.item, {label} AS label, i.category, s.day, {sql.money(sql.line_amount)} AS amount,
                CASE WHEN {sql.is_detailed} THEN nullif({sql.customer}, '') END AS customer
            FROM apriori_dataset_records AS d
            LEFT JOIN apriori_dataset_names AS n ON n.dataset_id = d.dataset_id
            CROSS JOIN apriori_dataset_segments AS m
            CROSS JOIN apriori_segments AS s
            CROSS JOIN apriori_segment_blocks AS b
            CROSS JOIN {pieces.members("b.baskets", "basket")}
            CROSS JOIN {sql.lines}
            CROSS JOIN apriori_register_items AS i
            WHERE m.dataset_id = d.dataset_id AND s.segment_id = m.segment_id
                AND b.segment_id = s.segment_id AND {in_edition("d", "id.value")}""",
        "runs": before["runs"]
        .replace("r.started_at", started_at)
        .replace("r.finished_at", finished_at)
        .replace(
            "r.error",
            f"""r.error, r.first_day, r.last_day, r.parent_run_id, r.read_from, r.job, r.unit_id,
                {sql.moment("r.rules_saved_at")} AS rules_saved_at, r.totals_sql""",
        ),
        "latest_runs": """
            SELECT * FROM apriori_runs WHERE unit_id IN (
                SELECT max(unit_id) FROM (
                    SELECT job, unit_id FROM apriori_run_records WHERE job IS NOT NULL
                    GROUP BY job, unit_id HAVING count(nullif(status, 'complete')) = 0) AS whole
                GROUP BY job)""",
        "offers": f"""
            SELECT r.run_id, o.item, {sql.offer_rank} AS rank, i.item AS offer,
                {label} AS offer_label, {together} AS support_count,
                CAST({together} AS DOUBLE PRECISION) / o.support_count AS confidence,
                CAST(r.n_baskets * {together} AS DOUBLE PRECISION)
                    / (o.support_count * {offer_count}) AS lift,
                CASE {reason} WHEN 0 THEN 'together' WHEN 1 THEN 'category' ELSE 'best-seller' END
                    AS reason
            FROM apriori_run_records AS r
            CROSS JOIN {sql.offer_lists}
            CROSS JOIN {sql.offers}
            {sql.offered(in_edition("r", code))}
            WHERE r.status = 'complete' AND o.run_id = r.run_id""",
        "candidates": f"""{before["candidates"]}
            UNION ALL
            SELECT r.run_id, 1, {pieces.array("i.item")}, {pieces.array(label)}, {count},
                CAST({count} AS DOUBLE PRECISION) / r.n_baskets, 1 = 0
            FROM apriori_run_records AS r
            CROSS JOIN apriori_rejected_items AS p
            CROSS JOIN {pieces.integers("p.entries", "e")}
            CROSS JOIN apriori_register_items AS i
            WHERE p.run_id = r.run_id AND {in_edition("r", f"e.value % {CODES}")}""",
    }
    return before | finding_views(before, sql) | changed


def finding_views(before: dict[str, str], sql: SQLite) -> dict[str, str]:
    totals = f"""{sql.money("t.revenue")} AS revenue,
        {sql.money("t.basket_revenue")} AS basket_revenue, t.n_customers"""
    with_totals = "LEFT JOIN apriori_itemset_totals AS t ON t.run_id = s.run_id AND t.itemset_id ="
    complete = "WHERE r.status = 'complete'"
    # As an item, a category is `name=value`, where the name is what follows the column's last dot.
    column = sql.option("category")
    name_length = f"length({column}) - length(rtrim({column}, replace({column}, '.', '')))"
    category_a, category_b = (
        f"""(SELECT substr(c.item, {name_length} + 2) FROM apriori_run_items AS c
            WHERE c.run_id = r.run_id AND c.item_id = {item}.category_id)"""
        for item in "ab"
    )
    by_chance = "a.support_count * b.support_count"
    return {
        "itemsets": before["itemsets"]
        .replace("s.is_maximal", f"s.is_maximal, {totals}")
        .replace(complete, f"{with_totals} s.itemset_id {complete}"),
        "rules": before["rules"]
        .replace(
            "s.antecedent_id, s.consequent_id",
            f"""s.antecedent_id, s.consequent_id, {totals}, s.g,
                x.size AS antecedent_size, y.size AS consequent_size""",
        )
        .replace(complete, f"{with_totals} s.totals_id {complete}"),
        "pairs": f"""
            SELECT r.run_id, a.item AS item_a, b.item AS item_b,
                coalesce(a.label, a.item) AS label_a, coalesce(b.label, b.item) AS label_b,
                {category_a} AS category_a, {category_b} AS category_b, s.support_count,
                CAST({by_chance} AS DOUBLE PRECISION) / r.n_baskets AS expected_count,
                CAST(r.n_baskets * s.support_count AS DOUBLE PRECISION) / ({by_chance}) AS lift,
                CAST(s.support_count AS DOUBLE PRECISION) / a.support_count AS confidence_ab,
                CAST(s.support_count AS DOUBLE PRECISION) / b.support_count AS confidence_ba,
                s.g, {totals}
            FROM apriori_run_records AS r
            CROSS JOIN apriori_frequent_itemsets AS s
            CROSS JOIN apriori_run_items AS a
            CROSS JOIN apriori_run_items AS b
            {with_totals} s.itemset_id
            {complete} AND s.run_id = r.run_id AND s.size = 2
                AND a.run_id = r.run_id AND a.item_id = {sql.item_id(0)}
                AND b.run_id = r.run_id AND b.item_id = {sql.item_id(1)}""",
    }


def upgrade() -> None:
    connection = op.get_bind()
    on_sqlite = connection.dialect.name == "sqlite"
    sql = SQLite() if on_sqlite else Postgres()
    for name, (key, columns) in TABLES.items():
        clustered = " WITHOUT ROWID" if on_sqlite and name not in LONG_TEXTS else ""
        op.execute(
            f"CREATE TABLE apriori_{name} ({columns}, "
            f"CONSTRAINT apriori_{name}_key PRIMARY KEY ({key})){clustered}"
        )
    for name, column in () if on_sqlite else LONG_TEXTS.items():
        op.execute(f"ALTER TABLE apriori_{name} ALTER {column} SET STORAGE EXTERNAL")
    op.execute(f"CREATE INDEX apriori_offers_by_item ON apriori_offer_lists {sql.offers_index}")
    for name, added in COLUMNS.items():
        for column in added:
            op.execute(f"ALTER TABLE apriori_{name} ADD COLUMN {column.format(real=sql.real)}")
    for statement in MOVES:
        op.execute(statement)
    pack_dataset_items(connection)
    find_jobs(connection)
    store_g(connection, sql)
    if on_sqlite:
        for name, query in views(connection.dialect.name).items():
            op.execute(f"DROP VIEW IF EXISTS apriori_{name}")
            op.execute(f"CREATE VIEW apriori_{name} AS {query}")
    else:
        replace_postgres_views(connection, views(connection.dialect.name))
    op.execute("DROP TABLE apriori_basket_blocks")
    op.execute("DROP TABLE apriori_dataset_items")
    for name in () if on_sqlite else (*TABLES, *COLUMNS):
        if connection.scalar(text("SELECT run_id + dataset_id FROM apriori_last_ids")):
            op.execute(f"ANALYZE apriori_{name}")


def pack_dataset_items(connection: Connection) -> None:
    entries = text(
        f"SELECT support_count * {CODES} + item_id FROM apriori_dataset_items "
        "WHERE dataset_id = :id ORDER BY item_id"
    )
    for number in connection.scalars(text("SELECT dataset_id FROM apriori_dataset_records")).all():
        packed = json.dumps(
            connection.scalars(entries, {"id": number}).all(), separators=(",", ":")
        )
        connection.execute(
            text("INSERT INTO apriori_dataset_entries VALUES (:id, :packed)"),
            {"id": number, "packed": packed},
        )


def store_g(connection: Connection, sql: SQLite) -> None:
    """Give every frequent pair and every rule its g, by look-ups of its two sides."""
    if connection.dialect.name == "sqlite":  # Not every build has the mathematical functions.
        driver: Any = connection.connection.driver_connection
        driver.create_function("ln", 1, math.log, deterministic=True)
    n, x, y, xy = "r.n_baskets", "x.support_count", "y.support_count", "s.support_count"
    cells = {
        xy: f"{x} * {y}",
        f"({x} - {xy})": f"{x} * ({n} - {y})",
        f"({y} - {xy})": f"({n} - {x}) * {y}",
        f"({n} - {x} - {y} + {xy})": f"({n} - {x}) * ({n} - {y})",
    }
    total = " + ".join(
        f"""CASE WHEN {seen} > 0 AND {n} > 0 AND {margins} > 0
        THEN {seen} * ln(CAST({seen} * {n} AS DOUBLE PRECISION) / ({margins})) ELSE 0 END"""
        for seen, margins in cells.items()
    )

    def g(sides: str, key: str, first: str, second: str) -> str:
        return f"""(SELECT CASE WHEN {n} * {xy} < {x} * {y} THEN -2 ELSE 2 END * abs({total})
            FROM apriori_run_records AS r, apriori_{sides} AS x, apriori_{sides} AS y
            WHERE r.run_id = s.run_id AND x.run_id = s.run_id AND x.{key} = {first}
                AND y.run_id = s.run_id AND y.{key} = {second})"""

    of_pair = g("run_items", "item_id", sql.item_id(0), sql.item_id(1))
    of_rule = g("frequent_itemsets", "itemset_id", "s.antecedent_id", "s.consequent_id")
    op.execute(f"UPDATE apriori_frequent_itemsets AS s SET g = {of_pair} WHERE size = 2")
    op.execute(f"UPDATE apriori_rule_records AS s SET g = {of_rule}")


def find_jobs(connection: Connection) -> None:
    """The runs of one --by share a lease, and each has its value after the --name."""
    runs = connection.execute(text("SELECT * FROM apriori_run_records ORDER BY run_id")).all()
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%SZ")
    n_sharing = Counter(run.lease for run in runs)
    units: dict[str, int] = {}
    for run in runs:
        job, value = run.name, run.by_value or "(blank)"
        if run.by_value is not None:
            is_repeat = n_sharing[run.lease] == 1  # One group alone is not its job's next run.
            job = None if job == value or is_repeat else job.removesuffix(f": {value}")
        connection.execute(
            text(
                "UPDATE apriori_run_records SET job = :job, unit_id = :unit, "
                "rules_saved_at = :saved WHERE run_id = :id"
            ),
            {
                "job": job,
                "unit": units.setdefault(run.lease, run.run_id),
                "saved": now if has_other_rules(run) else None,
                "id": run.run_id,
            },
        )


def has_other_rules(run: Any) -> bool:
    """Say whether a run's rules are other than those it was mined with. When is not on record."""
    typed, asked = json.loads(run.options)["min_confidence"], None
    if typed is not None:
        asked = str(Fraction(typed.strip().rstrip("%")) / (100 if "%" in typed else 1))
    return run.min_confidence not in (None, asked)


def replace_postgres_views(connection: Connection, queries: dict[str, str]) -> None:
    """A view cannot change its types in place, nor be dropped from under a user's own views.

    So it is set aside under another name, and stays there if any view still needs it.
    """
    for name in RETYPED_VIEWS:
        op.execute(f"ALTER VIEW apriori_{name} RENAME TO apriori_{name}_0001")
    existing = inspect(connection).get_view_names(connection.scalar(text("SELECT current_schema")))
    for name, query in queries.items():
        op.execute(f"CREATE OR REPLACE VIEW apriori_{name} AS {query}")
        if f"apriori_{name}" not in existing:
            copy_rights(connection, f"{name if name in RETYPED_VIEWS else 'runs'}_0001", name)
    for name in TABLES:
        copy_rights(connection, "run_records", name)
    for name in RETYPED_VIEWS:
        with suppress(InternalError), connection.begin_nested():
            op.execute(f"DROP VIEW apriori_{name}_0001")


def copy_rights(connection: Connection, model: str, name: str) -> None:
    statements = f"""
        SELECT 'ALTER TABLE apriori_{name} OWNER TO ' || CAST(relowner AS regrole)
        FROM pg_class WHERE oid = CAST('apriori_{model}' AS regclass)
        UNION ALL
        SELECT 'GRANT ' || privilege_type || ' ON apriori_{name} TO ' ||
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS TEXT) END
        FROM pg_class, aclexplode(relacl) WHERE oid = CAST('apriori_{model}' AS regclass)"""
    for statement in connection.scalars(text(statements)).all():
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
