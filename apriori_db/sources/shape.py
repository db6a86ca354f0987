"""How a file or a cell holds its baskets, where that cannot be seen from the file itself."""

from dataclasses import dataclass

from apriori_db.errors import UsageError
from apriori_db.options import flag_of, option

MINERS = ("fimi", "spmf", "arff")
LAYOUTS = ("lines", "baskets", "onehot", *MINERS)
NULL_WORDS = ("NULL", "null", r"\N", "NA", "N/A", "n/a", "#N/A", "<NA>", "None", "nan", "NaN")
FILE_OPTIONS = ("item_columns", "fill_down", "header", "skip", "separator", "quotes")
"""Those that mean nothing for a store."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    layout: str | None = option(
        None, None, "A file's shape, where the file does not settle it.", *LAYOUTS
    )
    encoding: str | None = option(None, "NAME", "A text file's encoding.  [default: UTF-8]")
    separator: str | None = option(None, "CHAR", "What parts a text file's columns.")
    quotes: bool = option(True, None, 'Whether " encloses values in a text file.')
    skip: int | None = option(None, "N", "Pass over a file's first N rows.")
    header: bool = option(True, None, "With no header, a file's columns are named 1, 2, 3...")
    split: str | None = option(None, "SEP", "A cell holds several items, with this between them.")
    item_columns: tuple[str, ...] = option(
        (), "COLUMN", "One of several columns of items; * stands for any text."
    )
    fill_down: bool = option(False, None, "An order's key is on its first line only.")
    null: tuple[str, ...] = option((), "TEXT", "Text that stands for no value, such as NULL.")
    no_null: bool = option(False, None, "NULL, NA and the like are items and keys as written.")
    as_is: bool = option(False, None, "Mine what was read, even if it looks like a misreading.")

    @property
    def is_spread(self) -> bool:
        """Whether a row holds several items."""
        return bool(self.split or self.item_columns)

    def check_shape(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise UsageError(f"--layout is one of {', '.join(LAYOUTS)}, not {self.layout!r}.")
        if self.null and self.no_null:
            raise UsageError("Give --null or --no-null, not both.")
        if self.split == "" or (self.separator is not None and len(unescaped(self.separator)) != 1):
            raise UsageError("--separator takes one character, and --split one or more.")
        if (self.skip or 0) < 0:
            raise UsageError("--skip takes a number of rows.")
        for name in ("label", "category", "amount") if self.is_spread else ():
            if getattr(self, name, None):
                raise UsageError(
                    f"{flag_of(name)} describes one item, and with --split or --item-columns a "
                    "row has several. Leave it out."
                )


def unescaped(separator: str) -> str:
    """A tab or a line break is hard to type."""
    return separator.replace("\\t", "\t").replace("\\n", "\n")
