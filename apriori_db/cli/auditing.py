"""The commands that audit runs."""

from itertools import islice
from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.output import (
    Columns,
    Named,
    decimal,
    one_line,
    page_limit,
    percent,
    print_one,
    print_records,
    print_rows,
)


@click.command()
@click.argument("items", nargs=-1, required=True)
@click.option("--baskets", is_flag=True, help="List the baskets that hold the itemset.")
@options.paged_output
@options.with_run
def why(
    run: "apriori_db.Run", items: tuple[str, ...], baskets: bool, form: str, limit: int | None
) -> None:
    """Say what became of the itemset ITEMS, given as items or labels.

    \b
    Examples:
      apriori-db why milk beer
      apriori-db why milk beer --baskets --format csv
    """
    from apriori_db.cli.messages import say, terminal_safe

    fate = run.why(items)
    if form == "table":
        say(one_line(fate.explanation))
        if fate.sql:
            say(f"\nTo recount it, run this on {fate.sql_runs_on}:\n")
            # The tabs and line ends of a user's own SQL must stay white space.
            pieces = fate.sql.replace("\r\n", "\n").split("\t")
            click.echo("\t".join(map(terminal_safe, pieces)) + "\n")
    elif not baskets:
        print_one(vars(fate), form)
    if baskets:
        keys = [(key,) for key in run.baskets(items)]
        page = islice(keys, page_limit(form, limit))
        print_records(["basket"], page, form, {"basket": lambda row: row[0]}, "baskets", len(keys))


@click.command()
@options.source_again
@click.option("--sql", is_flag=True, help="Print a script that recounts it in sqlite3 or psql.")
@options.output_format
@options.with_run
def verify(run: "apriori_db.Run", source: str | None, sql: bool, form: str) -> None:
    """Recount a run by a second route, and check every stored row. Exits 1 if any is wrong.

    \b
    Examples:
      apriori-db verify
      apriori-db verify --run 3 --source shop.sqlite
      apriori-db verify --sql | sqlite3 apriori.db
    """
    from apriori_db.cli.failures import Reported
    from apriori_db.cli.messages import progress_display, say, terminal_safe

    if sql and source is not None:
        raise click.UsageError("--sql recounts the ledger's own baskets, so it takes no --source.")
    if sql:
        if form == "table":
            say(run.verify_sql())
        else:
            print_one({"sql": run.verify_sql()}, form)
        return
    with progress_display() as progress:
        found = run.verify(source, progress=progress)
    error = f"Run {run.id} does not match {found.against}." if found.problems else None
    if found.depends_on_day:
        error = (
            f"The filter of run {run.id} depends on the day, so {found.against} cannot confirm it."
        )
    if found.source_changed:
        days = (
            f" The days that differ: {', '.join(found.changed_days)}." if found.changed_days else ""
        )
        again = "rerun --without lookback" if run.options.get("lookback") else "rerun"
        error = (
            f"{found.against} has changed since run {run.id}, so it cannot confirm the run.{days} "
            f"`{again}` and `diff` show what has changed."
        )
    if form != "table":
        print_one({"ok": found.ok, **vars(found), "error": error}, form)
    elif found.ok:
        say(f"Run {run.id} is verified: {found.n_candidates:,} candidates match {found.against}.")
    elif found.problems:
        say("\n".join(map(one_line, found.problems)))
    if error:
        raise Reported(terminal_safe(error))


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@click.option("--others", is_flag=True, help="Compare A with the rest of its --by or --per.")
@filters.sizes
@filters.significance
@click.option(
    "--sort",
    default="change",
    show_default=True,
    metavar="ORDER",
    help="change, rise, fall, lift_rise, lift_fall or p_value.",
)
@options.paged_output
@options.with_ledger
def diff(
    ledger: "apriori_db.Ledger", a: str, b: str | None, others: bool, form: str, **wanted: Any
) -> None:
    """List the itemsets that appeared, vanished and moved from run A to run B.

    A run goes by its id, its name, or its value of --by or --per.

    \b
    Examples:
      apriori-db diff 2024-Q3 2024-Q4 --significant --sort fall
      apriori-db diff France --others --min-size 2
    """
    if others == (b is not None):
        raise click.UsageError("Name two runs, or one run and --others.")
    wanted["limit"] = page_limit(form, wanted["limit"])
    run = ledger.run(a)
    changes = run.diff_from_others(**wanted) if others else run.diff(ledger.run(b), **wanted)
    before, after = (f"run {n}" if n.isdigit() else n for n in ((a, b) if b else ("the others", a)))
    columns: Columns = {
        "change": lambda row: row.change,
        "itemset": lambda row: Named(row.items, row.labels),
        f"in {before}": lambda row: "not counted" if row.count_a is None else row.count_a,
        "support": lambda row: percent(row.support_a),
        "lift": lambda row: decimal(row.lift_a),
        f"in {after} ": lambda row: "not counted" if row.count_b is None else row.count_b,
        "support ": lambda row: percent(row.support_b),
        "lift ": lambda row: decimal(row.lift_b),
        "p_value": lambda row: decimal(row.p_value),
    }
    print_rows(changes, form, columns, "changes")
