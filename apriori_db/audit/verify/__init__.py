"""Verifying a run: its baskets, its record, and then its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from apriori_db.audit.verify import record
from apriori_db.audit.verify.audit import Audit
from apriori_db.audit.verify.differences import field_differences
from apriori_db.audit.verify.findings import finding_problems
from apriori_db.audit.verify.levels import LevelChecker
from apriori_db.audit.verify.offers import offer_problems
from apriori_db.audit.verify.rules import confidence_problems, rule_problems

MOST_PROBLEMS = 100


@dataclass(frozen=True, kw_only=True)
class Verification:
    run_id: int
    against: str
    """The dataset or source that was recounted."""
    source_changed: bool = False
    """The source no longer holds the run's baskets, so it says nothing of the stored counts."""
    changed_days: tuple[str, ...] = ()
    """Of a dated run that kept its baskets, the days on which the source differs."""
    depends_on_day: bool = False
    """The run's filter reads the clock and now selects other lines, changed or not."""
    n_candidates: int = 0
    problems: tuple[str, ...] = ()
    """The first hundred, at most."""

    @property
    def ok(self) -> bool:
        return not (self.source_changed or self.depends_on_day or self.problems)


def find_problems(audit: Audit, known: Sequence[str]) -> tuple[str, ...]:
    """Compare a run with its baskets. The `known` problems, of the whole ledger, come first."""
    return tuple(islice(chain(known, _problems(audit)), MOST_PROBLEMS))


def _problems(audit: Audit) -> Iterator[str]:
    run = audit.run
    yield from record.status_problems(audit)
    yield from record.day_problems(audit)
    yield from record.size_problems(audit)
    if not run.levels and not audit.is_complete:
        return
    needed = audit.settings.count_needed(audit.recount.n_baskets)
    if needed not in (None, run.record.min_count):
        yield from field_differences("run", run.record, min_count=needed)
        return  # Recounting at a made-up threshold might never end.
    try:
        rows_are_right = True
        levels = LevelChecker(audit).problems()
        for problem in chain(levels, record.top_problems(audit), rule_problems(audit)):
            rows_are_right = False
            yield problem
        if rows_are_right:
            yield from finding_problems(audit)
        yield from confidence_problems(audit)
        yield from record.spelling_problems(audit)
        yield from offer_problems(audit)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        yield f"A stored row is malformed ({error})."
