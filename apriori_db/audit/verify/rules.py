"""Checking a run's stored rules, once its levels have been recounted."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from apriori_db.audit.recount.implied import implied_rules
from apriori_db.audit.verify.audit import Audit
from apriori_db.audit.verify.differences import field_differences, table_differences
from apriori_db.ledger import schema
from apriori_db.mining.settings import exact_share

_MOST_MISSING = 20_000
"""An edited confidence could imply more rules than memory holds."""


def rule_problems(audit: Audit) -> Iterator[str]:
    """The stored rules are those that reach the confidence on record."""
    audit.watch.stage("Checking the rules")
    record = audit.run.record
    true, n_rules = np.empty((0, 3), np.int32), None
    if record.min_confidence is not None:
        most = audit.run.count(schema.rules) + _MOST_MISSING
        true = _true_rules(audit, Fraction(record.min_confidence), most)
        if (n_rules := len(true)) > most:
            yield f"Many rules that reach a confidence of {record.min_confidence} are missing."
            return
    rows = map(tuple, audit.values(true[np.lexsort((true[:, 1], true[:, 0]))]))
    yield from table_differences(
        audit, "rule", schema.rules, rows, lambda row: (audit.rule(*row[:2]), row[2])
    )
    yield from field_differences("run", record, n_rules=n_rules)


def confidence_problems(audit: Audit) -> Iterator[str]:
    """Unless `rules --save` has replaced it, the confidence on record is that of the options."""
    stored, typed = audit.run.record.min_confidence, audit.settings.min_confidence
    asked = None if typed is None else exact_share(typed, "--min-confidence")
    saved_at, most = audit.run.record.rules_saved_at, audit.settings.max_rules
    if stored is not None:
        if not saved_at and Fraction(stored) != asked:
            yield f"The run has min_confidence {stored}, but it was mined with {typed}."
    elif saved_at:
        yield f"The rules that were saved at {saved_at} have been erased."
    # A run of 0.1.0 completed without its rules if they were too many.
    elif asked is not None and audit.is_complete and len(_true_rules(audit, asked, most)) <= most:
        yield f"The rules that --min-confidence {typed} stored have been erased."


def _true_rules(audit: Audit, confidence: Fraction, most: int) -> NDArray[np.int32]:
    """Give the rules, but stop once they are more than `most`."""
    found, n_found = [np.empty((0, 3), np.int32)], 0
    for some in implied_rules(audit.frequent, confidence):
        found.append(some.astype(np.int32))
        if (n_found := n_found + len(some)) > most:
            break
    return np.concatenate(found)
