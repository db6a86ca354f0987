"""Deciding which of a source's values are one item or one basket."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.errors import SourceError
from apriori_db.sources.lines import BLANKS, tidy

log = logging.getLogger(__name__)
_SPACE = re.compile(r"[^\S\0-\x7f]")
Equals = Iterable[tuple[str, str]]


def respeller(tidies: bool, equals: Equals) -> Callable[[str], str]:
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


def respelt(values: pa.Array, role: str, tidies: bool, equals: Equals = ()) -> pa.Array:
    """Check values, and give the spelling that stands for each. Most are plain, and stay."""
    values, equals = values.cast(pa.string()).fill_null(""), list(equals)
    is_padded = pc.or_(pc.starts_with(values, " "), pc.ends_with(values, " "))
    is_doubtful = pc.or_(is_padded, pc.invert(pc.ascii_is_printable(values)))
    if equals:
        listed = pa.array([text for pair in equals for text in pair])
        is_doubtful = pc.or_(is_doubtful, pc.is_in(values, listed))
    if not (doubtful := values.filter(is_doubtful).view(pa.binary()).to_pylist()):
        return values
    respell = respeller(tidies, equals)
    settled = pa.array([respell(_checked(raw, role)) for raw in doubtful], pa.string())
    return pc.replace_with_mask(values, is_doubtful, settled)


def _checked(raw: bytes, role: str) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError as error:  # SQLite lets any bytes into text.
        raise SourceError(
            f"The {role} {raw[max(0, error.start - 20) : error.end + 20]!r} is not UTF-8 text. "
            "Use --query to convert its column, with hex() for example."
        ) from error
    if "\0" in text:
        raise SourceError(f"The {role} {text[:60]!r} holds a NUL character; remove it.")
    return text


def ranked(texts: pa.Array, *, by_length: bool = False) -> tuple[pa.Array, NDArray[np.int32]]:
    """Sort the distinct texts by code point, and give each one's rank; -1 for the empty text."""
    if by_length:
        columns = pa.table({"length": pc.binary_length(texts), "text": texts})
        order = pc.sort_indices(columns, [("length", "ascending"), ("text", "ascending")])
    else:
        order = pc.sort_indices(texts)
    ordered = texts.take(order)
    before = pa.concat_arrays([pa.array([""]), ordered])[: len(ordered)]
    is_new = pc.not_equal(ordered, before)
    ranks = np.empty(len(texts), np.int32)
    ranks[order.to_numpy()] = np.cumsum(is_new.to_numpy(zero_copy_only=False)) - 1
    return ordered.filter(is_new), ranks


def ranked_keys(
    values: pa.Array, role: str, tidies: bool, equals: Equals = ()
) -> tuple[pa.Array, NDArray[np.int32]]:
    """Rank a column's settled values as blocks order their keys. Numbers are in that order."""
    equals = list(equals)
    if pa.types.is_integer(values.type) and not equals:
        return values, np.arange(len(values), dtype=np.int32)
    return ranked(respelt(values, role, tidies, equals), by_length=True)


def settle_spaces(texts: list[str]) -> list[str]:
    """Merge the names that differ only in the kind of space, such as a no-break one."""
    plain = {text: _SPACE.sub(" ", text) for text in texts if not text.isascii()}
    least = {text: text for text in set(plain.values()).intersection(texts)}
    for text in sorted(plain):
        least.setdefault(plain[text], text)
    return [least[plain[text]] if text in plain else text for text in texts]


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
