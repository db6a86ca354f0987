"""Numbering the distinct values of a column without making a Python object per line."""

import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.joined import WIDEST_BYTES, Joined
from apriori_db.datasets.json_text import Words

_LONG_MARK = 0xFF  # No UTF-8 text starts with this byte.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Vocabulary:
    """Gives each distinct text a code, from 1 up, through an open-addressing hash table."""

    def __init__(self) -> None:
        self.size = 1  # Code 0 marks a free slot.
        self._words: Words = np.zeros((1024, 1), np.uint64)
        self._slots = np.zeros(1024, np.int32)
        self._long: dict[bytes, int] = {}
        self._long_texts: list[bytes] = []
        self._lock = threading.Lock()

    def encode(self, values: Joined) -> NDArray[np.int32]:
        """Give the code of each value. Threads may share this."""
        if not values.text.isascii():
            values.text.decode()  # Refuses bytes that are not UTF-8, which SQLite lets into text.
        words = values.words()
        with self._lock:
            self._number_long_values(values, words)
        hashes = _hash(words)
        with self._lock:
            self._make_room(*words.shape)
            if missing := self._words.shape[1] - words.shape[1]:
                words = np.pad(words, ((0, 0), (0, missing)))
            return self._find_or_add(words, hashes)

    def encode_texts(self, texts: Iterable[str]) -> NDArray[np.int32]:
        return self.encode(Joined("\0".join(texts).encode(), b"\0"))

    @property
    def is_empty(self) -> bool:
        return self.size == 1

    def words(self) -> Words:
        """Give every value by code. One too long to fit is a stand-in: see `is_long`."""
        return self._words[: self.size]

    def is_long(self) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.words().view(np.uint8)[:, 0] == _LONG_MARK
        return found

    def texts(self, codes: NDArray[np.integer] | slice = slice(None)) -> list[str]:
        words = self.words()[codes]
        values: list[bytes] = words.view(f"S{8 * words.shape[1]}").ravel().tolist()
        if self._long:
            values = [self._long_value(value) for value in values]
        return [value.decode() for value in values]

    def _long_value(self, value: bytes) -> bytes:
        if value and value[0] == _LONG_MARK:
            return self._long_texts[int.from_bytes(value[1:], "little")]
        return value

    def _number_long_values(self, values: Joined, words: Words) -> None:
        for row in np.flatnonzero(values.lengths > WIDEST_BYTES).tolist():
            text = values.value(row)
            if text not in self._long:
                self._long[text] = len(self._long_texts)
                self._long_texts.append(text)
            words[row, 0] = self._long[text] << 8 | _LONG_MARK

    def _make_room(self, rows: int, width: int) -> None:
        most = self.size + rows
        if most > len(self._words) or width > self._words.shape[1]:
            grown = np.zeros((2 * most, max(width, self._words.shape[1])), np.uint64)
            grown[: self.size, : self._words.shape[1]] = self.words()
            self._words = grown
        if 2 * most > len(self._slots):
            self._slots = np.zeros(1 << (3 * most).bit_length(), np.int32)
            for start in range(1, self.size, 1 << 20):
                self._place(np.arange(start, min(self.size, start + (1 << 20)), dtype=np.int32))

    def _place(self, codes: NDArray[np.int32]) -> None:
        slots = self._home(_hash(self._words[codes]))
        while len(codes):
            free = self._slots[slots] == 0
            self._slots[slots[free]] = codes[free]
            lost = self._slots[slots] != codes
            codes, slots = codes[lost], (slots[lost] + 1) % len(self._slots)

    def _home(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(65 - len(self._slots).bit_length())).view(np.int64)

    def _find_or_add(self, words: Words, hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
        slots = self._home(hashes)
        codes, rows = self._probe(words, slots)
        while len(rows):
            slots[rows] = (slots[rows] + 1) % len(self._slots)
            codes[rows], missed = self._probe(words.take(rows, axis=0), slots[rows])
            rows = rows[missed]
        return codes

    def _probe(
        self, words: Words, slots: NDArray[np.int64]
    ) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """Look at one slot for each row, taking it if free. Give the codes, and the rows missed."""
        codes = self._slots.take(slots)
        free = np.flatnonzero(codes == 0)
        if len(free):
            # Of the rows that want one free slot, whichever is written last has it.
            wanted = slots[free]
            self._slots[wanted] = free
            winners = free[self._slots[wanted] == free]
            new_size = self.size + len(winners)
            self._slots[slots[winners]] = np.arange(self.size, new_size)
            self._words[self.size : new_size] = words[winners]
            self.size = new_size
            codes[free] = self._slots[wanted]
        found = self._words.take(codes, axis=0)
        differs = found[:, 0] != words[:, 0]
        for column in range(1, words.shape[1]):
            differs |= found[:, column] != words[:, column]
        return codes, np.flatnonzero(differs)


def _hash(words: Words) -> NDArray[np.uint64]:
    """Hash from the last word to the first, so that padding changes nothing."""
    hashes = np.zeros(len(words), np.uint64)
    for column in words.T[::-1]:
        hashes ^= column
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return hashes
