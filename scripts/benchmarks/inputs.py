"""Write a workload's lines to a database or to a file, chosen by its name."""

import gzip
import json
import sqlite3
from contextlib import closing
from itertools import chain

import numpy as np


def create_table(items):
    return f"CREATE TABLE lines (basket INTEGER, item {'TEXT' if items.dtype == object else 'INT'})"


def rows(chunks):
    for baskets, items in chunks:
        yield from zip(baskets.tolist(), items.tolist(), strict=True)


def grouped(chunks):
    baskets, items = (np.concatenate(column) for column in zip(*chunks, strict=True))
    order = baskets.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(baskets[order])) + 1
    return (basket.tolist() for basket in np.split(items[order], starts))


def to_postgres(chunks, url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for index, chunk in enumerate(chunks):
            if index == 0:
                connection.execute(create_table(chunk[1]))
            with connection.cursor().copy("COPY lines FROM STDIN") as copy:
                copy.write("".join(f"{basket}\t{item}\n" for basket, item in rows([chunk])))
        connection.execute("VACUUM ANALYZE lines")
        connection.execute("CHECKPOINT")


def to_sqlite(chunks, path):
    with closing(sqlite3.connect(path)) as connection, connection:
        for index, (baskets, items) in enumerate(chunks):
            if index == 0:
                connection.execute(create_table(items))
            values = np.stack([baskets.astype(object), items.astype(object)], axis=1)
            for batch in np.array_split(values, len(values) // 400 + 1):
                insert = f"INSERT INTO lines VALUES {','.join(['(?,?)'] * len(batch))}"
                connection.execute(insert, batch.ravel().tolist())


def to_parquet(chunks, path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.table({"basket": baskets, "item": items}) for baskets, items in chunks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def to_xlsx(chunks, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(chain([("basket", "item")], rows(chunks))):
            sheet.write_row(number, 0, row)


def delimited(chunks, separator=","):
    yield f"basket{separator}item\n"
    yield from (f"{basket}{separator}{item}\n" for basket, item in rows(chunks))


def fimi(chunks):
    numbers = {}
    for basket in grouped(chunks):
        yield " ".join(numbers.setdefault(item, str(len(numbers))) for item in basket) + "\n"


def one_hot(chunks, n_columns=50):
    """A column per SKU would be 20,000 wide, so the SKUs are folded into a few columns."""
    yield ",".join(f"group{column}" for column in range(n_columns)) + "\n"
    for basket in grouped(chunks):
        present = {int(item[-6:]) % n_columns for item in basket}
        yield ",".join("01"[column in present] for column in range(n_columns)) + "\n"


def objects(chunks):
    return (f'{{"basket": {basket}, "item": "{item}"}}' for basket, item in rows(chunks))


def json_array(elements):
    return chain(["[", next(elements)], (f",\n{element}" for element in elements), ["]"])


def text(make_lines, opener=open):
    def write(chunks, path):
        with opener(path, "wt") as file:
            file.writelines(make_lines(chunks))

    return write


WRITERS = {
    "lines.sqlite": to_sqlite,
    "lines.parquet": to_parquet,
    "lines.csv": text(delimited),
    "lines.csv.gz": text(delimited, lambda path, mode: gzip.open(path, mode, 6)),  # noqa: SIM115
    "lines.tsv": text(lambda chunks: delimited(chunks, "\t")),
    "lines.json": text(lambda chunks: json_array(objects(chunks))),
    "lines.jsonl": text(lambda chunks: (f"{line}\n" for line in objects(chunks))),
    "lines.xlsx": to_xlsx,
    "baskets.csv": text(lambda chunks: (",".join(basket) + "\n" for basket in grouped(chunks))),
    "baskets.json": text(lambda chunks: json_array(map(json.dumps, grouped(chunks)))),
    "baskets.jsonl": text(lambda chunks: (json.dumps(basket) + "\n" for basket in grouped(chunks))),
    "baskets.dat": text(fimi),
    "one-hot.csv": text(one_hot),
}


def cached_file(folder, workload, kind):
    path = folder / f"{workload.name}-{kind}"
    if not path.exists():
        unfinished = folder / f"unfinished-{path.name}"
        unfinished.unlink(missing_ok=True)
        WRITERS[kind](workload.chunks(), unfinished)
        unfinished.rename(path)
    return path
