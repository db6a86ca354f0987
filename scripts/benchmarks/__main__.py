"""Choose the suites, describe the machine, and print a table for each suite."""

import argparse
import compileall
import os
import platform
import re
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path

from tests.harness.servers import postgres_binaries

from . import file_suites, ledger_suites, mining_suites
from .bench import Bench
from .goals import COLUMNS, print_row
from .workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]
SUITES = {
    "sqlite": mining_suites.sqlite,
    "plain": mining_suites.plain,
    "postgres": mining_suites.postgres,
    "parquet": mining_suites.parquet,
    "scale": mining_suites.scale,
    "reading": ledger_suites.reading,
    "import": file_suites.imports,
    "features": ledger_suites.features,
    "formats": file_suites.formats,
    "shapes": mining_suites.shapes,
    "peers": mining_suites.peers,
}
PACKAGES = ["apriori-db", "duckdb", "numpy", "pandas", *mining_suites.ALGORITHMS]


def parse_options():
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{name:9} {suite.__doc__}" for name, suite in SUITES.items()),
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all but peers")
    add("--quick", action="store_true", help="small generated workloads; fewer suites by default")
    add("--workload", action="append", choices=[*WORKLOADS, "demo", "start-up"])
    add("--contender", action="append", help="as printed; repeat it to keep both sides of a ratio")
    add("--repeat", type=int, default=3, help="runs to take the median of (default: 3)")
    add("--limit", type=float, default=120, help="seconds before a peer is stopped (default: 120)")
    add("--data", type=Path, default=ROOT / ".cache" / "benchmark", help="where inputs are kept")
    options = parser.parse_intermixed_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite {unknown.pop()!r}; choose from {', '.join(SUITES)}")
    usual = ["sqlite", "plain", "parquet", "reading"] if options.quick else list(SUITES)[:-1]
    options.suites = options.suites or usual
    options.data = options.data.resolve()
    return options


def print_header(options):
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    installed = {package.name.lower().replace("_", "-"): package for package in distributions()}
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    if binaries := postgres_binaries():
        banner = subprocess.check_output([binaries / "postgres", "--version"], text=True)
        versions.append(f"Postgres {banner.split()[2]}")
    versions += [f"{name} {installed[name].version}" for name in PACKAGES if name in installed]
    print(f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores.")
    print(f"{', '.join(versions)}.")
    print(f"Median of {options.repeat}. Peak memory leaves out the Postgres server's.")


def main():
    options = parse_options()
    options.data.mkdir(parents=True, exist_ok=True)
    for folder in (ROOT / "apriori_db", ROOT / "migrations", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)
    print_header(options)
    with ExitStack() as exits:
        scratch = exits.enter_context(tempfile.TemporaryDirectory(dir=options.data))
        bench = Bench(options, Path(scratch), exits)
        for name in options.suites:
            print(f"\n### {name}\n\n{SUITES[name].__doc__}\n")
            print_row(*COLUMNS)
            print_row("---", "---", "--:", "--:", "--:", "---", "---", "---")
            SUITES[name](bench)
    if bench.skipped:
        print(f"\nSkipped: {', '.join(sorted(bench.skipped))}.")
    return 1 if bench.n_failed else 0


if __name__ == "__main__":
    sys.exit(main())
