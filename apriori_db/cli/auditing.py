"""The commands that audit runs."""

from itertools import islice
from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.failures import Reported
from apriori_db.cli.messages import progress_display, say, terminal_safe
from apriori_db.cli.output import (
    Columns,
    Named,
    decimal,
    one_line,
    page_limit,
    percent,
    print_data,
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
@options.run_id()
@options.with_ledger
def verify(
    ledger: "apriori_db.Ledger", run_id: str | None, source: str | None, sql: bool, form: str
) -> None:
    """Recount a run by a second route, and check every stored row. Exits 1 if any is wrong.

    \b
    Examples:
      apriori-db verify
      apriori-db verify --run nightly --source shop.sqlite
      apriori-db verify --sql | sqlite3 apriori.db
    """
    if sql and source is not None:
        raise click.UsageError("--sql recounts the ledger's own baskets, so it takes no --source.")
    if sql and form == "table":
        say(ledger.verify_sql(run_id))
    elif sql:
        print_one({"sql": ledger.verify_sql(run_id)}, form)
    else:
        with progress_display() as progress:
            found = ledger.verify(run_id, source, progress=progress)
        _print_verifications(ledger, found, form)


def _print_verifications(
    ledger: "apriori_db.Ledger", found: list["apriori_db.Verification"], form: str
) -> None:
    records = [{"ok": each.ok, **vars(each), "error": _error_of(ledger, each)} for each in found]
    error = "\n".join(filter(None, (record["error"] for record in records))) or None
    if form == "json":
        whole = {"ok": error is None, "runs": records, "error": error}
        print_one(whole if len(records) > 1 else records[0], form)
    elif form == "csv":
        print_data(list(records[0]), [list(record.values()) for record in records], form)
    else:
        for each in found:
            run = f"Run {each.run_id}"
            if each.ok:
                say(f"{run} is verified: {each.n_candidates:,} candidates match {each.against}.")
            for problem in each.problems:
                say(one_line(f"{run}: {problem}" if len(found) > 1 else problem))
    if error:
        raise Reported(terminal_safe(error))


def _error_of(ledger: "apriori_db.Ledger", found: "apriori_db.Verification") -> str | None:
    run_id, against = found.run_id, found.against
    if found.depends_on_day:
        return f"The filter of run {run_id} depends on the day, so {against} cannot confirm it."
    if found.source_changed:
        days = ", ".join(found.changed_days)
        days = days and f" The days that differ: {days}."
        in_full = " --without lookback" if ledger.run(run_id).options.get("lookback") else ""
        return (
            f"{against} has changed since run {run_id}, so it cannot confirm the run.{days} "
            f"`rerun --run {run_id}{in_full}` and `diff` show what has changed."
        )
    return f"Run {run_id} does not match {against}." if found.problems else None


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
    runs = {name: ledger.run(name) for name in (a, b) if name is not None}
    # A year is no id, though it looks like one.
    titles = {name: f"run {name}" if name == str(run.id) else name for name, run in runs.items()}
    if b is None:
        changes, before, after = runs[a].diff_from_others(**wanted), "the others", titles[a]
    else:
        changes, before, after = runs[a].diff(runs[b], **wanted), titles[a], titles[b]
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
