"""Integer arrays to and from JSON text in bulk, with no Python object per number.

Text is assembled from fixed-width words padded with NUL, and the padding is then dropped.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
"""Text as rows of 8-byte words, padded with NUL: one row a value."""


def as_words(texts: Iterable[bytes]) -> Words:
    array = np.array(list(texts), dtype=bytes)
    width = max(1, -(-array.itemsize // 8))
    return array.astype(f"S{8 * width}").view(np.uint64).reshape(len(array), width)


@cache
def _four_digits() -> NDArray[np.uint32]:
    """Spell 0 to 9999 three times over: zero-filled, bare, and bare with 0 left unwritten."""
    numbers, powers = np.arange(10_000)[:, None], np.array([1000, 100, 10, 1])
    filled = numbers // powers % 10 + ord("0")
    spellings = (filled, filled * (numbers >= powers - (powers == 1)), filled * (numbers >= powers))
    return np.concatenate(spellings).astype(np.uint8).view(np.uint32).ravel()


def number_words(numbers: NDArray[np.integer]) -> Words:
    """Spell numbers of zero or more. The first byte of each row is left free."""
    n_digits = len(str(numbers.max(initial=0)))
    quads = np.zeros((len(numbers), 2 * (n_digits // 8 + 1)), np.uint32)
    rest = numbers.astype(np.int64)
    for place in range(-(-n_digits // 4)):
        higher = rest // 10_000
        low = rest - higher * 10_000 + (higher == 0) * (20_000 if place else 10_000)
        quads[:, -1 - place] = _four_digits().take(low)
        rest = higher
    return quads.view(np.uint64)


def spell_lists(sizes: NDArray[np.integer], numbers: Words, *leads: Words) -> bytes:
    """Spell non-empty lists of numbers with commas, each list after its row of the leads."""
    width = numbers.shape[1]
    lead = np.hstack([np.broadcast_to(words, (len(sizes), words.shape[1])) for words in leads])
    lead = np.pad(lead, ((0, 0), (0, -lead.shape[1] % width)))
    lead_rows = lead.shape[1] // width
    starts = np.cumsum(sizes) - sizes + lead_rows * np.arange(len(sizes))
    lead_places = (starts[:, None] + np.arange(lead_rows)).ravel()
    words = np.empty((len(numbers) + len(lead_places), width), np.uint64)
    is_number = np.ones(len(words), bool)
    is_number[lead_places] = False
    for column in range(width):
        words[:, column][is_number] = numbers[:, column]
    words[:, 0] |= np.uint64(ord(","))
    words[starts + lead_rows, 0] ^= np.uint64(ord(","))
    words[lead_places] = lead.reshape(-1, width)
    octets = words.view(np.uint8).ravel()
    return octets.compress(octets != 0).tobytes()


def json_arrays(sizes: NDArray[np.integer], numbers: NDArray[np.integer]) -> list[str]:
    """Spell each of some non-empty lists, laid end to end, as a JSON array."""
    text = spell_lists(sizes, number_words(numbers), as_words([b"]\n["])) + b"]"
    return text.decode().split("\n")[1:]


def json_rows(table: NDArray[np.integer]) -> list[str]:
    return json_arrays(np.full(len(table), table.shape[1]), table.ravel())


def parse_integers(text: bytes) -> NDArray[np.int64]:
    """Read the numbers of JSON arrays, or of a bare list with commas, flattened."""
    return np.fromstring(text.translate(None, b"[]{} "), np.int64, sep=",")
