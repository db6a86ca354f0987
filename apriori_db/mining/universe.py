"""The items that a run works with: a dataset's own, their categories, and those excluded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import SourceError, nearest


@dataclass(frozen=True)
class Universe:
    """A run's items in code-point order. An item's id is its position."""

    texts: list[str]
    labels: list[str]
    categories: NDArray[np.int32]
    """The id of each item's category, or -1."""
    excluded: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: item for item, text in enumerate(self.texts)}

    @cached_property
    def is_category(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self)), self.categories)

    def may_pair(self, ours: NDArray[np.integer], theirs: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Mark the pairs that are not an item with its own category."""
        allowed: NDArray[np.bool_] = self.categories[ours] != theirs
        allowed &= self.categories[theirs] != ours
        return allowed

    def named(self, name: str) -> list[int]:
        return self.items_named(name) or self.categories_named(name)

    def items_named(self, name: str) -> list[int]:
        """Find the item of this text, else those of this label, else those in another case."""
        if name in self.ids:
            return [self.ids[name]]
        if labelled := [item for item, label in enumerate(self.labels) if label == name]:
            return labelled
        folded = name.strip().casefold()
        return [
            item
            for item, (text, label) in enumerate(zip(self.texts, self.labels, strict=True))
            if folded in (text.strip().casefold(), label.strip().casefold())
        ]

    def categories_named(self, name: str) -> list[int]:
        """Find a category by its value alone, else those in another case."""
        ids = np.unique(self.categories[self.categories >= 0]).tolist()
        values = {item: category_value(self.texts[item]) for item in ids}
        return [item for item in ids if values[item] == name] or [
            item for item in ids if values[item].strip().casefold() == name.strip().casefold()
        ]

    def nearest(self, name: str) -> list[str]:
        return nearest(name, [*self.texts, *self.labels])

    def unknown(self, name: str) -> str:
        """Word the message for a name that no item has."""
        close = " or ".join(map(repr, self.nearest(name)))
        return f"There is no item {name!r}." + (f" Did you mean {close}?" if close else "")


def category_value(text: str) -> str:
    """Give a category without its `column=`."""
    return text.partition("=")[2]


def build_universe(
    texts: list[str],
    labels: Sequence[str | None],
    categories: Sequence[str | None],
    category_name: str | None,
    exclude: Sequence[str],
) -> Universe:
    """Put each category, named `name=value`, among the items, and mark what is excluded.

    An excluded item does not count towards its category.
    """
    own = _universe(texts, [label or text for text, label in zip(texts, labels, strict=True)])
    _exclude(own, exclude)
    if category_name is None:
        return own
    category_of = {
        text: f"{category_name}={category}"
        for text, category, excluded in zip(texts, categories, own.excluded, strict=True)
        if category is not None and not excluded
    }
    if clashes := set(category_of.values()).intersection(texts):
        raise SourceError(
            f"The item {min(clashes)!r} is named just like a category. "
            "Give the category column another name with --query."
        )
    label_of = dict(zip(texts, own.labels, strict=True))
    everything = sorted({*texts, *category_of.values()})
    whole = _universe(everything, [label_of.get(text, text) for text in everything])
    for text, category in category_of.items():
        whole.categories[whole.ids[text]] = whole.ids[category]
    _exclude(whole, exclude)
    return whole


def joint_universe(universes: Sequence[Universe]) -> Universe:
    """Take the items of several runs together. Where their labels differ, the later one holds."""
    texts = sorted({text for own in universes for text in own.texts})
    names = (name for own in universes for name in zip(own.texts, own.labels, strict=True))
    label_of = {text: label for text, label in names if label != text}
    joint = _universe(texts, [label_of.get(text, text) for text in texts])
    for own in universes:
        ids, has_one = np.array([joint.ids[text] for text in own.texts]), own.categories >= 0
        joint.categories[ids[has_one]] = ids[own.categories[has_one]]
    return joint


def _universe(texts: list[str], labels: list[str]) -> Universe:
    return Universe(texts, labels, np.full(len(texts), -1, np.int32), np.zeros(len(texts), bool))


def _exclude(universe: Universe, names: Sequence[str]) -> None:
    for name in names:
        universe.excluded[universe.items_named(name)] = True
