"""What --split and --null do to the lines of any source."""

from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.sources.cells import Quantities, split_cells
from apriori_db.sources.lines import Batch, Catalog, Sink, Source
from apriori_db.watch import Watch


class Reshaped(Source):
    """No SQL stands for these lines, so they are always read to this machine."""

    def __init__(self, inner: Source) -> None:
        self._inner, self.description, self.selection = inner, inner.description, inner.selection
        self.tidies, self.is_text = inner.tidies, inner.is_text

    def last_day(self, today: date) -> date | None:
        return self._inner.last_day(today)

    def keep_to(self, first: date, last: date) -> None:
        self._inner.keep_to(first, last)

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        separator, nulls = self.selection.split, self.selection.null
        quantities = Quantities()

        def reshape(batch: Batch) -> None:
            if separator and len(batch):
                rows, items = split_cells(batch["item"], separator, quantities)
                batch = batch.drop_columns("item").take(rows).append_column("item", items)
            sink(nulled(batch, nulls) if nulls else batch)

        catalog = self._inner.read(reshape, watch)
        self.doubts = self._inner.doubts
        if not separator:
            return catalog
        return replace(catalog, equals={"basket": catalog.equals.get("basket", ())})


def nulled(batch: pa.RecordBatch, nulls: tuple[str, ...]) -> pa.RecordBatch:
    """Make NULL of the texts and whole numbers that stand for it."""

    def changed(column: pa.Array) -> pa.Array:
        kind = getattr(column.type, "value_type", column.type)
        if not (pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string())):
            return column
        texts = column.cast(pa.string())
        is_null = pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(nulls))
        return pc.if_else(is_null, None, column if pa.types.is_integer(column.type) else texts)

    return pa.record_batch(list(map(changed, batch.columns)), batch.column_names)
