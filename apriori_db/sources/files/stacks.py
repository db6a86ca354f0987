"""Several tables with the same columns, such as a file for each month, read as one."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa

from apriori_db.advice import DoubtError, Options
from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import as_text, key_column
from apriori_db.sources.files.tables import (
    ORDINAL,
    PART,
    Batches,
    LaidOut,
    Table,
    Tables,
    match_all,
)
from apriori_db.sources.selection import Selection

_PERIOD = re.compile(
    r"(?i)\d+|(?<![a-z])(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
)


@dataclass(frozen=True, kw_only=True)
class Stack(Table):
    parts: Collection[Table]

    def doubts(self, selection: Selection, place: str) -> dict[str, DoubtError]:
        keys = selection.basket if selection.layout in ("lines", None) else ("basket",)
        if PART in selection.basket or not _share_keys(self.parts, keys):
            return {}
        cause = f"Several tables of {place} have the same order numbers, so each may count anew."
        return {"keys": DoubtError(cause, {"basket": (PART, *selection.basket)}, {"as_is": True})}


def stacked(parts: Tables, selection: Selection) -> LaidOut:
    """Read each part as the first is read, with a column that names it."""
    (first_name, open_first), *others = parts.items()
    basket = tuple(key for key in selection.basket if key != PART)
    first, resolved = open_first(replace(selection, basket=basket))
    tables = {first_name: first} | {name: open_part(resolved)[0] for name, open_part in others}

    def batches(names: Sequence[str]) -> Batches:
        wanted = [name for name in names if name != PART] or first.header[:1]
        for part, table in tables.items():
            for batch in table.read(map(table.column, wanted)):
                columns = [*batch.columns, pa.repeat(part, len(batch))]
                yield pa.record_batch(columns, [*wanted, PART])

    common = set.intersection(*map(_columns, tables.values()))
    header = [*(name for name in first.header if name.casefold() in common), PART]
    # Each part numbers its rows from 1.
    is_numbered = resolved.basket == ((ORDINAL,) if resolved.layout == "lines" else ())
    if is_numbered or PART in selection.basket:
        resolved = replace(resolved, basket=(PART, *resolved.basket))
    place = f"{first.place} and the like"
    return Stack(place, header, batches, first.types, parts=tables.values()), resolved


def options_for_all(tables: Mapping[str, Table], chosen: Selection) -> Options | None:
    """Say how to mine all parts together, if the table that was chosen is one of several.

    Parts have names that differ only in a period, or else the same columns and other orders.
    """
    if not chosen.table or chosen.table not in tables:
        return None
    own, stem = tables[chosen.table], _stem(chosen.table)

    def is_part(name: str) -> bool:
        ours, theirs = _columns(own), _columns(tables[name])
        if _stem(name) == stem:
            return 2 * len(ours & theirs) > len(ours | theirs)
        return ours == theirs and not _share_keys([own, tables[name]], chosen.basket)

    if len(names := list(filter(is_part, tables))) < 2:
        return None
    fitting = (own for own in (stem, "*") if match_all([own], list(tables), "table", "") == names)
    counts_anew = _share_keys([tables[name] for name in names], chosen.basket)
    basket = {"basket": (PART, *chosen.basket)} if counts_anew else {}
    return {"table": next(fitting, ",".join(names)), **basket}


def _share_keys(parts: Collection[Table], keys: Sequence[str]) -> bool:
    """Compare their first lines. An order may have been cut in two between each and the next."""
    distinct = []
    with suppress(SourceError):  # The key may be in another table, or made by a query.
        for table in parts if keys else ():
            for batch in islice(table.read(map(table.column, keys)), 1):
                distinct.append(as_text(key_column(batch.columns, tidies=True)).unique())
    together = pa.chunked_array(distinct, pa.string())
    return len(together) - len(together.unique()) >= len(parts)


def _columns(table: Table) -> set[str]:
    return set(map(str.casefold, table.header))


def _stem(name: str) -> str:
    """Put a star for a name's period: `sales_2024-01` gives `sales_*`."""
    return re.sub(r"\*([-_ .]*\*)+", "*", _PERIOD.sub("*", name))
