"""Looking at a source before mining it."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from apriori_db.api.options import SourceOptions, selection_from
from apriori_db.datasets.figures import (
    BasketSizes,
    TopItem,
    sizes_and_threshold,
    top_items,
)
from apriori_db.datasets.packing import packed
from apriori_db.sources.discovery import Choice, Finding, command_for, discover, is_laid_out
from apriori_db.sources.discovery_distortions import Distortion
from apriori_db.sources.opening import SourceLike, open_source, open_tables
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback, Watch


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What `inspect` found. The figures are those that `command` would mine."""

    source: str
    selection: Selection
    """The likeliest reading, with a `where` that leaves out the distortions."""
    is_settled: bool
    """False if the evidence leaves doubt, in which case `mine` will not choose for itself."""
    n_baskets: int
    n_items: int
    basket_sizes: BasketSizes
    top_items: tuple[TopItem, ...]
    distortions: tuple[Distortion, ...]
    min_support: str
    """A threshold, such as `"0.5%"`, that some pairs of the commonest items reach."""
    command: str
    other_commands: tuple[str, ...]


def inspect(
    source: SourceLike,
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[SourceOptions],
) -> Inspection:
    """Find a source's order lines, measure them and spell the `mine` command. Nothing is stored.

    The options are those of `mine`; whatever is given is kept, and the rest is filled in.
    """
    given = selection_from(options)
    with Watch(progress=progress) as watch, _rereadable(source) as readable:
        with open_tables(readable, given, watch) as (connection, location):
            location = location if readable is source else "-"
            if is_laid_out(connection):
                finding = Finding(Choice(given, ()), (), is_settled=True)
            else:
                finding = discover(connection, given, location, watch, examine=True)
        selection = finding.best.filtered
        # Read as `mine` reads, so that the figures are the ones it will give.
        with open_source(readable, selection, watch) as lines, packed(lines, watch) as [dataset]:
            sizes, min_support = sizes_and_threshold(dataset, watch)
    distortions = finding.best.distortions
    if dataset.n_rows_dropped:
        blank = "lines with a NULL or blank basket or item, which are always left out"
        distortions += (Distortion(blank, dataset.n_rows_dropped),)
    return Inspection(
        source=location,
        selection=selection,
        is_settled=finding.is_settled,
        n_baskets=dataset.n_baskets,
        n_items=len(dataset.items.texts),
        basket_sizes=sizes,
        top_items=top_items(dataset),
        distortions=distortions,
        min_support=min_support,
        command=command_for(location, selection, "--min-support", min_support),
        other_commands=tuple(command_for(location, other.filtered) for other in finding.others),
    )


@contextmanager
def _rereadable(source: SourceLike) -> Iterator[SourceLike]:
    """Keep standard input in a file, since it is read twice."""
    if not (isinstance(source, str) and source == "-"):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="apriori-db-") as folder:
        copy = Path(folder, "standard input")
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield copy
