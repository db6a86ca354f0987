"""The one check on what was read, whatever the source: is it baskets, or a misreading?"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.advice import DoubtError, Options
from apriori_db.datasets.dataset import Dataset
from apriori_db.discovery import hints
from apriori_db.sources.cells import separator_in, without_count
from apriori_db.sources.lines import Batch, Catalog, Sink, Source
from apriori_db.sources.shape import NULL_WORDS
from apriori_db.watch import Watch

_SAMPLE = 5_000
_MANY = 10
_AS_IS: Options = {"as_is": True}
_ROUNDED = r"\d([.,]\d{1,5})?E\+[1-9]\d"
_ODD_KEY = rf"(^|\|) *({_ROUNDED}|{'|'.join(map(re.escape, NULL_WORDS))}) *($|\|)"
_CENTS = re.compile(r"-?\d+([.,]\d\d?)?")
_PRICE = re.compile(rf"{hints.CURRENCY} ?-?[\d.,]+|-?[\d., ]+{hints.CURRENCY}")
_HEADING = re.compile(r"(?i)(order|basket|transaction|item|product)\W?s?\W?( ?\d+|_?id|_?name)?")


class Witness(Source):
    """Passes a source's lines on, and keeps what the check has to see of them."""

    def __init__(self, source: Source) -> None:
        self.source, self.description, self.selection = source, source.description, source.selection
        self.tidies = source.tidies
        self.sizes: list[int] = []
        self.first: dict[str, list[str]] = {}
        """The first lines, by role."""
        self.odd_keys: set[str] = set()

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        def note(batch: Batch) -> None:
            keys = batch["basket"]
            if (self.source.is_text or not self.first) and keys.type == pa.string():
                keys = keys.filter(pc.invert(pc.ascii_is_decimal(keys))).unique()
                odd = keys.filter(pc.match_substring_regex(keys, _ODD_KEY))[:_SAMPLE]
                self.odd_keys.update(p.strip() for key in _texts(odd) for p in key.split("|"))
            if not self.first and len(batch):
                roles = {"basket", "item", "label"}.intersection(batch.column_names)
                self.first = {role: _texts(batch[role][:_SAMPLE]) for role in roles}
            self.sizes.append(len(batch))
            sink(batch)

        return self.source.read(note, watch)


def refuse_misreading(witness: Witness, datasets: Sequence[Dataset]) -> None:
    """Stop at the first sign of one."""
    selection = witness.selection
    if selection.as_is:
        return
    for doubt in witness.source.doubts.values():  # Columns were chosen among rows in doubt.
        raise doubt
    for doubt in _Check(witness, datasets).doubts():
        used = asdict(selection) | {"layout": None if selection.item else selection.layout}
        raise DoubtError(doubt.cause, *({**used, **each} for each in doubt.remedies))


class _Check:
    def __init__(self, witness: Witness, datasets: Sequence[Dataset]) -> None:
        self._witness, self._datasets = witness, datasets
        self._selection, self._place = witness.selection, witness.description
        self._items = max(datasets, key=lambda dataset: dataset.n_lines).items
        self._some = self._items.texts[:: len(self._items.texts) // _SAMPLE + 1]
        self._n_lines = sum(dataset.n_lines for dataset in datasets)
        self._has_pairs = self._n_lines > 1.02 * sum(dataset.n_baskets for dataset in datasets)

    def doubts(self) -> Iterator[DoubtError]:
        yield from self._rounded_numbers()
        yield from self._whole_cells()
        yield from self._dropped_rows()
        yield from self._heading()
        yield from self._null_words()
        yield from self._prices()
        yield from self._many_labels()

    def _rounded_numbers(self) -> Iterator[DoubtError]:
        for role, values in ("order number", sorted(self._witness.odd_keys)), ("item", self._some):
            for value in filter(re.compile(_ROUNDED).fullmatch, values):
                yield DoubtError(
                    f"The {role} {value!r} in {self._place} is in a spreadsheet's scientific "
                    "notation, which has cut its last digits, so that different ones are now the "
                    "same. They cannot be recovered: export the data again, and do not save it "
                    "from a spreadsheet. If they are truly written so, add --as-is."
                )

    def _dropped_rows(self) -> Iterator[DoubtError]:
        n_dropped = sum(dataset.n_rows_dropped for dataset in self._datasets)
        n_rows = sum(self._witness.sizes) or n_dropped + self._n_lines
        keys = self._witness.first.get("basket", [])
        filled = list(filter(None, keys))
        given = self._selection
        may_fill = self._witness.tidies and given.layout == "lines" and not given.fill_down
        if may_fill and not self._has_pairs and len(filled) == len(set(filled)):
            if keys[0] and len(keys) > len(filled):
                cause = f"Each order's key in {self._place} seems to be on its first line only."
                yield DoubtError(cause, {"fill_down": True}, _AS_IS)
            if given.where and len(filled) >= _MANY and self._some[1:] and not given.is_spread:
                cause = (
                    f"Only one line of each order in {self._place} passes --where. It may ask "
                    "about a column that is filled on first lines only."
                )
                yield DoubtError(cause, {"fill_down": True}, _AS_IS)
        if n_dropped >= _MANY and 2 * n_dropped > n_rows and not self._selection.null:
            yield DoubtError(
                f"{n_dropped:,} of the {n_rows:,} rows of {self._place} have no basket or no item. "
                "Check --basket and --item, or else let those rows be dropped.",
                _AS_IS,
            )

    def _whole_cells(self) -> Iterator[DoubtError]:
        if self._selection.split:
            return
        if not self._has_pairs and (separator := separator_in(self._some)):
            example = max(self._some[:_MANY], key=len)[:80]
            cause = f"No basket of {self._place} holds two items, but {example!r} may be several."
            of_one_item = dict.fromkeys(("label", "category", "amount"))
            yield DoubtError(cause, {**of_one_item, "split": separator}, _AS_IS)
        if self._selection.layout == "baskets":
            known = set(self._some)
            for item in (i for i in self._some if "=" in i and i != without_count(i) in known):
                cause = f"The item {item[:60]!r} of {self._place} seems to carry its quantity."
                yield DoubtError(cause, {"split": ","}, _AS_IS)
            if known == {"true", "false"}:
                yield DoubtError(
                    "The only items are true and false. Give a one-hot table as a NumPy array or "
                    "a DataFrame, or add --as-is."
                )

    def _heading(self) -> Iterator[DoubtError]:
        lines = self._witness.first
        if self._selection.layout != "baskets" or not lines:
            return
        keys, items = lines["basket"], lines["item"]
        first = [item for key, item in zip(keys, items, strict=True) if key == keys[0]]
        later = set(items[len(first) :])
        looks_so = 2 * sum(bool(_HEADING.fullmatch(item)) for item in first) > len(first)
        if looks_so and later and not any(i in first or _HEADING.fullmatch(i) for i in later):
            stems = Counter(re.sub(r"\d+", "*", item) for item in first)
            pattern, n_columns = stems.most_common(1)[0]
            remedy: Options = {"skip": (self._selection.skip or 0) + 1}
            if 1 < n_columns < len(first) and self._witness.tidies:
                remedy = {"layout": None, "item_columns": (pattern,)}
            cause = f"The first basket of {self._place}, {repr(first)[:100]}, looks like a header."
            yield DoubtError(cause, remedy, _AS_IS)

    def _null_words(self) -> Iterator[DoubtError]:
        if not self._witness.source.is_text or self._selection.null or self._selection.no_null:
            return
        found = self._witness.odd_keys.intersection(NULL_WORDS)
        found.update(*(set(NULL_WORDS).intersection(each.items.texts) for each in self._datasets))
        if found:
            yield DoubtError(
                f"{self._place} has {' and '.join(map(repr, sorted(found)))} as an item or a key, "
                "which may stand for no value.",
                {"null": tuple(sorted(found))},
                {"no_null": True},
            )

    def _prices(self) -> Iterator[DoubtError]:
        item, label = self._selection.item or "", self._selection.label
        column = item.rpartition(".")[2]
        is_named = column in hints.MONEY and column not in hints.KEY
        form = _CENTS if is_named and not _PRICE.fullmatch(self._some[0]) else _PRICE
        n_prices = sum(bool(form.fullmatch(text)) for text in self._some)
        if item and n_prices > 0.9 * len(self._some):
            cause = f"The item {item!r} of {self._place} is a price, such as {self._some[0]!r}."
            yield DoubtError(cause, {"item": label, "label": None}, _AS_IS)

    def _many_labels(self) -> Iterator[DoubtError]:
        lines = self._witness.first
        pairs = Counter(zip(lines.get("item", ()), lines.get("label", ()), strict=False))
        pairs = Counter({pair: n for pair, n in pairs.items() if all(pair)})
        commonest = {item: n for (item, _), n in reversed(pairs.most_common())}
        is_mixed = 3 * sum(commonest.values()) < 2 * pairs.total()
        if is_mixed and len(pairs) >= max(_MANY // 2, 2 * len(commonest)):
            item, label = self._selection.item, self._selection.label
            yield DoubtError(
                f"Each {item!r} of {self._place} goes with several of {label!r}, so it may be a "
                "category or a price, and not the item.",
                {"item": label, "label": None},
                {"label": None},
                _AS_IS,
            )


def _texts(column: pa.Array) -> list[str]:
    """Bad bytes are left for packing to refuse."""
    raw = column.cast(pa.string()).fill_null("").view(pa.binary())
    return [value.decode(errors="replace").strip() for value in raw.to_pylist()]
