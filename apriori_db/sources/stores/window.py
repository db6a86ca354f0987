"""A window of days as SQL. It leaves out only the baskets that are surely outside."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, and_, func, literal, literal_column, or_, select

from apriori_db.databases.statements import Expression, Query, run
from apriori_db.errors import SourceError
from apriori_db.sources.stores.lines import DayFilter
from apriori_db.sources.stores.names import Link, Names
from apriori_db.sources.stores.reader import StoreReader, gaps_between
from apriori_db.sources.values.days import EPOCH, NO_DAY, PER_DAY, Days, notation_of, zone_named

_SAMPLED_DATES = 100
_USUAL_DAYS = date(1980, 1, 1), date(2200, 1, 1)
"""Between these a Unix time's size tells its unit, and no value stands for "never"."""
_TYPED, _ISO = "typed", "iso"


@dataclass
class DateColumn:
    """A store's --date, and what can be asked of it without reading the lines."""

    reader: StoreReader
    connection: Connection

    def __post_init__(self) -> None:
        self._lines = self.reader.lines
        (self._value,) = self._lines.columns["date"]

    def last_day(self, today: date) -> date | None:
        if self._notation is None:
            return None
        value, lines = self._value, self._lines.all_days
        start, after = map(self._literal, (_USUAL_DAYS[0], today + timedelta(1)))
        conditions = value >= start, value < after, *map(self.reader.unindexed, lines.conditions)
        latest = select(self.reader.text([value])).select_from(lines.rows).where(*conditions)
        with suppress(SourceError):
            self._try_out(latest)
            text = pa.array([self._scalar(latest.order_by(value.desc()).limit(1))], pa.string())
            (day,) = Days(time_zone=self._lines.selection.time_zone).convert(text).tolist()
            return None if day == NO_DAY else min(EPOCH + timedelta(day), today)
        return None

    def filter_for(self, first: date, last: date) -> DayFilter | None:
        """Give the conditions for some days, unless they would not be safe."""
        lines = self._lines
        keys, path = lines.columns["basket"], lines.path_of("date")
        if self._notation is None or any(self.reader.mixes_types(self.connection, k) for k in keys):
            return None
        of_date = self._may_be_within(first, last)
        try:
            self._try_out(select(self._value).where(of_date))
        except SourceError:  # Its values only looked like numbers or text, as JSON's do.
            return None
        # An inner join can start from the date's index, but would lose a line that has no order.
        is_inner = len(path) == 1 and self.reader.has_indexes and not self._has_strays(path[0])
        dated = [of_date, lines.ends_of(path[0])[1][0].is_not(None)] if is_inner else [of_date]
        is_by_order = path and lines.is_of_basket(path[0])
        if is_by_order and all(self.reader.is_exact(self.connection, key) for key in keys):
            return DayFilter(of_date, dated, is_by_order=True, has_strays=not is_inner)
        rows = lines.with_only("basket", "date")
        whole_baskets = []
        for key in keys:
            within: Expression = key.in_(
                select(key).select_from(rows).where(*dated).correlate(None)
            )
            if not self.reader.has_indexes or self._has_any(select(key).where(key.is_(None))):
                if not self.reader.hashes_any_subquery:
                    return None
                within |= key.is_(None)
            whole_baskets.append(within)
        return DayFilter(of_date, whole_baskets)

    def _may_be_within(self, first: date, last: date) -> Expression:
        # A zone is less than a day from UTC, and the value and --time-zone may each have one.
        margin = timedelta(1 if zone_named(self._lines.selection.time_zone) is UTC else 2)
        first, last = (min(max(day, _USUAL_DAYS[0]), _USUAL_DAYS[1]) for day in (first, last))
        first, after = first - margin, last + margin + timedelta(1)
        least, greatest, start, stop = map(self._literal, (*_USUAL_DAYS, first, after))
        value, others = self._value, [(least, start), (stop, greatest)]
        if self._notation != _ISO:
            return self.reader.not_within(value, others)
        text = self.reader.spelling(value)
        gaps = (and_(*gap) for gap in gaps_between(text, others))
        is_within = or_(value.is_(None), *gaps, ~self.reader.starts_with_day(text))
        return and_(*self.reader.index_hints(self.connection, value, first, after), is_within)

    @cached_property
    def _notation(self) -> str | None:
        date_format = self._lines.selection.date_format or "%Y-%m-%d"
        if not (self.reader.compares_dates and date_format.startswith("%Y-%m-%d")):
            return None
        if self.reader.type_of(self._value) in self.reader.date_types:
            return _TYPED
        some = select(self._value).where(self._value.is_not(None)).limit(_SAMPLED_DATES)
        return notation_of(run(self.connection, self.reader.sql(some)).scalars().all())

    def _literal(self, day: date) -> Expression:
        if self._notation == _TYPED:
            return literal_column(f"DATE '{day}'")
        if self._notation == _ISO:
            return literal(str(day))
        return literal((day - EPOCH).days * PER_DAY[str(self._notation)])

    def _has_strays(self, link: Link) -> bool:
        """Say whether some line leads to no row, by the cheapest proof that there is."""
        own, keys = self._lines.ends_of(link)
        if self._has_any(select(*own).where(or_(*(each.is_(None) for each in own)))):
            return True
        if self.reader.enforces(self.connection, link) or self._has_no_gap(own, keys):
            return False
        used = select(*own).distinct().subquery("used")
        is_equal = (key == each for key, each in zip(keys, used.c, strict=True))
        return self._has_any(select(used).where(~select(*keys).where(*is_equal).exists()))

    def _has_no_gap(self, own: list[Expression], keys: list[Expression]) -> bool:
        """Say whether the keys are all the integers from the lines' least to their greatest."""
        (used, *others), key = own, keys[0]
        ends = [self._scalar(select(end(v))) for v in (key, used) for end in (func.min, func.max)]
        if others or not all(isinstance(end, int) for end in ends):
            return False
        least, greatest, least_used, greatest_used = ends
        return bool(
            least <= least_used
            and greatest_used <= greatest
            and not self._has_any(select(key).where(key.is_(None)))
            and self._scalar(select(func.count()).select_from(key.table)) == greatest - least + 1
        )

    def _try_out(self, query: Query) -> None:
        Names(self.connection, "the store").try_out(query, "--date")

    def _has_any(self, query: Query) -> bool:
        return self.reader.has_any(self.connection, query)

    def _scalar(self, query: Query) -> Any:
        return run(self.connection, self.reader.sql(query)).scalar()
