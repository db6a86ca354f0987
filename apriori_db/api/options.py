"""The keyword options of the public functions, and the plan that a run records."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self, TypedDict

from apriori_db.counting.counter import forced_form
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import UsageError, suggest
from apriori_db.mining.settings import Settings, Share, as_names
from apriori_db.mining.universe import Universe, build_universe
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback, Watch


class SourceOptions(TypedDict, total=False):
    """What to read. Here and below, each option has the meaning of its command-line twin."""

    table: str | None
    query: str | Query | None
    basket: str | Sequence[str]
    item: str | None
    label: str | None
    where: str | None
    category: str | None
    layout: str | None
    encoding: str | None
    ignore_case: bool


class JobOptions(TypedDict, total=False):
    """How to run. None of these changes a count."""

    engine: str | None
    counting: str | None
    max_candidates: int | None
    timeout: float | None
    progress: ProgressCallback | None


class MineOptions(SourceOptions, JobOptions, total=False):
    dataset: str | None
    min_support: Share | None
    min_count: int | None
    top: int | None
    max_size: int | None
    prune: bool | None
    exclude: str | Sequence[str]
    min_confidence: Share | None
    max_rules: int | None
    name: str | None
    snapshot: bool | None


_THRESHOLDS = ("min_support", "min_count", "top")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that were set, in the form that a plan holds them."""
    known = [*MineOptions.__annotations__, "by"]
    for name in options.keys() - known:
        raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")
    found = {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, tuple | list) and not value)
    }
    for name in found.keys() & {"basket", "exclude"}:
        found[name] = as_names(found[name])
    for name in found.keys() & {"min_support", "min_confidence"}:
        found[name] = str(found[name])
    return found


def selection_from(options: Mapping[str, Any]) -> Selection:
    return Selection(**_part_for(Selection, given(options)))


def watch_from(options: Mapping[str, Any]) -> Watch:
    timeout = options.get("timeout")
    if timeout is not None and not 0 < timeout < 1e9:
        raise UsageError(f"--timeout takes a number of seconds above 0, not {timeout}.")
    return Watch(timeout, options.get("progress"))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a run needs to be repeated, but for its source."""

    selection: Selection
    settings: Settings
    counting: str = "auto"
    snapshot: bool = True
    dataset: str | None = None

    def __post_init__(self) -> None:
        forced_form(self.counting)
        if self.dataset is not None and not self.snapshot:
            raise UsageError("A --dataset is stored already, so --no-snapshot does not apply.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        found = given(options)
        settings = Settings(**_part_for(Settings, found))
        return cls(selection=selection_from(found), settings=settings, **_part_for(cls, found))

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


def _part_for(kind: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: options[field.name] for field in fields(kind) if field.name in options}
