"""Cutting a separator-joined column into its values, with no Python object for any of them."""

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.json_text import Words

WIDEST_BYTES = 64
_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_DIGITS_OF_LAST = ~_LOW_BYTES[::-1] & np.uint64(0x0F0F0F0F0F0F0F0F)
_LEAST_OF_LENGTH = np.array([0, 0, *(10**n for n in range(1, 8))], np.uint64)


class Joined:
    def __init__(self, text: bytes, separator: bytes) -> None:
        self.text = text
        margin = b"\xfe" * WIDEST_BYTES
        self._padded = np.frombuffer(b"".join((margin, text, separator, margin)), np.uint8)
        self._octets = self._padded[WIDEST_BYTES:-WIDEST_BYTES]
        self._ends = np.flatnonzero(self._octets == separator[0])
        self._starts = np.concatenate(([0], self._ends[:-1] + 1))
        self.lengths = self._ends - self._starts

    def value(self, row: int) -> bytes:
        return self.text[self._starts[row] : self._ends[row]]

    def words(self) -> Words:
        """Give the values as words. One of more than WIDEST_BYTES comes out empty."""
        lengths = self.lengths
        if lengths.max() > WIDEST_BYTES:
            lengths = np.where(lengths > WIDEST_BYTES, 0, lengths)
        width = max(1, -(-int(lengths.max()) // 8))
        masks = _LOW_BYTES.take(
            np.arange(8 * width + 1)[:, None] - 8 * np.arange(width), mode="clip"
        )
        words = self._words_at(self._starts, 0, width)
        words &= masks.take(lengths, axis=0)
        return words

    def whole_numbers(self) -> NDArray[np.int32] | None:
        """Read values that are all empty (-1), or of up to 8 digits with no leading zero."""
        n_digits = np.count_nonzero(self._octets - np.uint8(ord("0")) < 10)
        if n_digits + len(self._ends) < len(self._octets) or self.lengths.max() > 8:
            return None
        numbers = self._words_at(self._ends, -8, 1).ravel()
        numbers &= _DIGITS_OF_LAST.take(self.lengths)
        # Neighbouring digits add up to pairs, pairs to fours, and fours to the whole.
        for bits, scale, kept in (8, 10, 0x00FF00FF00FF00FF), (16, 100, 0x0000FFFF0000FFFF):
            numbers *= np.uint64(scale << bits | 1)
            numbers >>= np.uint64(bits)
            numbers &= np.uint64(kept)
        numbers *= np.uint64(10_000 << 32 | 1)
        numbers >>= np.uint64(32)
        if (numbers < _LEAST_OF_LENGTH.take(self.lengths)).any():
            return None
        found = numbers.astype(np.int32)
        found[self.lengths == 0] = -1
        return found

    def _words_at(self, places: NDArray[np.intp], shift: int, width: int) -> Words:
        at_each_byte = np.ndarray(
            len(self._octets), f"V{8 * width}", self._padded, WIDEST_BYTES + shift, strides=(1,)
        )
        return at_each_byte[places].view(np.uint64).reshape(-1, width)
