"""Deciding which source values are one item or one basket, and their canonical order."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.vocabulary import Vocabulary
from apriori_db.sources.lines import BLANKS

log = logging.getLogger(__name__)
Respell = Callable[[str], str]
_PLAIN_BYTE = np.array([n == 0 or (32 < n < 127 and chr(n) not in '"\\') for n in range(256)])


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def respeller(tidies: bool, equals: Iterable[tuple[str, str]]) -> Respell:
    """Make the function from a value to the spelling that stands for it; "" for a blank."""
    smaller: dict[str, str] = {}

    def smallest(text: str) -> str:
        while text in smaller:
            text = smaller[text]
        return text

    for pair in equals:
        low, high = sorted(map(smallest, pair))
        if low != high:
            smaller[high] = low
    return tidy if tidies else lambda text: smallest(text) if text.strip(BLANKS) else ""


def ranks_in(ordered: list[str], texts: list[str]) -> NDArray[np.int32]:
    rank_of = {text: rank for rank, text in enumerate(ordered)}
    return np.array([rank_of.get(text, -1) for text in texts], np.int32)


def settle_case(texts: list[str], *, merge: bool) -> list[str]:
    """Merge the items that differ only in letter case, or else report them."""
    distinct = set(texts)
    if len({text.casefold() for text in distinct}) == len(distinct):
        return texts
    by_folded = defaultdict(list)
    for text in sorted(distinct):
        by_folded[text.casefold()].append(text)
    if merge:
        return [by_folded[text.casefold()][0] for text in texts]
    alike = [spellings for spellings in by_folded.values() if len(spellings) > 1]
    log.warning(
        "%d set(s) of items differ only in letter case, such as %s. They are kept apart; "
        "--ignore-case merges them.",
        len(alike),
        " and ".join(map(repr, alike[0][:2])),
    )
    return texts


def is_plain(keys: Vocabulary) -> NDArray[np.bool_]:
    """Mark the values that are printable ASCII, with nothing to trim, normalise or escape."""
    words = keys.words()
    plain: NDArray[np.bool_] = words[:, 0] != 0
    for start in range(0, len(words), 1 << 18):
        rows = slice(start, start + (1 << 18))
        octets = words[rows].view(np.uint8)
        fine = _PLAIN_BYTE[octets]
        fine[:, 1:-1] |= (octets[:, 1:-1] == ord(" ")) & (octets[:, 2:] != 0)
        plain[rows][np.flatnonzero(~fine) // octets.shape[1]] = False
    return plain


def rank_baskets(
    keys: Vocabulary, respell: Respell, merged: list[str]
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Order the baskets. Give each code's rank (-1 for a blank key), and each rank's code.

    `merged` lists the keys that `respell` may change even though they are plain.
    """
    doubtful = np.flatnonzero(~is_plain(keys))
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
