"""Finding the order lines of a store or file, or saying why that cannot be done."""

import logging
import shlex
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection, inspect

from apriori_db.databases.connect import explained
from apriori_db.databases.user_sql import one_expression
from apriori_db.discovery.distortions import Distortion, Examiner
from apriori_db.discovery.names import NOT_SALES
from apriori_db.discovery.roles import (
    Reading,
    finer_readings,
    is_rival,
    label_of,
    readings_of,
)
from apriori_db.discovery.sample import Sampler
from apriori_db.discovery.schema import Table, read_tables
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


def complete_selection(
    connection: Connection, selection: Selection, location: str, watch: Watch
) -> Selection:
    """Fill in the table, basket, item and label, unless the result could be a wrong one."""
    finding = discover(connection, selection, location, watch, examine=not selection.where)
    chosen, distortions = finding.best.selection, finding.best.distortions
    if not finding.is_settled:
        choices = [choice.filtered for choice in (finding.best, *finding.others)]
        raise SourceError(
            f"It is not clear where the baskets are in {location}. Add your threshold to one of "
            "these, or name other columns:\n"
            + "\n".join(f"  {command_for(location, choice)}" for choice in choices)
        )
    if distortions:
        raise SourceError(
            f"{location} holds rows that would distort the result:\n"
            + "".join(f"  {found.description}: {found.n_rows:,}\n" for found in distortions)
            + "To leave them out, add your threshold and other options to this; "
            + "to keep them, drop its --where:\n"
            + f"  {command_for(location, finding.best.filtered)}"
        )
    added = {name: value for name, value in asdict(chosen).items() if not getattr(selection, name)}
    log.info("Chose %s", shlex.join(_arguments(Selection(**added))))
    return chosen if chosen.query or chosen.table else replace(chosen, table=LINES)


def discover(
    connection: Connection, selection: Selection, location: str, watch: Watch, *, examine: bool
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
        if not readings:
            raise _nothing_found(tables, selection, location)
        readings.sort(key=lambda reading: -reading.points)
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
        return Finding(choice_for(best), tuple(map(choice_for, shown)), is_settled)


def is_laid_out(connection: Connection) -> bool:
    """Whether this is a file of whole baskets, which shows as two columns that need no naming."""
    columns = inspect(connection).get_columns(LINES) if _is_file(connection) else []
    return [column["name"] for column in columns] == ["basket", "item"]


def _is_file(connection: Connection) -> bool:
    inspector = inspect(connection)
    return inspector.get_table_names() + inspector.get_view_names() == [LINES]


def command_for(location: str, selection: Selection, *more: str) -> str:
    """Spell the `mine` command for a POSIX shell."""
    return " ".join(map(_quoted, ["apriori-db", "mine", location, *_arguments(selection), *more]))


def _arguments(selection: Selection) -> list[str]:
    arguments: list[str] = []
    for name, value in asdict(selection).items():
        option = "--" + name.replace("_", "-")
        for one in value if isinstance(value, tuple) else [value]:
            arguments += [option] if one is True else [option, one] if one else []
    return arguments


def _quoted(argument: str) -> str:
    """SQL is full of single quotes, and reads better in double ones where those are safe."""
    if "'" in argument and not set(argument) & set('"$`\\!'):
        return f'"{argument}"'
    return shlex.quote(argument)


def _candidates(names: Names, selection: Selection, location: str) -> list[Table]:
    if selection.query:
        return [Table(LINES, query_rows(names, selection.query))]
    tables = {table.name: table for table in read_tables(names)}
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
    return SourceError(
        f"Found no order lines{f' with {named}' if named else ''} in {location}: no rows group "
        f"into baskets of several items. Name them with {way_out}. The {kind} are: "
        f"{', '.join(names[:30])}{', ...' if names[30:] else '.'}"
    )
