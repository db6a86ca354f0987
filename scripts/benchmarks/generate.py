"""Seeded order lines, each as a pair of arrays: baskets and items."""

import tempfile

import numpy as np

N_SKUS = 20_000
CHUNK_LINES = 1_000_000
ITEM_BITS = 20
ITEM_MASK = (1 << ITEM_BITS) - 1


def sku_names(seed=0):
    """Text keys for the items of `store_lines`, in no relation to their popularity."""
    numbers = np.random.default_rng(seed).choice(900_000, N_SKUS, replace=False) + 100_000
    return [f"{'ABCDEFGH'[number % 8]}K-{number}" for number in numbers.tolist()]


def planted_bundles(seed=0):
    """The sets of 2 to 5 items that are bought together, commonest first."""
    random = np.random.default_rng(seed)
    return [random.choice(3_000, size, replace=False) + 5 for size in random.integers(2, 6, 200)]


def store_lines(n_lines, seed=0):
    """Yield chunks of a store's lines, shuffled over the whole store and not just the chunk."""
    random = np.random.default_rng([seed, 1])
    bundles = planted_bundles(seed)
    n_chunks = -(-n_lines // CHUNK_LINES)
    with tempfile.TemporaryFile() as file:
        spilled = np.memmap(file, np.int64, "w+", shape=(n_chunks, n_lines // n_chunks))
        first_order = 1_000_000
        for chunk in spilled:
            lines = _sorted_lines(len(chunk), bundles, random) + (first_order << ITEM_BITS)
            first_order = (lines[-1] >> ITEM_BITS) + 1
            chunk[:] = random.permutation(lines)
        for slices in np.array_split(spilled, n_chunks, axis=1):
            lines = random.permutation(slices.ravel())
            yield lines >> ITEM_BITS, lines & ITEM_MASK


def _sorted_lines(n_lines, bundles, random):
    n_baskets = n_lines // 8  # More than are needed: the surplus is cut off.
    sizes = np.ceil(random.lognormal(1.88, 0.8, n_baskets)).astype(int)
    baskets = np.repeat(np.arange(n_baskets), sizes)
    # As in the Belgian retail data: a few staples in up to half of the baskets, then a long tail.
    popularity = 1 / (np.arange(N_SKUS) + 60) ** 1.05
    popularity[:5] = popularity.sum() * np.array([0.11, 0.085, 0.025, 0.024, 0.023])
    items = random.choice(N_SKUS, len(baskets), p=popularity / popularity.sum())
    lines = [baskets << ITEM_BITS | items]
    for rank, bundle in enumerate(bundles):
        buyers = random.integers(n_baskets, size=round(n_baskets * 0.1 / (rank + 8)))
        whole = (buyers[:, None] << ITEM_BITS | bundle).ravel()
        lines.append(whole[random.random(len(whole)) < 0.9])
    lines = np.sort(np.concatenate(lines))  # Far quicker than np.unique, which hashes.
    return lines[np.append(True, lines[1:] != lines[:-1])][:n_lines]


def lines_of(baskets):
    """The lines of a list of baskets."""
    sizes = [len(basket) for basket in baskets]
    return np.repeat(np.arange(len(baskets)), sizes), np.concatenate(baskets)


def _small_baskets(n_baskets, n_items, size=5):
    random = np.random.default_rng(0)
    return list((n_items * random.random((n_baskets, size)) ** 3).astype(int))


def giant_basket():
    return lines_of([*_small_baskets(50_000, 5_000), np.arange(5_000)])


def million_items():
    rare = np.arange(1_000, 1_001_000).reshape(100_000, 10)
    return lines_of(np.hstack([_small_baskets(100_000, 1_000), rare]))


def item_in_every_basket():
    return lines_of([np.append(basket, 2_000) for basket in _small_baskets(100_000, 2_000)])


def fifteen_levels():
    return lines_of(_small_baskets(20_000, 1_000) + [np.arange(1_000, 1_015)] * 2_000)


def fifty_baskets():
    return lines_of(_small_baskets(50, 200, size=12))
