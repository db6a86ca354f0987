"""Targets, and the Markdown rows that say whether they are met."""

from dataclasses import dataclass

from .timing import Job

COLUMNS = ["workload", "contender", "found", "seconds", "peak MB", "ratio", "target", "verdict"]


@dataclass
class Goal:
    job: Job
    kind: str  # "speed" is the others' time over the job's; the other kinds are the reverse.
    others: list  # With none, the bound is on the job's own megabytes.
    bound: float | None = None
    is_sum: bool = False  # Otherwise the fastest of the others counts.

    def judge(self):
        """The ratio, the target and the verdict; None where a side is missing or unchecked."""
        sides = [self.job, *self.others]
        if self.job.is_cut_off or any(
            job.failure or not (job.times or job.megabytes) for job in sides
        ):
            return None
        if not self.others:
            megabytes = self.job.megabytes
            return f"{megabytes:,.0f} MB", f"< {self.bound:,} MB", verdict(megabytes < self.bound)
        measure = "megabytes" if self.kind in ("memory", "size") else "seconds"
        counted = self.others
        if len(counted) > 1 and not self.is_sum:
            counted = [min(counted, key=lambda job: job.seconds)]
        theirs = sum(getattr(job, measure) for job in counted)
        is_speed, is_open = self.kind == "speed", any(job.is_cut_off for job in counted)
        ratio = (getattr(self.job, measure) / theirs) ** (-1 if is_speed else 1)
        names = " + ".join(self.name(job) for job in counted)
        sign = ">" if is_speed else "<"
        text = f"{f'{sign} ' * is_open}{ratio:.2f}x the {self.kind} of {names}"
        if self.bound is None:
            return text, "none", "-"
        is_met = ratio >= self.bound if is_speed else ratio <= self.bound
        outcome = "unknown" if is_open and not is_met else verdict(is_met)
        return text, f"{'≥' if is_speed else '≤'} {self.bound:g}x", outcome

    def name(self, other):
        return other.workload if other.contender == self.job.contender else other.contender


def verdict(is_met):
    return "met" if is_met else "**missed**"


def print_row(*cells):
    cells = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
    print("|", " | ".join(cells), "|", flush=True)


def print_job(job, goals):
    if job.failure:
        print_row(job.workload, job.contender, "", "failed", "", job.failure[:200], "", "")
        return
    found = "" if job.n_found is None else f"{job.n_found:,}"
    seconds = f"{job.seconds:.{5 if job.seconds < 0.1 else 2}f}" if job.times else ""
    if job.is_cut_off:
        seconds = f"> {job.seconds:g} s"
    elif job.shows_worst:
        seconds += f" (worst {max(job.times):.2f})"
    megabytes = f"{job.megabytes:,.0f}" if job.megabytes else ""
    judged = [cells for goal in goals if goal.job is job and (cells := goal.judge())]
    cells = ["<br>".join(column) for column in zip(*judged, strict=True)] or ["", "", ""]
    print_row(job.workload, job.contender, found, seconds, megabytes, *cells)
