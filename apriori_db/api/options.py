"""The keyword options of the public functions, and the plan that a run records."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from apriori_db.api.execution import Execution
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import UsageError, suggest
from apriori_db.mining.settings import Settings, as_names
from apriori_db.mining.universe import Universe, build_universe
from apriori_db.options import part_for
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

_FIELDS = {each.name: each for kind in (Selection, Settings, Execution) for each in fields(kind)}
_THRESHOLDS = ("min_support", "min_count", "top")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that were set, in the form that a plan holds them."""
    known = [*_FIELDS, "progress"]
    for name in options.keys() - known:
        raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")
    found = {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, tuple | list) and not value)
    }
    for name in found.keys() & _FIELDS.keys():
        if isinstance(_FIELDS[name].default, tuple):
            found[name] = as_names(found[name])
    for name in found.keys() & {"min_support", "min_confidence"}:
        found[name] = str(found[name])
    return found


def selection_from(options: Mapping[str, Any]) -> Selection:
    return Selection(**part_for(Selection, given(options)))


def watch_from(options: Mapping[str, Any]) -> Watch:
    return Watch(Execution(**part_for(Execution, given(options))).timeout, options.get("progress"))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a run needs to be repeated, but for its source."""

    selection: Selection
    settings: Settings
    counting: str = "auto"
    snapshot: bool = True
    dataset: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        found = given(options)
        settings = Settings(**part_for(Settings, found))
        return cls(selection=selection_from(found), settings=settings, **part_for(cls, found))

    def options(self) -> dict[str, Any]:
        own = asdict(self)
        return {**own.pop("selection"), **own.pop("settings"), **own}

    def as_json(self) -> str:
        return json.dumps(self.options(), ensure_ascii=False)

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """Give a plan with some options changed. A new threshold or table replaces the old kind."""
        options, changes = self.options(), given(overrides)
        for rivals in (_THRESHOLDS, ("table", "query")):
            if changes.keys() & rivals:
                options |= dict.fromkeys(rivals)
        return self.of(options | changes)

    def universe(self, dataset: Dataset) -> Universe:
        items, category = dataset.items, self.selection.category
        name = None if category is None else category.rpartition(".")[2]
        return build_universe(
            items.texts, items.labels, items.categories, name, self.settings.exclude
        )
