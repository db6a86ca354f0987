"""The commands that make runs and datasets."""

from typing import Any

import click

import apriori_db
from apriori_db.api.execution import RESUME_OPTIONS, Execution
from apriori_db.cli import options
from apriori_db.cli.help import CommandWithHeadings
from apriori_db.cli.messages import progress_display
from apriori_db.cli.summaries import print_datasets, print_demo, print_estimates, print_runs
from apriori_db.datasets.window import Window
from apriori_db.mining.settings import Settings
from apriori_db.sources.selection import Selection


@click.command(cls=CommandWithHeadings)
@click.argument("source", required=False)
@options.declared(Selection)
@options.declared(Window)
@options.declared(Settings)
@options.declared(Execution)
@click.option("--dry-run", is_flag=True, help="Estimate the work and the disk; store nothing.")
@options.output_format
@options.ledger_location
def mine(source: str | None, by: str | None, dry_run: bool, form: str, **given: Any) -> None:
    """Count what sells together in a store or a file, and keep it as a run.

    SOURCE is a database URL, a file, or - for standard input. Without a table or columns, it finds
    them itself where there is no doubt.

    \b
    Examples:
      apriori-db mine shop.sqlite --table "Order Details" --basket OrderID --item ProductID \\
          --label Products.ProductName --min-support 0.5%
      apriori-db mine postgresql://localhost/shop --query "SELECT * FROM sales WHERE qty > 0" \\
          --basket order_id --item sku --min-count 20
      apriori-db mine baskets.csv --top 50 --min-confidence 60%
    """
    if dry_run:
        with progress_display() as progress:
            estimates = apriori_db.estimate(source, by=by, progress=progress, **given)
        print_estimates(estimates, form)
        return
    with progress_display() as progress:
        if per := given.pop("per"):
            runs = apriori_db.mine_per(source, per, by=by, progress=progress, **given)
        elif by is not None:
            runs = apriori_db.mine_by(source, by, progress=progress, **given)
        else:
            runs = [apriori_db.mine(source, progress=progress, **given)]
    print_runs(runs, form)


@click.command("import", cls=CommandWithHeadings)
@click.argument("source")
@click.option("--name", required=True, metavar="NAME", help="The name for `mine --dataset`.")
@options.declared(Selection, but=["by"])
@options.declared(Window, but=["lookback"])
@options.output_format
@options.ledger_location
def import_command(source: str, per: str | None, form: str, **given: Any) -> None:
    """Keep a store's or a file's baskets in the ledger, under a name.

    \b
    Example:
      apriori-db import orders.csv --basket InvoiceNo --item StockCode --name 2011
    """
    with progress_display() as progress:
        if per:
            datasets = apriori_db.import_per(source, per, progress=progress, **given)
        else:
            datasets = [apriori_db.import_dataset(source, progress=progress, **given)]
    print_datasets(datasets, form, as_list=bool(per))


@click.command(cls=CommandWithHeadings)
@options.run_id("the job of --name, else the latest complete run")
@options.source_again
@options.declared(Selection, but=["by"])
@options.declared(Window)
@options.declared(Settings)
@options.declared(Execution, but=["dataset"])
@click.option(
    "--without", multiple=True, metavar="OPTION", help="Drop one of the run's options; repeatable."
)
@options.output_format
@options.with_ledger
def rerun(
    ledger: "apriori_db.Ledger", run_id: str | None, source: str | None, form: str, **overrides: Any
) -> None:
    """Make a job's next run, or repeat a run on today's data.

    Any option given overrides the run's own. A job goes forward only if --run or --name names it,
    or if its latest run is repeated as it is.

    \b
    Examples:
      apriori-db rerun --run nightly
      apriori-db rerun --run 3 --min-support 0.2% --without offers
    """
    with progress_display() as progress:
        again = ledger.rerun(run_id, source, progress=progress, **overrides)
    print_runs(again, form)


@click.command()
@options.run_id("the latest unfinished one")
@options.source_again
@options.declared(Settings, *RESUME_OPTIONS)
@options.declared(Execution, *RESUME_OPTIONS)
@options.output_format
@options.with_ledger
def resume(
    ledger: "apriori_db.Ledger", run_id: str | None, source: str | None, form: str, **given: Any
) -> None:
    """Finish an interrupted or failed run, from its last level.

    \b
    Examples:
      apriori-db resume
      apriori-db resume --run 3 --max-size 4
    """
    is_id = run_id is not None and run_id in {str(info.run_id) for info in ledger.runs()}
    stopped = ledger.run(run_id) if is_id else ledger.unfinished_run(run_id)
    with progress_display() as progress:
        finished = stopped.resume(source, progress=progress, **given)
    print_runs(ledger.unit(finished.id), form)


@click.command()
@options.ledger_location
def demo(db: str | None, schema: str | None) -> None:
    """Mine a sample store of ten baskets, and show every level.

    \b
    Example:
      apriori-db demo
    """
    print_demo(apriori_db.demo(db, schema=schema))
