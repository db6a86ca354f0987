"""The commands that make runs and datasets."""

from typing import Any

import click

import apriori_db
from apriori_db.api.execution import RESUME_OPTIONS, Execution
from apriori_db.cli import options
from apriori_db.mining.settings import Settings
from apriori_db.sources.selection import Selection


@click.command()
@click.argument("source", required=False)
@options.declared(Selection)
@options.declared(Settings)
@options.declared(Execution)
@click.option("--dry-run", is_flag=True, help="Estimate the work and the disk; store nothing.")
@options.output_format
@options.ledger_location
def mine(source: str | None, by: str | None, dry_run: bool, form: str, **given: Any) -> None:
    """Find the frequent itemsets of SOURCE: a database URL, a file, or - for standard input.

    Without a table or columns, it finds them itself where there is no doubt.

    \b
    Examples:
      apriori-db mine shop.sqlite --table "Order Details" --basket OrderID --item ProductID \\
          --label Products.ProductName --min-support 0.5%
      apriori-db mine postgresql://localhost/shop --query "SELECT * FROM sales WHERE qty > 0" \\
          --basket order_id --item sku --min-count 20
      apriori-db mine baskets.csv --top 50 --min-confidence 60%
    """
    from apriori_db.cli.messages import progress_display
    from apriori_db.cli.summaries import print_estimates, print_runs

    if dry_run:
        with progress_display() as progress:
            estimates = apriori_db.estimate(source, by=by, progress=progress, **given)
        print_estimates(estimates, form)
        return
    with progress_display() as progress:
        if by is None:
            runs = [apriori_db.mine(source, progress=progress, **given)]
        elif source is None:
            raise click.UsageError("--by needs a SOURCE: a dataset keeps no other columns.")
        else:
            runs = apriori_db.mine_by(source, by, progress=progress, **given)
    print_runs(runs, form)


@click.command("import")
@click.argument("source")
@click.option("--name", required=True, help="The name for `mine --dataset`.")
@options.declared(Selection, but=["by"])
@options.output_format
@options.ledger_location
def import_command(source: str, form: str, **given: Any) -> None:
    """Keep the baskets of a file or a store in the ledger, under a name.

    \b
    Example:
      apriori-db import orders.csv --basket InvoiceNo --item StockCode --name 2011
    """
    from apriori_db.cli.messages import progress_display
    from apriori_db.cli.summaries import print_dataset

    with progress_display() as progress:
        dataset = apriori_db.import_dataset(source, progress=progress, **given)
    print_dataset(dataset, form)


@click.command()
@options.source_again
@options.declared(Selection, but=["by"])
@options.declared(Settings)
@options.declared(Execution, but=["dataset"])
@options.output_format
@options.with_run
def rerun(run: "apriori_db.Run", source: str | None, form: str, **overrides: Any) -> None:
    """Repeat a run's settings on today's data. Any option given overrides the run's own.

    \b
    Examples:
      apriori-db rerun
      apriori-db rerun --run 3 --min-support 0.2%
    """
    from apriori_db.cli.messages import progress_display
    from apriori_db.cli.summaries import print_runs

    with progress_display() as progress:
        again = run.rerun(source, progress=progress, **overrides)
    print_runs([again], form)


@click.command()
@options.run_id("default: the latest unfinished one")
@options.source_again
@options.declared(Settings, *RESUME_OPTIONS)
@options.declared(Execution, *RESUME_OPTIONS)
@options.output_format
@options.with_ledger
def resume(
    ledger: "apriori_db.Ledger", run_id: int | None, source: str | None, form: str, **given: Any
) -> None:
    """Go on with an interrupted or failed run, from its last committed level.

    \b
    Examples:
      apriori-db resume
      apriori-db resume --run 3 --max-size 4
    """
    from apriori_db.cli.messages import progress_display
    from apriori_db.cli.summaries import print_runs

    stopped = ledger.unfinished_run() if run_id is None else ledger.run(run_id)
    with progress_display() as progress:
        finished = stopped.resume(source, progress=progress, **given)
    print_runs(ledger.unit(finished.id), form)


@click.command()
@options.ledger_location
def demo(db: str | None, schema: str | None) -> None:
    """Build a sample store of ten baskets here, mine it, and show every level.

    \b
    Example:
      apriori-db demo
    """
    from apriori_db.cli.summaries import print_demo

    print_demo(apriori_db.demo(db, schema=schema))
