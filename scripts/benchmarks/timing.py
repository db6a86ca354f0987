"""Time jobs in turn, and hold their answers against each other."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent


class JobError(Exception):
    pass


@dataclass(eq=False)
class Job:
    workload: str
    contender: str
    prepare: Callable  # Untimed: readies the input and an empty output, and gives the command.
    answer: Callable | None = None  # Given the file of standard output; gives counts by itemset.
    question: str = "itemsets"  # Jobs with one workload and question must give one answer.
    patience: int = 10  # Multiplies the time limit.
    times_itself: bool = False  # The first word that it prints is its time.
    is_ours: bool = True
    may_refuse: bool = False  # Whether a refusal at a stated limit counts as an answer.
    repeat: int | None = None  # In place of --repeat.
    shows_worst: bool = False
    times: list = field(default_factory=list)
    megabytes: float = 0
    is_cut_off: bool = False
    failure: str = ""
    n_found: int | None = None

    @property
    def seconds(self):
        return median(self.times)


def check_same(expected, found, *, spare_universal=False):
    """Compare counts by itemset, where the empty itemset's count is the number of baskets."""
    for items in expected.keys() | found.keys():
        counts = expected.get(items), found.get(items)
        is_spared = spare_universal and len(items) == 1 and set(counts) == {None, expected[()]}
        if counts[0] != counts[1] and not is_spared:
            raise JobError(f"{list(items)} counts {counts[1]}, against {counts[0]}")


class Timer:
    def __init__(self, scratch, repeat, limit):
        self.scratch, self.repeat, self.limit = scratch, repeat, limit
        self.first_answers = {}

    def alternate(self, jobs):
        """Run the jobs in turn, so that all end in the last round, which checks their answers."""
        repeats = {job: self.repeat if job.repeat is None else job.repeat for job in jobs}
        for n_left in range(max(repeats.values(), default=0), 0, -1):
            for job in jobs:
                if n_left <= repeats[job] and not (job.failure or job.is_cut_off):
                    try:
                        self.run(job, is_last=n_left == 1)
                    except Exception as error:  # One broken cell must not cost the others.
                        job.failure = str(error).strip() or repr(error)

    def run(self, job, is_last):
        report, output = self.scratch / "report", self.scratch / "output"
        limit = self.limit * job.patience
        command = [sys.executable, "-S", HERE / "stopwatch.py", report, limit, *job.prepare()]
        with output.open("w") as file:
            ended = subprocess.run(
                list(map(str, command)), stdout=file, stderr=subprocess.PIPE, text=True
            )
        last_words = ended.stderr.strip().rpartition("\n")[2]
        if ended.returncode:
            raise JobError(last_words)
        code, seconds, megabytes = map(float, report.read_text().split())
        job.megabytes = max(job.megabytes, megabytes)
        if seconds >= limit:
            job.times, job.is_cut_off = [limit], True
            return
        if code and not (job.may_refuse and code == 1 and "--max-" in last_words):
            raise JobError(f"exit {code:.0f}: {last_words}")
        if job.answer and is_last:
            self.check(job, job.answer(output))
        job.times.append(float(output.read_text().split()[0]) if job.times_itself else seconds)

    def check(self, job, found):
        key = job.workload, job.question
        first, expected = self.first_answers.setdefault(key, (job.contender, found))
        try:
            # PyFIM leaves out the one-item set of an item that is in every basket.
            check_same(expected, found, spare_universal="pyfim" in first + job.contender)
        except JobError as error:
            raise JobError(f"differs from {first}: {error}") from None
        job.n_found = found[()] if job.question in ("rules", "rows") else len(found) - 1
