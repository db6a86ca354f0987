"""What a dataset is, wherever its baskets happen to be held."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Items:
    """A dataset's items in code-point order. An item's id is its position."""

    texts: list[str]
    labels: list[str | None]
    categories: list[str | None]
    support_counts: NDArray[np.int64]
    spellings: Mapping[int, list[str]] = field(default_factory=dict)
    """How the source writes an item, for those that it does not write just as their text."""


@dataclass(frozen=True)
class Part:
    """Some whole baskets: the size of each, and then all their items, ascending in each."""

    sizes: NDArray[np.int64]
    items: NDArray[np.int32]

    @classmethod
    def of_lines(cls, lines: NDArray[np.int64]) -> Self:
        """Group sorted, distinct lines, each being `basket << 32 | item`."""
        baskets = lines >> 32
        is_edge = np.ones(len(lines) + 1, bool)
        np.not_equal(baskets[1:], baskets[:-1], out=is_edge[1:-1])
        return cls(np.diff(np.flatnonzero(is_edge)), lines.astype(np.int32))

    @classmethod
    def of_parts(cls, parts: Iterable[Self]) -> Self:
        sizes, items = zip(*((part.sizes, part.items) for part in parts), strict=True)
        return cls(np.concatenate(sizes), np.concatenate(items))

    def basket_of_line(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def lines_of(self, used: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Give the item and the basket of each line whose item is marked."""
        kept = np.flatnonzero(used.take(self.items))
        return self.items.take(kept), self.basket_of_line().take(kept)


PartLoader = Callable[[], Part]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The baskets of one reading of a source."""

    items: Items
    n_baskets: int
    n_rows_dropped: int
    fingerprint: str
    group: str | None = None
    """Under `--by`, the value that these baskets share."""
    parts: Sequence[PartLoader] = ()
    """The baskets, unless they stayed in the engine's database."""
    blocks: Callable[[], Iterable[bytes]] = tuple
    """The baskets as the ledger keeps them, unless they stayed in the engine's database."""
    staged: Any = None
    """Otherwise, the engine's work table that holds them."""
    staged_blocks: Any = None
    """And that which holds them as the ledger does, if the engine is the ledger's database."""

    @property
    def n_lines(self) -> int:
        return int(self.items.support_counts.sum())


def fingerprint(items: Items, block_digests: Iterable[bytes]) -> str:
    """Hash the items and, in order, the SHA-256 of each block of baskets."""
    digest = hashlib.sha256(json.dumps([items.texts, items.labels, items.categories]).encode())
    digest.update(b"".join(block_digests))
    return digest.hexdigest()


def sorted_distinct(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sort in place and drop repeats; `np.unique` hashes first, which is far slower."""
    values.sort()
    repeated = values[1:] == values[:-1]
    return values.compress(np.append(True, ~repeated)) if repeated.any() else values
