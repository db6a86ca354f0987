"""The stored form of baskets: JSON objects like {"10248":[10,41,71],"10249":[13,50]}.

Baskets are ordered by the length of their key in bytes and then by its code points, and cut
into blocks of BLOCK_BASKETS. The text is canonical, because the fingerprint hashes it.
"""

import json
import math
import re
from collections.abc import Iterable

import numpy as np

from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_text import Words, as_words, parse_integers, spell_lists
from apriori_db.watch import WORKERS

BLOCK_BASKETS = 4096
PART_LINES = 1_000_000
"""About how many lines are worked on at once."""
_SHARED_FROM_LINES = 300_000
_KEY = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*":\[')
_BEFORE_KEY, _AFTER_KEY = as_words([b'],"']), as_words([b'":['])


def blocks_per_part(n_baskets: int, n_lines: int) -> int:
    """Size the parts so that memory is bounded and each worker gets as many."""
    n_parts = WORKERS * math.ceil(n_lines / PART_LINES / WORKERS)
    return math.ceil(n_baskets / BLOCK_BASKETS / (n_parts if n_lines > _SHARED_FROM_LINES else 1))


def write_block(part: Part, keys: Words | list[str], item_words: Words) -> bytes:
    """Spell one block. Keys given as words need no JSON escape; `item_words` spells each id."""
    if not isinstance(keys, list):
        numbers = item_words.take(part.items, axis=0)
        return b"{" + spell_lists(part.sizes, numbers, _BEFORE_KEY, keys, _AFTER_KEY)[2:] + b"]}"
    items, ends = part.items.tolist(), np.cumsum(part.sizes).tolist()
    spans = zip(keys, [0, *ends], ends, strict=False)
    baskets = {key: items[start:end] for key, start, end in spans}
    return json.dumps(baskets, ensure_ascii=False, separators=(",", ":")).encode()


def read_blocks(blocks: Iterable[bytes]) -> Part:
    """Read the baskets of some blocks, leaving out their keys."""
    numbers = parse_integers(b",".join(_KEY.sub(b"-1,", block) for block in blocks))
    starts = np.flatnonzero(numbers < 0)
    return Part(np.diff(starts, append=len(numbers)) - 1, numbers[numbers >= 0].astype(np.int32))
