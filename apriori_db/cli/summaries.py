"""What the mining commands print when they are done."""

import apriori_db
from apriori_db.cli.findings import BRIEF_PAIR_COLUMNS, closest_miss
from apriori_db.cli.messages import note, say
from apriori_db.cli.output import Columns, percent, print_data, print_one, print_table
from apriori_db.cli.reading import CANDIDATE_COLUMNS, ITEMSET_COLUMNS, LEVEL_COLUMNS
from apriori_db.results.wording import some

_BEST = 10
_SLOW_COUNTING_SECONDS = 5


def print_runs(runs: list["apriori_db.Run"], form: str) -> None:
    if form != "table":
        print_data(apriori_db.RunInfo._fields, [run.info for run in runs], form)
    elif runs[0].info.by_value is None or len(runs) == 1:
        _print_run(runs[0])
    else:
        columns: Columns = {
            "run": lambda info: info.run_id,
            "name": lambda info: info.name,
            "baskets": lambda info: info.n_baskets,
            "rows dropped": lambda info: info.n_rows_dropped,
            "threshold": lambda info: info.min_count,
            "itemsets": lambda info: info.n_itemsets,
        }
        print_table([run.info for run in runs], columns)
        note(f"Compare two of them: apriori-db diff {runs[0].id} {runs[1].id}")


def _print_run(run: "apriori_db.Run") -> None:
    info, levels = run.info, run.levels()
    say(f"Run {run.id}: {_extent(info)}")
    if info.last_day:
        read = f" Read from {info.read_from}." if info.read_from else ""
        built = f" Built on run {info.parent_run_id}." if info.parent_run_id else ""
        say(f"Days: {info.first_day} to {info.last_day}.{read}{built}")
    share = "more than there are" if (info.min_support or 0) > 1 else percent(info.min_support)
    threshold = f"{info.min_count:,} or more baskets ({share})"
    rules = "" if info.n_rules is None else f", and {some(info.n_rules, 'rule')}"
    say(f"Found {some(info.n_itemsets, 'itemset')} in {threshold}{rules}.\n")
    print_table(levels, LEVEL_COLUMNS)
    say()
    _print_findings(run)
    counting = sum(level.seconds for level in levels)
    # With its own forms, SQLite counts as fast as DuckDB does.
    is_slower = info.engine == "postgresql" or (
        info.engine == "sqlite" and levels[-1].method == "plain"
    )
    if is_slower and counting > _SLOW_COUNTING_SECONDS:
        note(f"Counting took {counting:.0f} s; --engine duckdb is quicker.")


def _print_findings(run: "apriori_db.Run") -> None:
    """Show the pairs furthest above chance. Without any, show what is frequent or came closest."""
    if run.options["max_size"] != 1 and (pairs := run.pairs(limit=_BEST)):
        print_table(list(pairs), BRIEF_PAIR_COLUMNS, pairs.runs)
        return
    itemsets = run.itemsets(min_size=2, limit=_BEST) or run.itemsets(limit=_BEST)
    print_table(list(itemsets), ITEMSET_COLUMNS, itemsets.runs)
    if miss := closest_miss(run):
        say(miss)


def _extent(info: "apriori_db.RunInfo | apriori_db.DatasetInfo | apriori_db.Estimate") -> str:
    dropped = f"; {some(info.n_rows_dropped, 'row')} dropped for a NULL or blank value"
    extent = f"{some(info.n_baskets, 'basket')} of {some(info.n_items, 'item')}"
    return f"{extent}{dropped}." if info.n_rows_dropped else f"{extent}."


def print_datasets(datasets: list["apriori_db.DatasetInfo"], form: str, *, as_list: bool) -> None:
    if form == "table":
        for dataset in datasets:
            say(f"Dataset {dataset.dataset!r}: {_extent(dataset)}")
    elif as_list:
        print_data(apriori_db.DatasetInfo._fields, datasets, form)
    else:
        print_one(datasets[0]._asdict(), form)


def print_estimates(estimates: list["apriori_db.Estimate"], form: str) -> None:
    from rich.filesize import decimal as in_bytes

    if form != "table":
        print_data(apriori_db.Estimate._fields, estimates, form)
        return
    for each in estimates:
        say(f"{'Source' if each.by_value is None else each.by_value}: {_extent(each)}")
        frequent = some(each.n_frequent_items, "item is", "items are")
        say(f"Level 1: {frequent} in {each.min_count:,} or more baskets.")
        say(
            f"Level 2: {some(each.n_candidate_pairs, 'candidate')}, and "
            f"{some(each.n_pairs_within_baskets, 'pair')} within baskets, "
            f"to count by {each.method}."
        )
        if not each.is_within_limit:
            say("That is past --max-candidates, so the run would stop. Raise the threshold.")
        say(
            f"Disk: up to about {in_bytes(each.ledger_bytes)} in the ledger for these levels, "
            f"and {in_bytes(each.work_bytes)} of work space while it runs."
        )
    note("Nothing was stored.")


def print_demo(run: "apriori_db.Run") -> None:
    say(f"Mined the {run.n_baskets} baskets of {run.source} at 50%, without pruning.")
    columns = {
        **CANDIDATE_COLUMNS,
        "candidate": lambda row: ", ".join(
            f"{item} ({label})" for item, label in zip(row.items, row.labels, strict=True)
        ),
    }
    for level in run.levels():
        say()
        print_table(sorted(run.candidates(level=level.level)), columns)
    say(
        f"\nAll of it is kept as run {run.id}. Read it back with `apriori-db sql`, "
        "or from any SQL client:\n\n"
        "SELECT level, items, support, is_frequent FROM apriori_candidates\n"
        f"WHERE run_id = {run.id} ORDER BY level, items;\n\n"
        "Then try: apriori-db why milk beer"
    )
