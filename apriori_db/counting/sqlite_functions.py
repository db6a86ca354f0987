"""The two primitives that SQLite lacks: a bit count and a hash tally."""

import numpy as np

from apriori_db.mining.levels import Counts

_COUNT_BITS = 31


def common_bits(first: bytes, *others: bytes) -> int:
    if len(first) < 1200:  # Python's integers are quicker until NumPy's set-up pays off.
        common = int.from_bytes(first)
        for other in others:
            common &= int.from_bytes(other)
        return common.bit_count()
    words = np.frombuffer(first, np.uint64)
    for other in others:
        words = words & np.frombuffer(other, np.uint64)
    return int(np.add.reduce(np.bitwise_count(words), dtype=np.uint32))


class Tally:
    """Counts the items in a group's baskets, which `group_concat` has laid end to end."""

    def __init__(self, n_items: int) -> None:
        width = 2 if n_items <= 255**2 else 4
        places = np.arange(width)
        digits = np.arange(n_items)[:, None] // 255**places % 255 + 1
        self.spellings = (digits << 8 * places).sum(axis=1).astype(f"<u{width}")
        """Each item in base 255, with no zero byte, at which `group_concat` may stop."""

    def later_items(self, item: int, partners: bytes) -> bytes:
        """Give the spelling and count of each item after this one, packed in an int64."""
        spelt, own = np.frombuffer(partners, self.spellings.dtype), int(self.spellings[item])
        if len(spelt) * 20 < len(self.spellings) or spelt.itemsize > 2:
            later, counts = np.unique(spelt[spelt > own], return_counts=True)
        else:
            counts = np.bincount(spelt)[own + 1 :]
            later = (counts > 0).nonzero()[0]
            later, counts = later + (own + 1), counts[later]
        return (later.astype(np.int64) << _COUNT_BITS | counts).tobytes()

    def columns(self, rows: list[tuple[int, bytes]]) -> list[Counts]:
        """Unpack rows of an item and its `later_items` into (first, second, count)."""
        packed = np.frombuffer(b"".join(tally for _, tally in rows), np.int64)
        items = np.array([item for item, _ in rows], np.int64)
        first = items.repeat([len(tally) // 8 for _, tally in rows])
        spelt, counts = packed >> _COUNT_BITS, packed & (1 << _COUNT_BITS) - 1
        if self.spellings.itemsize > 2:
            return [first, self.spellings.searchsorted(spelt), counts]
        item_of = self.spellings.searchsorted(np.arange(int(self.spellings[-1]) + 1))
        return [first, item_of.take(spelt), counts]
