"""The commands that manage a ledger."""

import click

import apriori_db
from apriori_db.cli import options
from apriori_db.cli.messages import note


@click.command()
@click.option(
    "--run", "names", multiple=True, metavar="ID|NAME", help="A run, or a job's latest; repeatable."
)
@click.option("--keep", type=int, metavar="N", help="Of each job, delete all but the last N runs.")
@click.option("--dataset", metavar="NAME", help="Remove an imported dataset instead.")
@options.with_ledger
def delete(
    ledger: "apriori_db.Ledger", names: tuple[str, ...], keep: int | None, dataset: str | None
) -> None:
    """Delete runs or an imported dataset.

    Baskets stay for as long as any run needs them.

    \b
    Examples:
      apriori-db delete --run 3 --run 4
      apriori-db delete --run nightly --keep 7
      apriori-db delete --dataset 2011
    """
    if names and dataset is None:
        if keep is None:
            ids = ledger.delete(*names)
        else:
            ids = [run_id for job in names for run_id in ledger.delete_older(job, keep)]
        runs = f"run{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"
        note(f"Deleted {runs}." if ids else "There was no older run.")
    elif dataset is not None and not names and keep is None:
        if ledger.delete_dataset(dataset):
            note(f"Deleted the dataset {dataset!r}.")
        else:
            note(f"Removed the name {dataset!r}. A run or another name still has its baskets.")
    else:
        raise click.UsageError("Say what to delete: --run ID or --dataset NAME.")


@click.command()
@options.ledger_location
def upgrade(db: str | None, schema: str | None) -> None:
    """Create a ledger, or bring its schema up to date. Other commands do this as needed.

    \b
    Example:
      apriori-db upgrade --db postgresql://localhost/shop --schema baskets
    """
    before, after = apriori_db.upgrade(db, schema=schema)
    note(f"The ledger is {'already' if before == after else 'now'} at format {after}.")
