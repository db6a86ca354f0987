"""Making a dataset on a Trino cluster, when the source is there too."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import FromClause, Integer, and_, cast, func, literal_column, or_, select, true
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query, run
from apriori_db.datasets.blocks import BLOCK_BASKETS
from apriori_db.datasets.staging.base import Staging
from apriori_db.errors import SourceError
from apriori_db.sources.lines import Catalog

_JSON_ESCAPES = {char: json.dumps(char)[1:-1] for char in ('"', "\\", *map(chr, range(32)))}
_KEY_RANGES = 128


class TrinoStaging(Staging):
    @contextmanager
    def snapshot(self, lines: Query) -> Iterator[tuple[FromClause, Catalog]]:
        """Copy the lines, as two statements share no snapshot."""
        tables = self.tables
        copy = tables.named("source", lines.selected_columns.keys())
        place = str(tables.connection.engine.url.database).split("/")
        quote = tables.connection.dialect.identifier_preparer.quote_identifier
        name = ".".join(map(quote, [*place, copy.name]))
        # The source's own connection has the catalog and schema that its names are meant for.
        with self.source.snapshot(self.watch) as connection:
            run(connection, f"CREATE TABLE {name} AS {tables.sql(lines)}")
            catalog = self.reader.catalog(connection)
        keys = self.source.lines.columns["basket"]
        self.reader.note_copy(copy)
        self._refuse_nul(list(copy.c)[: len(keys)], list(copy.c)[len(keys) :])
        yield copy, catalog
        tables.drop(copy)

    def item_list(self, item: Expression) -> Expression:
        return func.array_sort(func.array_distinct(func.array_agg(item)))

    def numbered(self, grouped: FromClause) -> TableClause:
        """Number within ranges between sampled keys: one ordering would all be on one worker."""
        utf8 = func.to_utf8(grouped.c.key)
        length = func.to_big_endian_32(cast(func.length(utf8), Integer))
        order = func.concat(length, utf8).label("sort_key")
        baskets = self.tables.create_as("unnumbered", select(grouped, order))
        # The keys with the least hashes are a sample that is the same at every reading.
        hashed = func.concat(func.xxhash64(baskets.c.sort_key), baskets.c.sort_key)
        sample = select(func.min(hashed, _KEY_RANGES - 1).label("bounds")).subquery("sample")
        below: Expression = literal_column("bound -> substr(bound, 9) < sort_key")
        key_range = func.cardinality(func.filter(sample.c.bounds, below)).label("key_range")
        ranged = select(baskets, key_range).join_from(baskets, sample, true()).subquery("ranged")
        group_id, in_range = ranged.c.group_id, (ranged.c.group_id, ranged.c.key_range)
        so_far = func.sum(func.count()).over(partition_by=group_id, order_by=ranged.c.key_range)
        starts = select(*in_range, (so_far - func.count()).label("n_before")).group_by(*in_range)
        start = starts.subquery("starts")
        within = func.row_number().over(partition_by=in_range, order_by=ranged.c.sort_key)
        number = cast(start.c.n_before + within - 1, Integer).label("basket")
        query = select(number, group_id, ranged.c.key, ranged.c["items"]).join_from(
            ranged, start, and_(*(start.c[each.name] == each for each in in_range))
        )
        numbered = self.tables.create_as("dataset", query)
        self.tables.drop(baskets)
        return numbered

    @staticmethod
    def lines_of(baskets: FromClause) -> FromClause:
        line = func.unnest(baskets.c["items"]).table_valued("item").render_derived("line")
        own = [each for each in baskets.c if each.name != "items"]
        return select(*own, line.c.item).join_from(baskets, line, true()).subquery("unpacked")

    def hash_blocks(self, baskets: TableClause) -> tuple[list[Any], None]:
        # Trino's own JSON writes escapes otherwise than the fingerprint's does.
        escapes = f"CAST(JSON '{json.dumps(_JSON_ESCAPES)}' AS MAP(VARCHAR, VARCHAR))"
        key = rf"""regexp_replace(key, '(["\\\x00-\x1f])', found -> {escapes}[found[1]])"""
        entry = _joined("'\"'", key, "'\":['", "array_join(items, ',')", "']'")
        block = _joined("'{'", f"array_join(array_agg({entry} ORDER BY basket), ',')", "'}'")
        hashed = self.tables.run(
            f"SELECT group_id, basket / {BLOCK_BASKETS}, sha256(to_utf8({block})) "
            f"FROM {self.tables.quoted(baskets)} GROUP BY 1, 2"
        )
        return hashed, None

    def _refuse_nul(self, keys: Sequence[Expression], others: Sequence[Expression]) -> None:
        """Refuse the lines that reading them here would, as `verify` must read them."""
        texts = [func.coalesce(self.reader.key(keys), "").label("basket"), *others]
        has_nul = or_(*(func.strpos(text, func.chr(0)) > 0 for text in texts))
        for row in self.tables.rows(select(*texts).where(has_nul).limit(1)):
            role, text = next(each for each in row._mapping.items() if "\0" in each[1])
            raise SourceError(f"The {role} {text[:60]!r} holds a NUL character; remove it.")


def _joined(*texts: str) -> str:
    """Concatenate without `||`, which refuses to make more than a megabyte."""
    return f"array_join(ARRAY[{', '.join(texts)}], '')"
