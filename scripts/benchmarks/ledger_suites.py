"""Suites that time what is done with a stored run."""

import json
import shutil
import sys

from .bench import APRIORI, fetch
from .goals import Goal, print_row, verdict
from .timing import HERE, Job

TOP_PAIR = (
    "SELECT items FROM apriori_itemsets WHERE run_id = 1 AND size = 2"
    " ORDER BY support_count DESC, items LIMIT 1"
)
QUERIES = {
    "sql-itemsets": "SELECT labels, support FROM apriori_itemsets WHERE run_id = 1",
    "sql-one-item": "SELECT labels, support FROM apriori_itemsets JOIN apriori_itemset_items"
    " USING (run_id, itemset_id) WHERE run_id = 1 AND item = '{item}'",
    "sql-rejected": "SELECT labels, support_count FROM apriori_candidates"
    " WHERE run_id = 1 AND level = 3 AND NOT is_frequent",
}
# For each figure: the table that is weighed, the count of what it holds, and the most bytes each.
SIZES = {
    "bytes-per-pair": (
        "apriori_rejected_pairs",
        "apriori_candidates WHERE level = 2 AND support_count > 0 AND NOT is_frequent",
        16,
    ),
    "bytes-per-line": ("apriori_basket_blocks", "apriori_transactions", 10),
}
WITH_CATEGORY = "SELECT basket, item, substr(item, -3) AS category FROM lines"


def top_pair(ledger):
    return json.loads(fetch(ledger, TOP_PAIR)[0][0])


def in_process(*arguments):
    return [sys.executable, "-P", HERE / "in_process.py", *arguments]


def reading(bench):
    """Start-up, reading a ledger of many runs, and the ledger's size. SQL is timed in process."""
    workload, n_runs = bench.choose(("retail", 20), ("store-100k", 3))
    click = Job("start-up", "import-click", lambda: [sys.executable, "-c", "import click"])
    usage = Job("start-up", "help", lambda: [APRIORI, "--help"])
    bench.compare([usage, click], [Goal(usage, "time", [click], 3)])
    for name in ("runs", "show", "itemsets", "candidates"):
        demo = bench.command("demo", name, name)
        large = bench.command(workload, name, name, n_runs=n_runs)
        bench.compare([demo, large], [Goal(large, "time", [demo], 1.5)])

    def query(name, n_runs):
        def prepare():
            ledger = bench.ledger(workload, n_runs)
            return in_process("sql", ledger, QUERIES[name].format(item=top_pair(ledger)[0]))

        return Job(workload, f"{name}-{n_runs}-run", prepare, times_itself=True)

    for name in QUERIES:
        one, many = query(name, 1), query(name, n_runs)
        bench.compare([one, many], [Goal(many, "time", [one], 1.5)])
    for name in SIZES:
        if bench.wants(workload, name):
            weigh(bench, workload, name)


def weigh(bench, workload, name):
    table, held, bound = SIZES[name]
    query = (
        f"SELECT sum(pgsize), (SELECT count(*) FROM {held})"
        f" FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name = '{table}'"
    )
    try:
        [(n_bytes, count)] = fetch(bench.ledger(workload), query)
        each = n_bytes / count
    except Exception as error:
        print_row(workload, name, "", "failed", "", error, "", "")
        bench.n_failed += 1
    else:
        cells = f"{each:.1f} bytes", f"≤ {bound}", verdict(each <= bound)
        print_row(workload, name, f"{count:,}", "", "", *cells)


def features(bench):
    """Each feature on a small and a large run, and rules against mlxtend's."""
    for workload in bench.choose(["store-10k", "retail"], ["store-10k"]):
        compare_features(bench, workload)
    large = bench.choose("retail", "store-100k")
    for name in ("why", "recommend"):
        demo, job = (about_top_pair(bench, workload, name) for workload in ("demo", large))
        bench.compare([demo, job], [Goal(job, "time", [demo], 1.5)])
    many_rules = {"groceries": "0.001", "T10I4D100K": "0.5"}
    for workload, confidence in bench.choose(many_rules, {"store-100k": "0.5"}).items():
        compare_rules(bench, workload, confidence)


def about_top_pair(bench, workload, name):
    def prepare():
        ledger = bench.ledger(workload)
        return [APRIORI, name, *top_pair(ledger), "--db", ledger]

    return Job(workload, name, prepare)


def compare_features(bench, workload):
    def mine(name, *options, question=None):
        return bench.ours(workload, name, "sqlite", *options, question=question)

    def exclude():
        return mine("", "--exclude", top_pair(bench.ledger(workload))[0]).prepare()

    def rerun():
        copy = shutil.copy(bench.ledger(workload), bench.empty("sqlite"))
        return [APRIORI, "rerun", "--db", copy]

    def write(command, suffix):
        path = bench.scratch / f"written.{suffix}"

        def prepare():
            path.unlink(missing_ok=True)
            return [APRIORI, command, path, "--db", bench.ledger(workload)]

        return Job(workload, f"{command}-{suffix}", prepare)

    base, verify = mine("mine", question="itemsets"), bench.command(workload, "verify", "verify")
    bench.compare([base, verify], [Goal(verify, "time", [base], 10)])
    for job in [
        bench.command(workload, "diff", "diff", "1", "2", n_runs=2),
        Job(workload, "rerun", rerun),
        bench.command(workload, "rules", "rules", "--min-confidence", "0.5"),
        bench.command(workload, "closed", "itemsets", "--closed"),
        bench.command(workload, "maximal", "itemsets", "--maximal"),
        mine("mine-with-rules", "--min-confidence", "0.5"),
        mine("top", "--top", "100"),
        Job(workload, "exclude", exclude),
        mine("category", "--query", WITH_CATEGORY, "--category", "category"),
        mine("by", "--by", "basket % 2"),
        write("report", "html"),
        *(write("export", suffix) for suffix in ("csv", "json", "parquet", "xlsx")),
    ]:
        bench.compare([job])


def compare_rules(bench, workload, confidence):
    def printed_count(output):
        return {(): int(output.read_text().split()[1])}

    def csv_rows(output):
        return {(): output.read_text().count("\n") - 1}

    def script(function, answer=printed_count):
        def prepare():
            return in_process(function, bench.ledger(workload), confidence)

        name = function.replace("_", "-")
        return Job(workload, name, prepare, answer, "rules", times_itself=answer is printed_count)

    total, frame, theirs = map(script, ["rules_total", "rules_frame", "mlxtend_frame"])
    options = ["--min-confidence", confidence, "--format", "csv"]
    command = bench.command(workload, "rules-csv", "rules", *options)
    command.answer, command.question = csv_rows, "rules"
    their_csv = script("mlxtend_csv", csv_rows)
    pairs = [(total, theirs), (frame, theirs), (command, their_csv)]
    goals = [Goal(job, "speed", [other], bench.choose(2, None)) for job, other in pairs]
    bench.compare([total, frame, theirs, command, their_csv], goals)
