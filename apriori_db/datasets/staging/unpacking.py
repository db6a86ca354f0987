"""Stored blocks as rows of baskets, in the Postgres database that holds the ledger."""

from collections.abc import Mapping
from itertools import accumulate

from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.work_tables.postgres import Connections, PostgresTables, integers
from apriori_db.datasets.blocks import BLOCK_BASKETS
from apriori_db.datasets.staging.postgres import PostgresBaskets
from apriori_db.errors import LedgerError
from apriori_db.watch import WORKERS

# A basket reads [1,2], or with details [[1,2],[30,40],"ann"].
_UNPACK = """
    WITH added AS (
        INSERT INTO {baskets}
        SELECT first + block * {block_baskets} + place - 1,
            CAST('{{' || ltrim(split_part(basket, ']', 1), '[') || '}}' AS integer[]),
            CASE WHEN basket LIKE '[[%' THEN
                CAST('{{' || nullif(substr(split_part(basket, ']', 2), 3), '') || '}}' AS bigint[])
            END,
            CASE WHEN basket LIKE '[[%' THEN nullif(CAST(basket AS json) ->> 2, '') END
        FROM unnest($1::integer[], $2::integer[]) AS wanted (segment_id, first)
            JOIN {blocks} USING (segment_id),
            json_each_text(CAST(baskets AS json)) WITH ORDINALITY AS entry (key, basket, place)
        WHERE segment_id = ANY($1::integer[]) AND (segment_id + block) % $3 = $4
        RETURNING 1
    )
    SELECT count(*) FROM added
"""
_SHARED_FROM_BASKETS = 20_000


class Unpacked:
    """One table for all the segments that a task counts. Each is added when it is first wanted."""

    def __init__(self, connections: Connections) -> None:
        self._connections, self._tables = connections, connections.tables
        columns = {"items": "INTEGER[]", "amounts": "BIGINT[]", "customer": "TEXT"}
        table = self._tables.create("stored", basket="INTEGER", **columns)
        self._tables.run(f"INSERT INTO {self._tables.quoted(table)} VALUES (-1)")  # In no segment.
        self._tables.sentinel = table
        self.baskets, self._n_baskets = PostgresBaskets(self._tables, table), 0

    def add(self, blocks: TableClause, sizes: Mapping[int, int]) -> list[range]:
        """Unpack segments, given the baskets in each by its id, and give the numbers of these."""
        tables, table, is_first = self._tables, self.baskets.table, not self._n_baskets
        *firsts, self._n_baskets = accumulate(sizes.values(), initial=self._n_baskets)
        sql = _UNPACK.format(
            block_baskets=BLOCK_BASKETS, baskets=tables.quoted(table), blocks=tables.quoted(blocks)
        )
        n_shares = WORKERS if sum(sizes.values()) > _SHARED_FROM_BASKETS else 1

        def unpack(own: PostgresTables, share: int) -> int:
            return int(own.run(sql, integers(sizes), integers(firsts), n_shares, share)[0][0])

        if sum(self._connections.each_filling(unpack, range(n_shares))) != sum(sizes.values()):
            raise LedgerError("The dataset was deleted while it was being opened.")
        if is_first:
            tables.index(table, "basket")
        tables.filled(table)
        return [range(first, first + n) for first, n in zip(firsts, sizes.values(), strict=True)]
