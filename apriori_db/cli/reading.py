"""The commands that list what a ledger holds."""

from collections.abc import Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.messages import say
from apriori_db.cli.output import (
    TOTALS,
    Columns,
    Figure,
    Named,
    measure_columns,
    one_line,
    page_limit,
    percent,
    print_data,
    print_one,
    print_records,
    print_rows,
    print_table,
)

ITEMSET_COLUMNS: Columns = {
    "itemset": lambda row: Named(row.items, row.labels),
    "baskets": lambda row: row.support_count,
    "support": lambda row: percent(row.support),
}
CANDIDATE_COLUMNS: Columns = {
    "level": lambda row: row.level,
    "candidate": lambda row: Named(row.items, row.labels),
    "baskets": lambda row: row.support_count,
    "support": lambda row: percent(row.support),
    "verdict": lambda row: "frequent" if row.is_frequent else "rejected",
}
LEVEL_COLUMNS: Columns = {
    "level": lambda row: row.level,
    "candidates": lambda row: row.n_candidates,
    "frequent": lambda row: row.n_frequent,
    "method": lambda row: row.method,
    "seconds": lambda row: Figure(f"{row.seconds:.3f}"),
}


@click.command()
@options.paged_output
@options.with_ledger
def runs(ledger: "apriori_db.Ledger", form: str, limit: int | None) -> None:
    """List the runs, the latest last.

    \b
    Example:
      apriori-db runs --format json
    """
    columns: Columns = {
        "run": lambda row: row.run_id,
        "name": lambda row: row.name,
        "status": lambda row: row.status,
        "baskets": lambda row: row.n_baskets,
        "support": lambda row: percent(row.min_support),
        "itemsets": lambda row: row.n_itemsets,
        "started": lambda row: row.started_at,
        "source": lambda row: row.source.rpartition("/")[2],
    }
    _print_latest(apriori_db.RunInfo._fields, ledger.runs(), form, limit, columns, "runs")


@click.command()
@options.paged_output
@options.with_ledger
def datasets(ledger: "apriori_db.Ledger", form: str, limit: int | None) -> None:
    """List the stored datasets.

    \b
    Example:
      apriori-db datasets
    """
    columns: Columns = {
        "dataset": lambda row: row.dataset,
        "baskets": lambda row: row.n_baskets,
        "items": lambda row: row.n_items,
        "lines": lambda row: row.n_lines,
        "runs": lambda row: row.n_runs,
        "source": lambda row: row.source,
    }
    _print_latest(
        apriori_db.DatasetInfo._fields, ledger.datasets(), form, limit, columns, "datasets"
    )


def _print_latest(
    names: Sequence[str],
    rows: Sequence[Any],
    form: str,
    limit: int | None,
    columns: Columns,
    noun: str,
) -> None:
    limit = page_limit(form, limit)
    latest = rows if limit is None else rows[max(0, len(rows) - limit) :]
    print_records(names, latest, form, columns, noun, len(rows))


@click.command()
@options.output_format
@options.with_run
def show(run: "apriori_db.Run", form: str) -> None:
    """Show a run's settings, its levels and the SQL that counted them.

    \b
    Example:
      apriori-db show --run 3
    """
    info, levels = run.info, run.levels()
    if form == "json":
        print_one({**info._asdict(), "levels": [level._asdict() for level in levels]}, form)
        return
    if form == "csv":
        print_data(apriori_db.LevelInfo._fields, levels, form)
        return
    chosen = {name: value for name, value in info.options.items() if value not in (None, [])}
    facts = info._asdict() | {
        "min_support": percent(info.min_support),
        "options": ", ".join(f"{name}={value!r}" for name, value in chosen.items()),
    }
    for name, value in facts.items():
        if value is not None:
            say(one_line(f"{name:<15}{value}"))
    say()
    print_table(levels, LEVEL_COLUMNS)
    for level in levels:
        if level.sql:
            say(f"\n-- Level {level.level}\n{level.sql};")


@click.command()
@click.option("--closed", is_flag=True, help="Only those with no superset of the same count.")
@click.option("--maximal", is_flag=True, help="Only those with no frequent superset.")
@filters.sizes
@filters.min_customers
@filters.ranking("support_count")
@options.paged_output
@options.with_run
def itemsets(run: "apriori_db.Run", form: str, limit: int | None, **wanted: Any) -> None:
    """List a run's frequent itemsets, the most frequent first.

    The measures are support_count, support, revenue, basket_revenue and n_customers.

    \b
    Examples:
      apriori-db itemsets --min-size 2 --sort revenue
      apriori-db itemsets --maximal --containing milk --format csv
    """
    rows = run.itemsets(limit=page_limit(form, limit), **wanted)
    print_rows(rows, form, {**ITEMSET_COLUMNS, **measure_columns(*TOTALS)}, "itemsets", wanted)


@click.command()
@click.option("--level", type=click.IntRange(1), metavar="K", help="Only those of K items.")
@click.option("--frequent/--rejected", default=None, help="Only those with this verdict.")
@options.paged_output
@options.with_run
def candidates(run: "apriori_db.Run", form: str, limit: int | None, **wanted: Any) -> None:
    """List every candidate that a run counted, rejected ones too.

    \b
    Example, the pairs that came closest:
      apriori-db candidates --level 2 --rejected
    """
    rows = run.candidates(limit=page_limit(form, limit), **wanted)
    print_rows(rows, form, CANDIDATE_COLUMNS, "candidates")


@click.command()
@click.argument("query")
@options.paged_output
@options.with_ledger
def sql(ledger: "apriori_db.Ledger", query: str, form: str, limit: int | None) -> None:
    """Run one read-only query on the ledger.

    \b
    Example:
      apriori-db sql "SELECT labels, support FROM apriori_itemsets WHERE run_id = 1 AND size = 2"
    """
    from apriori_db.results.query_rows import made_distinct

    with ledger.stream(query) as result:
        names, rest = made_distinct(result.keys()), iter(result)
        rows = islice(rest, page_limit(form, limit))
        if form != "table":
            print_data(names, rows, form)
            return
        page = [[_as_written(value) for value in row] for row in rows]
        columns = {name: itemgetter(place) for place, name in enumerate(names)}
        print_records(names, page, form, columns, "rows", len(page) + sum(1 for _ in rest))


def _as_written(value: object) -> object:
    return Figure(value) if type(value) in (int, float) else value
