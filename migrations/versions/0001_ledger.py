"""Create the ledger: its private tables and its public views.

This revision is plain SQL, which a new ledger runs without waiting for Alembic's import.
"""

from collections.abc import Iterator

revision = "0001"
down_revision = None

TABLES = {
    "last_ids": (
        "only_row",
        "only_row INTEGER NOT NULL, run_id INTEGER NOT NULL, dataset_id INTEGER NOT NULL",
    ),
    "dataset_records": (
        "dataset_id",
        """dataset_id INTEGER NOT NULL, fingerprint TEXT NOT NULL, source TEXT NOT NULL,
        created_at TEXT NOT NULL, n_baskets BIGINT NOT NULL, n_items BIGINT NOT NULL,
        n_lines BIGINT NOT NULL, n_rows_dropped BIGINT NOT NULL, selection TEXT NOT NULL""",
    ),
    "dataset_names": (
        "name",
        """name TEXT NOT NULL, dataset_id INTEGER NOT NULL, source TEXT NOT NULL,
        created_at TEXT NOT NULL, n_rows_dropped BIGINT NOT NULL, selection TEXT NOT NULL""",
    ),
    "dataset_items": (
        "dataset_id, item_id",
        """dataset_id INTEGER NOT NULL, item_id INTEGER NOT NULL, item TEXT NOT NULL, label TEXT,
        category TEXT, support_count BIGINT NOT NULL""",
    ),
    "basket_blocks": (
        "dataset_id, block",
        "dataset_id INTEGER NOT NULL, block INTEGER NOT NULL, baskets TEXT NOT NULL",
    ),
    "run_records": (
        "run_id",
        """run_id INTEGER NOT NULL, status TEXT NOT NULL, source TEXT NOT NULL,
        engine TEXT NOT NULL, options TEXT NOT NULL, fingerprint TEXT NOT NULL,
        version TEXT NOT NULL, lease TEXT NOT NULL, started_at TEXT NOT NULL,
        n_baskets BIGINT NOT NULL, n_items BIGINT NOT NULL, n_rows_dropped BIGINT NOT NULL,
        name TEXT, dataset_name TEXT, by_value TEXT, lines_sql TEXT, finished_at TEXT, error TEXT,
        min_confidence TEXT, dataset_id INTEGER, min_count BIGINT, n_rules BIGINT,
        min_support {real}""",
    ),
    "level_records": (
        "run_id, level",
        """run_id INTEGER NOT NULL, level INTEGER NOT NULL, n_candidates BIGINT NOT NULL,
        n_frequent BIGINT NOT NULL, method TEXT NOT NULL, sql TEXT, seconds {real} NOT NULL""",
    ),
    "run_items": (
        "run_id, item_id",
        """run_id INTEGER NOT NULL, item_id INTEGER NOT NULL, item TEXT NOT NULL, label TEXT,
        spellings TEXT, category_id INTEGER, support_count BIGINT""",
    ),
    "frequent_items": (
        "run_id, place",
        "run_id INTEGER NOT NULL, place INTEGER NOT NULL, item_id INTEGER NOT NULL",
    ),
    "frequent_itemsets": (
        "run_id, itemset_id",
        """run_id INTEGER NOT NULL, itemset_id INTEGER NOT NULL, size INTEGER NOT NULL,
        item_ids TEXT NOT NULL, support_count BIGINT NOT NULL, is_closed BOOLEAN,
        is_maximal BOOLEAN""",
    ),
    "rejected_pairs": (
        "run_id, place",
        "run_id INTEGER NOT NULL, place INTEGER NOT NULL, entries TEXT NOT NULL",
    ),
    "rejected_itemsets": (
        "run_id, size, place",
        """run_id INTEGER NOT NULL, size INTEGER NOT NULL, place INTEGER NOT NULL,
        item_ids TEXT NOT NULL, support_count BIGINT NOT NULL""",
    ),
    "rule_records": (
        "run_id, antecedent_id, consequent_id",
        """run_id INTEGER NOT NULL, antecedent_id INTEGER NOT NULL,
        consequent_id INTEGER NOT NULL, support_count BIGINT NOT NULL""",
    ),
}
LONG_TEXTS = {"basket_blocks": "baskets", "rejected_pairs": "entries"}


class SQLite:
    """The pieces of SQL that differ. CROSS JOIN fixes SQLite's join order, and so row order."""

    real = "DOUBLE"
    infinity = "9e999"

    def array(self, *texts: str) -> str:
        return f"json_array({', '.join(texts)})"

    def integers(self, json_array: str, alias: str) -> str:
        return f"json_each({json_array}) AS {alias}"

    def members(self, json_object: str, alias: str) -> str:
        return f"json_each({json_object}) AS {alias}"

    def spell(self, itemset: str, what: str) -> str:
        return f"""(SELECT json_group_array({what}) FROM json_each({itemset}.item_ids) AS id
            CROSS JOIN apriori_run_items AS i
            WHERE i.run_id = {itemset}.run_id AND i.item_id = id.value)"""

    def places(self, first: str, last: str) -> tuple[str, str]:
        """Give a join, and a condition, that make `pb.place` range from `first` to `last`."""
        return "", f"pb.place BETWEEN {first} AND {last}"


class Postgres(SQLite):
    real = "DOUBLE PRECISION"
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"

    def array(self, *texts: str) -> str:
        return f"CAST(array_to_json(ARRAY[{', '.join(texts)}]) AS TEXT)"

    def integers(self, json_array: str, alias: str) -> str:
        return f"unnest(CAST(translate({json_array}, '[]', '{{}}') AS BIGINT[])) AS {alias} (value)"

    def members(self, json_object: str, alias: str) -> str:
        return f"json_each_text(CAST({json_object} AS JSON)) AS {alias}"

    def spell(self, itemset: str, what: str) -> str:
        # One look-up an item: a join here could be planned as a scan of all the run's items.
        return f"""CAST(array_to_json(ARRAY(
            SELECT (SELECT {what} FROM apriori_run_items AS i
                    WHERE i.run_id = {itemset}.run_id AND i.item_id = id.value)
            FROM {self.integers(f"{itemset}.item_ids", "id")} ORDER BY id.value)) AS TEXT)"""

    def places(self, first: str, last: str) -> tuple[str, str]:
        return (
            f"CROSS JOIN generate_series({first}, {last}) AS span (place)",
            "pb.place = span.place",
        )


def views(sql: SQLite) -> dict[str, str]:
    def ratio(top: str, bottom: str) -> str:
        return f"CAST({top} AS DOUBLE PRECISION) / ({bottom})"

    def label(item: str) -> str:
        return f"coalesce({item}.label, {item}.item)"

    def spelt(itemset: str, items: str = "items", labels: str = "labels") -> str:
        texts, names = sql.spell(itemset, "i.item"), sql.spell(itemset, label("i"))
        return f"{texts} AS {items}, {names} AS {labels}"

    def support(count: str) -> str:
        return f"{count} AS support_count, {ratio(count, 'r.n_baskets')} AS support"

    # An entry of rejected pairs is (count * F + gap) * F + second, for F frequent items.
    second, entry_count = "e.value % f.n_frequent", "e.value / f.n_frequent / f.n_frequent"
    span, in_span = sql.places(f"{second} - e.value / f.n_frequent % f.n_frequent", second)
    pair_count = f"CASE WHEN pb.place = {second} THEN {entry_count} ELSE 0 END"
    n, x, y, xy = "r.n_baskets", "x.support_count", "y.support_count", "s.support_count"
    return {
        "datasets": """
            SELECT coalesce(n.name, substr(d.fingerprint, 1, 12)) AS dataset,
                n.name IS NOT NULL AS is_named, d.n_baskets, d.n_items, d.n_lines,
                coalesce(n.n_rows_dropped, d.n_rows_dropped) AS n_rows_dropped,
                (SELECT count(*) FROM apriori_run_records AS r
                 WHERE r.dataset_id = d.dataset_id) AS n_runs,
                coalesce(n.source, d.source) AS source,
                coalesce(n.created_at, d.created_at) AS created_at, d.fingerprint, d.dataset_id,
                coalesce(n.selection, d.selection) AS selection
            FROM apriori_dataset_records AS d
            LEFT JOIN apriori_dataset_names AS n ON n.dataset_id = d.dataset_id""",
        "transactions": f"""
            SELECT d.dataset, basket.key AS basket, i.item, {label("i")} AS label, i.category
            FROM apriori_datasets AS d
            CROSS JOIN apriori_basket_blocks AS b
            CROSS JOIN {sql.members("b.baskets", "basket")}
            CROSS JOIN {sql.integers("basket.value", "id")}
            CROSS JOIN apriori_dataset_items AS i
            WHERE b.dataset_id = d.dataset_id
                AND i.dataset_id = d.dataset_id AND i.item_id = id.value""",
        "runs": f"""
            SELECT r.run_id, r.name, r.status, r.source,
                coalesce(r.dataset_name, (
                    SELECT min(d.dataset) FROM apriori_datasets AS d
                    WHERE d.dataset_id = r.dataset_id)) AS dataset,
                r.by_value, r.n_baskets, r.n_items, r.n_rows_dropped,
                coalesce(r.min_support, {ratio("r.min_count", n)}) AS min_support, r.min_count,
                (SELECT CAST(sum(l.n_frequent) AS BIGINT) FROM apriori_level_records AS l
                 WHERE l.run_id = r.run_id AND r.status = 'complete') AS n_itemsets,
                r.n_rules, r.engine, r.options, r.fingerprint, r.version, r.started_at,
                r.finished_at, r.error
            FROM apriori_run_records AS r""",
        "levels": """
            SELECT run_id, level, n_candidates, n_frequent, method, sql, seconds
            FROM apriori_level_records""",
        "candidates": f"""
            SELECT r.run_id, 1 AS level, {sql.array("i.item")} AS items,
                {sql.array(label("i"))} AS labels, {support("i.support_count")},
                i.support_count >= r.min_count AS is_frequent
            FROM apriori_run_records AS r CROSS JOIN apriori_run_items AS i
            WHERE i.run_id = r.run_id AND i.support_count IS NOT NULL
            UNION ALL
            SELECT r.run_id, s.size + 0, {spelt("s")}, {support(xy)}, 1 = 1
            FROM apriori_run_records AS r CROSS JOIN apriori_frequent_itemsets AS s
            WHERE s.run_id = r.run_id AND s.size > 1
            UNION ALL
            SELECT r.run_id, 2, {sql.array("a.item", "b.item")},
                {sql.array(label("a"), label("b"))},
                {support(f"CAST({pair_count} AS BIGINT)")}, 1 = 0
            FROM apriori_run_records AS r
            CROSS JOIN apriori_level_records AS f
            CROSS JOIN apriori_rejected_pairs AS p
            CROSS JOIN apriori_frequent_items AS pa
            CROSS JOIN apriori_run_items AS a
            CROSS JOIN {sql.integers("p.entries", "e")} {span}
            CROSS JOIN apriori_frequent_items AS pb
            CROSS JOIN apriori_run_items AS b
            WHERE f.run_id = r.run_id AND f.level = 1 AND p.run_id = r.run_id
                AND pa.run_id = r.run_id AND pa.place = p.place
                AND a.run_id = r.run_id AND a.item_id = pa.item_id
                AND pb.run_id = r.run_id AND {in_span}
                AND b.run_id = r.run_id AND b.item_id = pb.item_id
                AND {pair_count} < r.min_count
                AND coalesce(a.category_id, -1) <> b.item_id
                AND coalesce(b.category_id, -1) <> a.item_id
            UNION ALL
            SELECT r.run_id, s.size + 0, {spelt("s")}, {support(xy)}, 1 = 0
            FROM apriori_run_records AS r CROSS JOIN apriori_rejected_itemsets AS s
            WHERE s.run_id = r.run_id""",
        "itemsets": f"""
            SELECT r.run_id, s.itemset_id, s.size, {spelt("s")}, {support(xy)},
                s.is_closed, s.is_maximal
            FROM apriori_run_records AS r JOIN apriori_frequent_itemsets AS s ON s.run_id = r.run_id
            WHERE r.status = 'complete'""",
        "itemset_items": f"""
            SELECT r.run_id, s.itemset_id, i.item, {label("i")} AS label
            FROM apriori_run_records AS r
            JOIN apriori_frequent_itemsets AS s ON s.run_id = r.run_id
            CROSS JOIN {sql.integers("s.item_ids", "id")}
            CROSS JOIN apriori_run_items AS i
            WHERE r.status = 'complete' AND i.run_id = r.run_id AND i.item_id = id.value""",
        "rules": f"""
            SELECT r.run_id, {spelt("x", "antecedent", "antecedent_labels")},
                {spelt("y", "consequent", "consequent_labels")}, {support(xy)},
                {ratio(xy, x)} AS confidence,
                {ratio(f"{n} * {xy}", f"{x} * {y}")} AS lift,
                {ratio(f"{n} * {xy} - {x} * {y}", f"{n} * {n}")} AS leverage,
                CASE WHEN {y} = {n} THEN NULL WHEN {x} = {xy} THEN {sql.infinity}
                    ELSE {ratio(f"{x} * ({n} - {y})", f"{n} * ({x} - {xy})")} END AS conviction,
                {x} AS antecedent_count, {y} AS consequent_count, s.antecedent_id, s.consequent_id
            FROM apriori_run_records AS r
            CROSS JOIN apriori_rule_records AS s
            CROSS JOIN apriori_frequent_itemsets AS x
            CROSS JOIN apriori_frequent_itemsets AS y
            WHERE r.status = 'complete' AND s.run_id = r.run_id
                AND x.run_id = r.run_id AND x.itemset_id = s.antecedent_id
                AND y.run_id = r.run_id AND y.itemset_id = s.consequent_id""",
    }


def statements(dialect: str) -> Iterator[str]:
    on_sqlite = dialect == "sqlite"
    sql = SQLite() if on_sqlite else Postgres()
    for name, (key, columns) in TABLES.items():
        # Long rows waste space in a table that is its own index.
        clustered = " WITHOUT ROWID" if on_sqlite and name not in LONG_TEXTS else ""
        yield (
            f"CREATE TABLE apriori_{name} ({columns.format(real=sql.real)}, "
            f"CONSTRAINT apriori_{name}_key PRIMARY KEY ({key})){clustered}"
        )
    for name, column in () if on_sqlite else LONG_TEXTS.items():
        # Compressing these would take longer than counting them.
        yield f"ALTER TABLE apriori_{name} ALTER {column} SET STORAGE EXTERNAL"
    yield "INSERT INTO apriori_last_ids VALUES (1, 0, 0)"
    for name, query in views(sql).items():
        yield f"CREATE VIEW apriori_{name} AS {query}"


def upgrade() -> None:
    from alembic import op

    for statement in statements(op.get_bind().dialect.name):
        op.execute(statement)
