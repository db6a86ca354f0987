"""Rows with plain columns, as a workbook, a notebook and a flat DataFrame show them."""

from collections.abc import Sequence
from html import escape
from typing import Any

import pyarrow as pa

from apriori_db.ledger.reading import StoredRun
from apriori_db.results.columns import python_values
from apriori_db.results.labels import LABEL_COLUMNS, joined, readable_names


def flattened(batch: pa.RecordBatch, runs: Sequence[StoredRun]) -> pa.RecordBatch:
    """Join each itemset into one text, and add the item to each label that is shared."""
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    named = {
        labels: list(zip(*(_itemsets(columns[own]) for own in (items, labels)), strict=True))
        for items, labels in LABEL_COLUMNS.items()
        if runs and {items, labels} <= columns.keys()
    }
    distinct = {row: list(zip(*row, strict=True)) for rows in named.values() for row in rows}
    names = readable_names((name for own in distinct.values() for name in own), runs)
    text_of = {row: joined(map(names.__getitem__, own)) for row, own in distinct.items()}
    for name, column in columns.items():
        if name in named:
            columns[name] = pa.array([text_of[row] for row in named[name]], pa.string())
        elif column.type == pa.list_(pa.string()):
            columns[name] = pa.array(python_values(column, joined), pa.string())
    return pa.record_batch(columns)


def _itemsets(column: pa.Array) -> list[tuple[str, ...]]:
    as_itemset = None if pa.types.is_list(column.type) else lambda item: (item,)
    return list(python_values(column, as_itemset))


def html_table(names: Sequence[str], rows: Sequence[Sequence[Any]], caption: str) -> str:
    def cell(value: Any) -> str:
        text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
        # Notebooks typeset what stands between two dollar signs, unless an element parts them.
        return escape(text).replace("$", "<span>$</span>")

    def line(tag: str, values: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell(each)}</{tag}>" for each in values) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    head = f"<caption>{cell(caption)}</caption><thead>{line('th', names)}</thead>"
    return f"<table>{head}<tbody>{body}</tbody></table>"
