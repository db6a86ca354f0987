"""One peer's whole job, as a script: read the lines, mine, write the itemsets to `peer_itemsets`.

    python peers.py PEER ALGORITHM LOADER LAYOUT SOURCE TARGET SUPPORT

Each library is imported where it is used, so that no peer pays for another's.
"""

import gc
import json
import os
import sys
from collections import Counter
from contextlib import closing
from itertools import accumulate, chain, pairwise

SEPARATOR = ","  # SQLite joins fastest with its default. No workload has one in an item.
# The table, the basket and the item. A shop's cancelled orders are left out.
LAYOUTS = {"flat": ("lines", "basket", "item"), "shop": ("order_lines", "order_id", "product_id")}


def connect(database):
    if database.startswith("postgresql:"):
        import psycopg

        connection = psycopg.connect(database)
        connection.execute("SET work_mem = '256MB'")
        return connection
    import sqlite3

    connection = sqlite3.connect(database)
    connection.execute(f"PRAGMA threads = {os.cpu_count()}")
    return connection


def fetch(database, query):
    with closing(connect(str(database))) as connection:
        return connection.execute(query).fetchall()


def joined(source, column):
    if source.startswith("postgresql:"):
        return f"string_agg({column}::text, '{SEPARATOR}')"
    return f"group_concat({column})"


class Grouped:
    """Baskets as lists of text, grouped by the database. Needs no import."""

    def __init__(self, source, layout="flat"):
        table, basket, item = LAYOUTS[layout]
        if layout == "shop":
            table += " JOIN orders ON orders.id = order_id WHERE status <> 'cancelled'"
        query = f"SELECT {joined(source, item)} FROM {table} GROUP BY {basket}"
        self.baskets = [text.split(SEPARATOR) for (text,) in fetch(source, query)]
        self.n_baskets = len(self.baskets)

    def lists(self, min_count):
        return self.baskets

    def sparse(self, min_count):
        counts = Counter(chain.from_iterable(self.baskets))
        names = [name for name, count in counts.items() if count >= min_count]
        codes = {name: code for code, name in enumerate(names)}
        rows = [sorted({codes[name] for name in own if name in codes}) for own in self.baskets]
        return [0, *accumulate(map(len, rows))], list(chain.from_iterable(rows)), names


class Columns:
    """Whole columns, read as strings in parallel ranges, then coded and sorted in NumPy."""

    def __init__(self, source, layout="flat"):
        import numpy as np

        baskets, codes, self.names = self.read(source, layout)
        baskets <<= 24
        baskets |= codes
        baskets.sort()
        self.lines = baskets[np.append(True, baskets[1:] != baskets[:-1])]
        self.n_baskets = int(np.count_nonzero(np.diff(self.lines >> 24))) + 1

    def read(self, source, layout):
        from concurrent.futures import ThreadPoolExecutor

        import numpy as np

        table, basket, item = LAYOUTS[layout]
        is_kept = self.kept_orders(source) if layout == "shop" else None
        [(sample,)] = fetch(source, f"SELECT {item} FROM {table} LIMIT 1")
        if source.startswith("postgresql:"):
            size = f"SELECT pg_relation_size('{table}') / 8192"
            step, within = 2_000, "ctid >= '({},0)' AND ctid < '({},0)'"
        else:
            size = f"SELECT max(rowid) FROM {table}"
            step, within = 300_000, "rowid > {} AND rowid <= {}"
        [(end,)] = fetch(source, size)
        columns = f"{joined(source, basket)}, {joined(source, item)}"

        def read_range(start):
            query = f"SELECT {columns} FROM {table} WHERE {within.format(start, start + step)}"
            [(baskets, items)] = fetch(source, query)
            baskets = np.fromstring(baskets or "", np.int64, sep=SEPARATOR)
            if isinstance(sample, int):
                items = np.fromstring(items or "", np.int32, sep=SEPARATOR)
                kept = slice(None) if is_kept is None else is_kept[baskets]
                return baskets[kept], items[kept]
            import pyarrow as pa
            import pyarrow.compute as pc

            # Arrow's conversions from Python and to NumPy import pandas; buffers do not.
            data = pa.py_buffer((items or "").encode())
            ends = pa.py_buffer(np.array([0, data.size], np.int32))
            whole = pa.StringArray.from_buffers(1, ends, data)
            texts = pc.split_pattern(whole, SEPARATOR).values[: len(baskets)]
            return baskets, texts.dictionary_encode()

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            baskets, items = zip(*pool.map(read_range, range(0, end, step)), strict=True)
        if isinstance(sample, int):
            return np.concatenate(baskets), np.concatenate(items), range(1 << 24)
        import pyarrow as pa

        return np.concatenate(baskets), *self.decode(pa.chunked_array(items))

    @staticmethod
    def kept_orders(source):
        """Whether each order counts, by its key. That is quicker than a join in the database."""
        import numpy as np

        last = "(SELECT max(id) FROM orders)"
        query = f"SELECT {last}, {joined(source, 'id')} FROM orders WHERE status = 'cancelled'"
        [(last, cancelled)] = fetch(source, query)
        is_kept = np.ones(last + 1, bool)
        is_kept[np.fromstring(cancelled or "", np.int64, sep=SEPARATOR)] = False
        return is_kept

    @staticmethod
    def decode(items):
        import numpy as np

        items = items.combine_chunks()
        return np.from_dlpack(items.indices), items.dictionary.to_pylist()

    def sparse(self, min_count):
        """Each basket's start, the codes of its frequent items, and the names of those codes."""
        import numpy as np

        codes = self.lines.astype(np.int32) & 0xFFFFFF
        is_frequent = np.bincount(codes) >= min_count
        is_kept = is_frequent[codes]
        baskets = self.lines[is_kept] >> 24
        del self.lines
        starts = np.full(self.n_baskets + 1, len(baskets))  # Emptied baskets come last.
        firsts = np.flatnonzero(np.append(True, baskets[1:] != baskets[:-1]))
        starts[: len(firsts)] = firsts
        names = [str(self.names[code]) for code in np.flatnonzero(is_frequent).tolist()]
        return starts, (np.cumsum(is_frequent, dtype=np.int32) - 1)[codes[is_kept]], names

    def lists(self, min_count):
        import numpy as np

        starts, codes, names = self.sparse(min_count)
        # One object per item, shared by its lines: PyFIM keeps references that it does not own.
        items = np.array(names, object)[codes]
        return [items[start:end].tolist() for start, end in pairwise(memoryview(starts))]


class Parquet(Columns):
    def read(self, source, layout):
        import numpy as np
        import pyarrow.parquet as pq

        table = pq.ParquetFile(source, read_dictionary=["item"]).read()
        baskets = np.concatenate([np.from_dlpack(chunk) for chunk in table["basket"].chunks])
        if table["item"].type == "int64":
            return baskets, np.from_dlpack(table["item"].combine_chunks()), range(1 << 24)
        return baskets, *self.decode(table["item"])


def pyfim(algorithm, data, min_count):
    import fim

    baskets = data.lists(min_count)
    name, _, variant = algorithm.partition(":")
    options = {"algo": variant} if variant else {}
    return getattr(fim, name)(baskets, supp=-min_count, report="a", **options)


def efficient_apriori(algorithm, data, min_count):
    from efficient_apriori.itemsets import itemsets_from_transactions

    baskets = data.lists(min_count)
    levels, _ = itemsets_from_transactions(baskets, share(data, min_count), max_length=999)
    return chain.from_iterable(level.items() for level in levels.values())


def mlxtend(algorithm, data, min_count):
    import pandas as pd
    from mlxtend import frequent_patterns

    matrix, names = one_hot(data, min_count)
    name, _, variant = algorithm.partition(":")
    if variant == "sparse":
        frame = pd.DataFrame.sparse.from_spmatrix(matrix)
    else:
        frame = pd.DataFrame(matrix.toarray(), copy=False)
    options = {"low_memory": True} if name == "apriori" else {}
    found = getattr(frequent_patterns, name)(frame, share(data, min_count), **options)
    return named(found, names, data)


def rusket(algorithm, data, min_count):
    import rusket

    matrix, names = one_hot(data, min_count)
    found = rusket.fpgrowth(matrix, share(data, min_count), use_colnames=False, method=algorithm)
    return named(found, names, data)


def share(data, min_count):
    """Half a basket under the count, where no rounding can move the threshold."""
    return (min_count - 0.5) / data.n_baskets


def one_hot(data, min_count):
    import numpy as np
    from scipy.sparse import csr_matrix

    starts, codes, names = data.sparse(min_count)
    shape = (data.n_baskets, len(names))
    return csr_matrix((np.ones(len(codes), bool), codes, starts), shape), names


def named(frame, names, data):
    counts = (frame["support"] * data.n_baskets).round().astype(int)
    itemsets = ([names[int(code)] for code in codes] for codes in frame["itemsets"].tolist())
    return zip(itemsets, counts.tolist(), strict=True)


def write(target, rows):
    with connect(target) as connection:
        connection.execute("CREATE TABLE peer_itemsets (items TEXT, support_count INTEGER)")
        if target.startswith("postgresql:"):
            with connection.cursor().copy("COPY peer_itemsets FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            connection.executemany("INSERT INTO peer_itemsets VALUES (?, ?)", rows)


def main(peer, algorithm, loader, layout, source, target, percent):
    gc.disable()  # Millions of small lists and no cycles: collecting would only cost time.
    data = {"grouped": Grouped, "columns": Columns, "parquet": Parquet}[loader](source, layout)
    min_count = -(-data.n_baskets * round(float(percent.rstrip("%")) * 10_000) // 1_000_000)
    miners = {miner.__name__: miner for miner in (pyfim, rusket, mlxtend, efficient_apriori)}
    found = miners[peer.replace("-", "_")](algorithm, data, min_count)
    found = chain([([], data.n_baskets)], found)  # The empty itemset records the baskets.
    write(target, ((json.dumps(items), count) for items, count in found))


if __name__ == "__main__":
    main(*sys.argv[1:])
