"""How a file or a cell holds its baskets, where that cannot be seen from the file itself."""

from dataclasses import dataclass

from apriori_db.options import option

LAYOUTS = ("lines", "baskets", "onehot", "fimi")


@dataclass(frozen=True, kw_only=True)
class Shape:
    layout: str | None = option(
        None, None, "A file's shape, where the file does not settle it.", *LAYOUTS
    )
    encoding: str | None = option(None, "NAME", "A text file's encoding.  [default: UTF-8]")
