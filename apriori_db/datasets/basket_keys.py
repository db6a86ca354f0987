"""Basket keys: codes for them as they are read, and then their ranks in the stored order."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.joined import Joined
from apriori_db.datasets.json_text import Words, json_rows, number_words
from apriori_db.datasets.spellings import Respell, respeller
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.datasets.vocabulary import Vocabulary
from apriori_db.watch import Watch

_MOST_RANKS_A_LINE = 8  # Packing keeps a flag for each rank, used or not.
_PLAIN_BYTE = np.array([n == 0 or (32 < n < 127 and chr(n) not in '"\\') for n in range(256)])


class KeyOrder(ABC):
    """Ranks rise with the length of a key and then with its code points. They may have gaps."""

    n_ranks: int

    @abstractmethod
    def ranks(self, codes: NDArray[np.int32]) -> NDArray[np.int32]:
        """Give each code's rank, or a negative number for a blank key."""

    @abstractmethod
    def spelt(self, ranks: NDArray[np.intp]) -> Words | list[str]:
        """Give some keys: as words if none needs a JSON escape, and otherwise as texts."""


class BasketKeys:
    """Keeps numbers as they are, for as long as no other kind of key turns up."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._texts = spool, Vocabulary()
        self._numbers: list[tuple[Spooled, int, int]] = []

    def put(self, keys: Joined) -> Spooled:
        """Set aside the codes of some keys. They are final once `order` has been called."""
        numbers = keys.whole_numbers() if self._texts.is_empty else None
        if numbers is None:
            return self._spool.put(self._texts.encode(keys))
        greatest = int(numbers.max())
        least = int(numbers.view(np.uint32).min())  # Unsigned, a blank is greater than any number.
        self._numbers.append((spooled := self._spool.put(numbers), least, greatest))
        return spooled

    def order(self, tidies: bool, equals: Iterable[tuple[str, str]], watch: Watch) -> KeyOrder:
        equals = list(equals)
        if self._numbers and self._texts.is_empty and not equals:
            chunks, leasts, greatests = zip(*self._numbers, strict=True)
            n_lines = sum(chunk.length for chunk in chunks)
            if 0 <= max(greatests) - min(leasts) < _MOST_RANKS_A_LINE * n_lines:
                return _NumberOrder(min(leasts), max(greatests))
        list(watch.map(self._code_as_texts, (spooled for spooled, _, _ in self._numbers)))
        return _TextOrder(self._texts, tidies, equals)

    def _code_as_texts(self, spooled: Spooled) -> None:
        numbers = spooled.load()
        (listed,) = json_rows(np.maximum(numbers, 0)[None])
        codes = self._texts.encode(Joined(listed[1:-1].encode(), b","))
        codes[numbers < 0] = self._texts.encode_texts([""])
        self._spool.overwrite(spooled, codes)


class _NumberOrder(KeyOrder):
    """Keys that are whole numbers, close together, are their own codes and in order already."""

    def __init__(self, least: int, greatest: int) -> None:
        self._least, self.n_ranks = least, greatest - least + 1

    def ranks(self, codes: NDArray[np.int32]) -> NDArray[np.int32]:
        return codes - np.int32(self._least)

    def spelt(self, ranks: NDArray[np.intp]) -> Words:
        return number_words(ranks + self._least)


class _TextOrder(KeyOrder):
    def __init__(self, keys: Vocabulary, tidies: bool, equals: list[tuple[str, str]]) -> None:
        merged = [key for pair in equals for key in pair]
        plain = _is_plain(keys.words())
        self._ranks, self._codes = _rank(keys, plain, respeller(tidies, equals), merged)
        respelt = keys.words()[len(plain) :]  # Ranking adds the spellings that stand in for others.
        self._keys, self._is_plain = keys, np.append(plain, _is_plain(respelt))
        self.n_ranks = len(self._codes)

    def ranks(self, codes: NDArray[np.int32]) -> NDArray[np.int32]:
        return self._ranks.take(codes)

    def spelt(self, ranks: NDArray[np.intp]) -> Words | list[str]:
        codes = self._codes[ranks]
        return self._keys.words()[codes] if self._is_plain[codes].all() else self._keys.texts(codes)


def _is_plain(words: Words) -> NDArray[np.bool_]:
    """Mark the values that are printable ASCII, with nothing to trim, normalise or escape."""
    plain: NDArray[np.bool_] = words[:, 0] != 0
    for start in range(0, len(words), 1 << 18):
        rows = slice(start, start + (1 << 18))
        octets = words[rows].view(np.uint8)
        fine = _PLAIN_BYTE[octets]
        fine[:, 1:-1] |= (octets[:, 1:-1] == ord(" ")) & (octets[:, 2:] != 0)
        plain[rows][np.flatnonzero(~fine) // octets.shape[1]] = False
    return plain


def _rank(
    keys: Vocabulary, plain: NDArray[np.bool_], respell: Respell, merged: list[str]
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Order the baskets. Give each code's rank (-1 for a blank key), and each rank's code.

    `merged` lists the keys that `respell` may change even though they are plain.
    """
    doubtful = np.flatnonzero(~plain)
    if merged:
        doubtful = np.concatenate((doubtful, keys.encode_texts(merged)))
    spellings = [respell(text) for text in keys.texts(doubtful)]
    stand_ins = keys.encode_texts(spellings)
    blank = keys.encode_texts([""])[0]

    stands = np.ones(keys.size, bool)
    stands[doubtful] = False
    stands[stand_ins] = True
    stands[blank] = False
    is_long = keys.is_long()
    long = np.flatnonzero(stands & is_long)
    by_length = [(len(text.encode()), text) for text in keys.texts(long)]
    long = long[sorted(range(len(long)), key=by_length.__getitem__)]
    codes = np.concatenate((_in_key_order(keys, np.flatnonzero(stands & ~is_long)), long))

    ranks = np.full(keys.size, -1, np.int32)
    ranks[codes] = np.arange(len(codes), dtype=np.int32)
    ranks[doubtful] = ranks[stand_ins]
    return ranks, codes


def _in_key_order(keys: Vocabulary, codes: NDArray[np.intp]) -> NDArray[np.intp]:
    words = keys.words().take(codes, axis=0)
    lengths = np.strings.str_len(words.view(f"S{8 * words.shape[1]}").ravel()).astype(np.uint8)
    words.byteswap(inplace=True)  # As numbers, the words now sort as their bytes do.
    order = np.argsort(words[:, 0]) if words.shape[1] == 1 else np.lexsort(words.T[::-1])
    del words
    codes, lengths = codes[order], lengths[order]
    return codes[np.argsort(lengths, kind="stable")]
