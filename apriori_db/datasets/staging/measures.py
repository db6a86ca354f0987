"""Dates and amounts of staged lines.

SQL converts the values whose meaning is sure. The distinct texts of all others are read here, by
the code that reads any source's, and go back as a table to join.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    Double,
    FromClause,
    Integer,
    Numeric,
    String,
    case,
    cast,
    func,
    null,
    select,
)
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression
from apriori_db.databases.work_tables.base import ServerTables
from apriori_db.datasets.columns import Converter

_DAY = "[0-9]{2}-[0-9]{2}"
_CLOCK = "[ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?"
_LOCAL = f"^[12][0-9]{{3}}-{_DAY}{_CLOCK}$"
# Since 2012, every zone's days have begun on a quarter of an hour.
_ZONED = f"^20(1[2-9]|[2-9][0-9])-{_DAY}{_CLOCK}(Z| UTC|[+-][01][0-9](:?(00|15|30|45))?)$"
_SURE_AMOUNTS = 10**13


class Measured(NamedTuple):
    """A line's value in SQL: as the number that is kept, or else as a text still to be read."""

    number: Expression
    text: Expression

    @classmethod
    def of_text(cls, text: Expression) -> "Measured":
        return cls(cast(null(), Integer), text)

    @classmethod
    def where(cls, is_sure: Expression, number: Expression, text: Expression) -> "Measured":
        return cls(case((is_sure, number)), case((is_sure, null()), else_=text))

    def columns(self, role: str) -> list[Expression]:
        return [self.number.label(role), self.text.label(f"{role}_text")]


def exact_amount(decimal: Expression, text: Expression) -> Measured:
    """The cast rounds half away from zero."""
    number = cast(cast(decimal, Numeric(18, 4)) * 10_000, BigInteger)
    return Measured.where(decimal.between(-_SURE_AMOUNTS, _SURE_AMOUNTS), number, text)


def coarse_date(text: Expression, matches: Callable[[Expression, str], Expression]) -> Measured:
    """Cut from ISO text what cannot change its day, so that few distinct values are left."""
    minute = func.substr(text, 15, 2)
    quarter = case(*((minute >= start, start) for start in ("45", "30", "15")), else_="00")
    zone = func.regexp_replace(func.substr(text, 17), "^:[0-9.]+", "")
    zoned = func.substr(text, 1, 14, type_=String).concat(quarter).concat(zone)
    return Measured.of_text(
        case(
            (matches(text, _LOCAL), func.substr(text, 1, 10)),
            (matches(text, _ZONED), zoned),
            else_=text,
        )
    )


class Conversion:
    """One role's numbers for all the lines, which have its `Measured.columns`."""

    def __init__(
        self, tables: ServerTables, rows: FromClause, role: str, converter: Converter
    ) -> None:
        self._tables, self._text = tables, rows.c[f"{role}_text"]
        self.number: Expression = rows.c[role]
        """A line's number, once the lines are `joined`."""
        distinct = select(
            cast(func.row_number().over(), Integer).label("place"),
            self._text.label("written"),
            func.count().label("n_lines"),
            func.max(func.abs(cast(self.number, Double))).label("largest"),
        )
        values = tables.create_as(f"{role}_values", distinct.group_by(self._text))
        found = tables.rows(select(values))
        unsure = [row for row in found if row[1] is not None]
        self.texts = pa.array([text for _, text, _, _ in unsure], pa.string())
        self.n_lines = np.array([n_lines for _, _, n_lines, _ in unsure], np.int64)
        self.most = sum(n_lines * (largest or 0.0) for _, _, n_lines, largest in found)
        """The numbers' sizes add up to no more than this."""
        self._numbers = None
        if unsure:
            converter.learn(self.texts)
            numbers = converter.convert(self.texts).astype(np.int64)
            self.most += float(np.abs(numbers).astype(float) @ self.n_lines)
            self._numbers = self._stored(role, values, [place for place, *_ in unsure], numbers)
            self.number = func.coalesce(self.number, self._numbers.c.number)
        tables.drop(values)

    def joined(self, lines: FromClause) -> FromClause:
        if self._numbers is None:
            return lines
        return lines.outerjoin(self._numbers, self._text == self._numbers.c.written)

    def close(self) -> None:
        if self._numbers is not None:
            self._tables.drop(self._numbers)

    def _stored(
        self, role: str, values: FromClause, places: list[int], numbers: NDArray[np.int64]
    ) -> TableClause:
        rows = np.column_stack((places, *np.divmod(numbers, 1 << 31)))
        halves = self._tables.upload(f"{role}_halves", ["place", "high", "low"], rows)
        number = cast(halves.c.high, BigInteger) * (1 << 31) + halves.c.low
        query = select(values.c.written, number.label("number"))
        stored = self._tables.create_as(
            f"{role}_numbers", query.join_from(values, halves, values.c.place == halves.c.place)
        )
        self._tables.drop(halves)
        return stored
