"""Finding the order lines of a store or file, or saying why that cannot be done."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, TableClause, inspect

from apriori_db.advice import DoubtError, Options, arguments_for
from apriori_db.databases.connect import explained
from apriori_db.databases.user_sql import one_expression
from apriori_db.discovery.details import Detail, Details
from apriori_db.discovery.distortions import Distortion, Examiner
from apriori_db.discovery.names import BASKET, ITEM, NOT_SALES, words_of
from apriori_db.discovery.roles import (
    Reading,
    finer_readings,
    is_rival,
    label_of,
    readings_of,
)
from apriori_db.discovery.sample import Sampler
from apriori_db.discovery.schema import Table, read_tables
from apriori_db.discovery.shapes import refuse_other_shapes
from apriori_db.errors import SourceError
from apriori_db.sources.selection import LINES, Selection, match_name
from apriori_db.sources.stores.lines import StoreLines, query_rows
from apriori_db.sources.stores.names import Names, has_column
from apriori_db.sources.stores.paths import Paths
from apriori_db.watch import Watch

log = logging.getLogger(__name__)

_SAMPLED_ROWS = 40_000
"""Shared among the tables, though each gets at least `_LEAST_SAMPLED_ROWS`."""
_LEAST_SAMPLED_ROWS = 2_000
_MOST_CHOICES = 6
_CLOSE_POINTS = 4


@dataclass(frozen=True)
class Choice:
    """One way to read a source."""

    selection: Selection
    distortions: tuple[Distortion, ...]

    @property
    def filtered(self) -> Selection:
        """The selection with a `where` that leaves out whatever distorts it."""
        wheres = [found.where for found in self.distortions if found.where]
        if wheres and self.selection.where:
            wheres.insert(0, f"({one_expression(self.selection.where, '--where')})")
        joins = dict.fromkeys([*self.selection.join, *(d.join for d in self.distortions if d.join)])
        where = " AND ".join(wheres) or self.selection.where
        return replace(self.selection, where=where, join=tuple(joins))


@dataclass(frozen=True)
class Finding:
    """The likeliest choice, the ones that come close, and whether the evidence rules those out."""

    best: Choice
    others: tuple[Choice, ...]
    is_settled: bool
    details: Mapping[str, Detail] = field(default_factory=dict)
    """For the best choice, the options for its date, amount, customer and category."""


def with_details(selection: Selection, details: Mapping[str, Detail], *options: str) -> Selection:
    """Add some of the details, where they were found and are not given."""
    for option in options:
        is_of_line = option in ("amount", "category")
        if (
            option in details
            and not getattr(selection, option)
            and not (is_of_line and selection.is_spread)
        ):
            joins = tuple(dict.fromkeys([*selection.join, *details[option].joins]))
            change: dict[str, Any] = {option: details[option].value}
            selection = replace(selection, join=joins, **change)
    return selection


def complete_selection(
    connection: Connection, selection: Selection, location: str, watch: Watch
) -> Selection:
    """Fill in the table, basket, item and label, unless the result could be a wrong one."""
    finding = discover(connection, selection, location, watch, examine=not selection.where)
    chosen, distortions = finding.best.selection, finding.best.distortions
    if not finding.is_settled:
        choices = (choice.filtered for choice in (finding.best, *finding.others))
        cause = f"It is not clear where the baskets are in {location}."
        raise DoubtError(cause, *(_changes(selection, choice) for choice in choices))
    if distortions:
        listed = "".join(f"\n  {found.description}: {found.n_rows:,}" for found in distortions)
        raise DoubtError(
            f"{location} holds rows that would distort the result:{listed}\n"
            "What follows leaves them out. To keep them, drop its --where.",
            _changes(selection, finding.best.filtered),
        )
    log.info("Chose %s", shlex.join(arguments_for(_changes(selection, chosen))))
    return chosen if chosen.query or chosen.table else replace(chosen, table=LINES)


def _changes(given: Selection, chosen: Selection) -> Options:
    return {name: value for name, value in asdict(chosen).items() if value != getattr(given, name)}


def discover(
    connection: Connection,
    selection: Selection,
    location: str,
    watch: Watch,
    *,
    examine: bool,
    detailed: bool = False,
) -> Finding:
    """Rank the readings that agree with `selection`; with `examine`, seek distortions too."""
    watch.stage("Looking for the order lines")
    with explained(SourceError, f"Cannot inspect {location}"):
        names = Names(connection, location)
        tables = _candidates(names, selection, location)
        sampler = Sampler(connection, watch, max(_SAMPLED_ROWS // len(tables), _LEAST_SAMPLED_ROWS))
        readings = _readings([t for t in tables if not t.is_view], sampler, selection, names)
        if not any(reading.is_convincing for reading in readings):
            readings += _readings([t for t in tables if t.is_view], sampler, selection, names)
        readings.sort(key=lambda reading: -reading.points)
        if not selection.item:
            _refuse_other_shapes(tables, readings, sampler, selection, location)
        if not readings:
            raise _nothing_found(tables, selection, location)
        finer = [] if selection.basket else list(finer_readings(readings[0], sampler))
        best, *rest = finer + readings
        others = [reading for reading in rest if is_rival(reading, best, sampler)]
        is_cart = len(tables) > 1 and best.table.name in NOT_SALES
        is_told = bool(selection.basket and selection.item)
        is_settled = not others and (is_told or (best.is_convincing and not is_cart))
        if not others:
            others = [reading for reading in rest if best.points - reading.points < _CLOSE_POINTS]
        examined: dict[tuple[Table, tuple[str, ...]], tuple[Distortion, ...]] = {}

        def choice_for(reading: Reading) -> Choice:
            key = reading.table, reading.basket
            if reading is best:
                _refuse_unclear_link(reading, names)
            completed = _completed(selection, reading, sampler)
            if examine and key not in examined:
                # A --where was written for one table, and may not run on another.
                where = selection.where if reading.table is best.table else None
                table = None if selection.query else reading.table.name
                own = Selection(
                    table=table, query=selection.query, where=where, join=selection.join
                )
                own = replace(own, basket=reading.basket, item=reading.item)
                selected = StoreLines(connection, own, location).select
                examined[key] = tuple(Examiner(reading, sampler, names).distortions(selected))
            return Choice(completed, examined.get(key, ()))

        shown = others[: _MOST_CHOICES - 1]
        details = Details(best, sampler, Examiner(best, sampler, names)).found() if detailed else {}
        return Finding(choice_for(best), tuple(map(choice_for, shown)), is_settled, details)


def is_laid_out(connection: Connection) -> bool:
    """Whether this is a file of whole baskets, which shows as two columns that need no naming."""
    columns = inspect(connection).get_columns(LINES) if _is_file(connection) else []
    return [column["name"] for column in columns] == ["basket", "item"]


def _is_file(connection: Connection) -> bool:
    inspector = inspect(connection)
    is_scratch = str(connection.engine.url) == "sqlite://"
    return is_scratch and inspector.get_table_names() == [LINES]


def _refuse_other_shapes(
    tables: list[Table], readings: list[Reading], sampler: Sampler, given: Selection, place: str
) -> None:
    """Unless the best reading has rows that group into baskets, look for a row to each order."""
    best = readings[0] if readings and readings[0].is_convincing else None
    if best:
        key = sampler.of(best.table).get(best.basket[0])
        if not key or (key.repeats and (len(tables) > 1 or key.link or key.togetherness >= 0.9)):
            return
    is_file = _is_file(sampler.connection) and not given.query
    for table in [best.table] if best else tables:
        kept = {"table": _table_option(sampler.connection, table, given)}
        sample = sampler.of(table)
        if len(tables) > 1:  # A list is then as likely to be an address, so names have to tell.
            is_sale = any(name in BASKET for name in (table.name, *sample))
            named = {
                n: c for n, c in sample.items() if n in ITEM or n in BASKET or c.is_primary_key
            }
            sample = named if is_sale and any(name in ITEM for name in named) else {}
        if sample:
            refuse_other_shapes(sample, place, given, kept, is_file=is_file)


def _candidates(names: Names, selection: Selection, location: str) -> list[Table]:
    if selection.query:
        return [Table(LINES, query_rows(names, selection.query))]
    tables = {table.name: table for table in read_tables(names, selection.join)}
    if selection.table and list(tables) != [LINES]:  # Of a workbook, --table names a sheet.
        spellings = {name.rpartition(".")[2]: table for name, table in tables.items()}
        spellings |= {table.qualified_name: table for table in tables.values()} | tables
        return [spellings[match_name(selection.table, spellings, "table", location)]]
    if not tables:
        raise SourceError(f"There are no tables to read in {location}.")
    return list(tables.values())


def _table_option(connection: Connection, table: Table, selection: Selection) -> str | None:
    """A query or a file has no table to name, but a workbook keeps its sheet."""
    if selection.query or (table.name == LINES and _is_file(connection)):
        return None if selection.table == LINES else selection.table
    return table.name


def _readings(
    tables: list[Table], sampler: Sampler, selection: Selection, names: Names
) -> list[Reading]:
    readings = []
    for table in tables:
        try:
            paths = Paths(names, table.rows, selection.join)
            basket, item = paths.of_keys(selection.basket, selection.item)
        except SourceError:
            if selection.table or table.name == LINES:
                raise
            continue
        if any(column.values for column in sampler.of(table).values()):
            own = tuple(dict.fromkeys(name for each in basket for name in each.own_columns))
            readings += readings_of(table, sampler, own, item.own_columns[-1] if item else None)
    return readings


def _refuse_unclear_link(reading: Reading, names: Names) -> None:
    """A column `product` names its table, but may hold the products' codes and not their keys."""
    link = reading.table.links.get(reading.item)
    if link and not link.is_declared and not words_of(reading.item).endswith(words_of(link.column)):
        assert isinstance(link.table.rows, TableClause)
        Paths(names, reading.table.rows, ()).guessed(reading.item, link.table.rows)


def _completed(given: Selection, reading: Reading, sampler: Sampler) -> Selection:
    """Fill in a selection, keeping as they were typed the columns that are in other tables."""
    table = reading.table

    def is_elsewhere(name: str | None) -> bool:
        return name is not None and "." in name and not has_column(table.rows, name)

    item = given.item if is_elsewhere(given.item) else reading.item
    label, join = given.label, given.join
    if not label and item == reading.item and (label := label_of(reading, sampler)):
        link = table.links.get(item)
        # A key of the item's own name is found unasked.
        if link and is_elsewhere(label) and link.column.casefold() != item.casefold():
            join = tuple(filter(None, dict.fromkeys([*join, link.as_join(table, item)])))
    basket = given.basket if any(map(is_elsewhere, given.basket)) else reading.basket
    name = _table_option(sampler.connection, table, given)
    return replace(given, table=name, basket=basket, item=item, label=label, join=join)


def _nothing_found(tables: list[Table], selection: Selection, location: str) -> SourceError:
    named = " and ".join(repr(name) for name in (*selection.basket, selection.item) if name)
    if len(tables) == 1:
        way_out, kind, names = "--basket and --item", "columns", tables[0].columns
    else:
        way_out, kind, names = "--table, --basket and --item", "tables", [t.name for t in tables]
    return DoubtError(
        f"Found no order lines{f' with {named}' if named else ''} in {location}: no rows group "
        f"into baskets of several items. Name them with {way_out}. The {kind} are: "
        f"{', '.join(names[:30])}{', ...' if names[30:] else '.'}"
    )
