"""Getting the datasets that a plan asks for: a source or a stored dataset, cut to its days."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property, partial
from typing import Any

from apriori_db.api.plan import selection_from
from apriori_db.api.task import Task
from apriori_db.datasets import days
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.reading import NoBasketsError, check_groups
from apriori_db.datasets.window import ALL_DAYS, Span, Window, first_of
from apriori_db.errors import LedgerError, SourceError, UsageError
from apriori_db.ledger.datasets import find_dataset
from apriori_db.ledger.jobs import latest_unit
from apriori_db.ledger.segments import ChangedBasketsError
from apriori_db.options import part_for
from apriori_db.sources.lines import Source
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import Selection
from apriori_db.sources.values.days import zone_named

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Input:
    """Datasets ready to mine, and where they came from."""

    datasets: list[Dataset]
    source: str
    selection: Selection
    lines_sql: str | None = None
    dataset_name: str | None = None
    span: Span = ALL_DAYS
    """The window. An end that it leaves open is the calendar's."""
    read_from: date | None = None
    n_skipped: int = 0
    """How many more groups the source has."""

    @cached_property
    def days(self) -> Span:
        """The first and the last day that have a basket."""
        return Span(min(held := _days_of(self.datasets)), max(held))


@dataclass(frozen=True)
class _ClosedDays:
    """What a job's last unit holds of the days that `--lookback` does not read again."""

    datasets: list[Dataset]
    span: Span


def get_input(
    task: Task,
    source: SourceLike | None,
    selection: Selection,
    window: Window,
    *,
    dataset: str | None = None,
    job: str | None = None,
    in_engine: bool = True,
    is_new: bool = True,
) -> Input:
    if (source is None) == (dataset is None):
        raise UsageError("Give a SOURCE (a database or a file) or --dataset, one of the two.")
    if source is None:
        return _stored(task, str(dataset), selection, window)
    if window.given and not selection.date:
        raise UsageError(f"{window.given[0]} needs --date, the column that says when.")
    with task.opened(source, selection) as opened:
        found = Input(datasets=[], source=opened.description, selection=opened.selection)
        read = partial(task.datasets_of, opened, in_engine=in_engine, is_new=is_new)
        if not selection.date:
            return replace(found, datasets=read(), lines_sql=opened.lines_sql())
        closed = _closed_days(task, found, window, job) if window.lookback else None
        return _dated(found, opened, window, closed, read)


def _dated(
    found: Input,
    opened: Source,
    window: Window,
    closed: _ClosedDays | None,
    read: Callable[[], list[Dataset]],
) -> Input:
    """Read as few days as will do. Where a window ends is only a guess until they are read."""
    guess = opened.last_day(today_of(found.selection)) if window.moves else None
    expected = Span() if window.moves and guess is None else window.span(guess or date.max)
    if closed and closed.span.first > expected.first and not window.moves:
        closed = None  # The window reaches further back than the last run's did.
    asked = expected.within(Span(closed.span.last + timedelta(1))) if closed else expected
    # Another run of the job may have deleted the closed days that have left the window.
    with suppress(NoBasketsError, ChangedBasketsError):
        opened.keep_to(asked.first, date.max if window.moves else asked.last)
        cut = _cut(found, window, read(), closed)
        was_read = max(cut.span.first, cut.read_from or date.min) >= asked.first
        is_covered = was_read and (closed is None or closed.span.first <= cut.span.first)
        if cut.datasets and is_covered:
            return cut
    opened.keep_to(date.min, date.max)
    return _or_refusal(_cut(found, window, whole := read(), None), whole)


def _cut(found: Input, window: Window, read: list[Dataset], closed: _ClosedDays | None) -> Input:
    unread = closed.span if closed else Span(date.max, date.min)
    known = [day for day in _days_of(read) if not day <= unread.last]
    known += filter(unread.holds, _days_of(closed.datasets if closed else []))
    today = today_of(found.selection)
    span = window.span(max((day for day in known if day <= today), default=today))
    read_from = closed.span.last + timedelta(1) if closed else None
    recent = span.within(Span(read_from or date.min))
    cut = (days.within(each, recent, keeps_dateless=window.keeps_dateless) for each in read)
    datasets = list(filter(None, cut))
    if window.per:
        datasets = [own for each in datasets for own in days.by_period(each, window.per)]
    if closed:
        earlier = filter(None, (days.within(each, span.within(unread)) for each in closed.datasets))
        datasets = days.joined(list(earlier), datasets, read[0].lookups)
    check_groups(len(datasets))
    n_dateless = sum(s.n_baskets for each in read for s in each.segments if s.day is None)
    if n_dateless and datasets and not window.keeps_dateless:
        log.warning("Left out %s basket(s) with no date.", f"{n_dateless:,}")
    return replace(found, datasets=datasets, span=span, read_from=read_from)


def _or_refusal(found: Input, whole: Sequence[Dataset]) -> Input:
    if found.datasets:
        return found
    held = _days_of(whole)
    extent = f"Its days run from {min(held)} to {max(held)}." if held else "No basket has a date."
    raise NoBasketsError(f"There are no baskets in that window of {found.source}. {extent}")


def _closed_days(task: Task, found: Input, window: Window, job: str | None) -> _ClosedDays | None:
    if job is None or task.database.revision() is None:
        return None
    task.database.open(create=False)
    with task.database.reading() as connection:
        if not (unit := latest_unit(connection, job)):
            return None
    if hindrance := _hindrance(unit, found, window):
        log.info("Reading every day, since the job's last run %s.", hindrance)
        return None
    try:
        datasets = [
            replace(task.load(each.dataset_id), group=each.by_value, n_rows_dropped=0)
            for each in unit
        ]
    except LedgerError:  # Another run of the job has just replaced it.
        return None
    # A mistyped year must not close the days that are still to come.
    started = date.fromisoformat(unit[0].started_at[:10])
    latest = max((day for day in _days_of(datasets) if day <= started), default=date.min)
    if (read_from := first_of(str(window.lookback), latest)) == date.min:
        return None
    before = Window(**part_for(Window, json.loads(unit[0].options)))
    start = min(each.first_day for each in unit) if before.from_ or before.last else date.min
    return _ClosedDays(datasets, Span(start, read_from - timedelta(1)))


def _hindrance(unit: Sequence[Any], found: Input, window: Window) -> str | None:
    """Say why a unit's stored days are not those that reading them again would give."""
    options = json.loads(unit[0].options)
    if unit[0].dataset_id is None:
        return "kept no baskets"
    if unit[0].source != found.source or options.get("dataset"):
        return "had another source"
    if (
        asdict(selection_from(options)) != asdict(found.selection)
        or options.get("per") != window.per
    ):
        return "had other columns, filters or periods"
    return None if len(unit) == unit[0].n_groups else "lacks some of its groups"


def _stored(task: Task, name: str, selection: Selection, window: Window) -> Input:
    if replace(selection, category=None) != Selection() or window.lookback:
        raise UsageError(
            "A --dataset has its baskets already: give no columns, filters or --lookback."
        )
    task.database.open(create=False)
    with task.database.reading() as connection:
        record = find_dataset(connection, name)
    recorded = json.loads(record.selection)
    group, imported = recorded.pop("by_value"), selection_from(recorded)
    if selection.category not in (None, imported.category):
        raise UsageError("A dataset has only the --category that it was imported with.")
    dataset = replace(
        task.load(record.dataset_id), n_rows_dropped=record.n_rows_dropped, group=group
    )
    found = Input(datasets=[dataset], source=record.source, selection=imported)
    if window.given and not dataset.is_dated:
        raise SourceError(f"{window.given[0]} needs days, and {name!r} was stored without --date.")
    if window.given:
        found = _or_refusal(_cut(found, window, [dataset], None), [dataset])
    is_whole = [each.fingerprint for each in found.datasets] == [dataset.fingerprint]
    return replace(found, dataset_name=record.dataset if record.is_named and is_whole else None)


def _days_of(datasets: Sequence[Dataset]) -> list[date]:
    return [segment.day for dataset in datasets for segment in dataset.segments if segment.day]


def today_of(selection: Selection) -> date:
    return datetime.now(zone_named(selection.time_zone)).date()
