"""Checking what cannot be recounted, but must agree with the rest of a run's record."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import Settings, exact_share
from apriori_db.sources.lines import tidy


def status_problems(run: StoredRun) -> Iterator[str]:
    record = run.record
    if record.status not in ("complete", "failed", "interrupted"):
        yield f"The run has the status {record.status!r}, which no run can have."
    elif record.status == "complete" and (record.error is not None or not record.finished_at):
        yield "The run is marked complete, but has an error or no time of finishing."
    elif record.status != "complete" and record.error is None:
        yield f"The run is marked {record.status}, but has no error that says why."


def confidence_problems(run: StoredRun, settings: Settings) -> Iterator[str]:
    """Unless `rules --save` has replaced them, the rules are those that the options ask for."""
    stored, asked = run.record.min_confidence, settings.min_confidence
    if saved_at := run.record.rules_saved_at:
        if stored is None:
            yield f"The rules that were saved at {saved_at} have been erased."
    elif stored is not None and (asked is None or Fraction(stored) != exact_share(asked, "It")):
        yield f"The run has min_confidence {stored}, but it was mined with {asked}."


def spelling_problems(run: StoredRun) -> Iterator[str]:
    """An item is named after one of its spellings, and no spelling stands for two items."""
    texts, spellings = run.universe.texts, run.items.spellings
    uses = Counter(each for item, text in enumerate(texts) for each in spellings.get(item, [text]))
    for item, own in spellings.items():
        is_named = any(texts[item] in (each, tidy(each)) for each in own)
        if not is_named or any(uses[each] > 1 for each in own):
            yield f"The spellings on record for {{{texts[item]}}} do not stand for it: {own}."
