"""The guide that `mine` and `import` give a source."""

from sqlalchemy import Connection

from apriori_db.sources.lines import Guide
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch


def cautious_guide(watch: Watch) -> Guide:
    """Fill in what the options leave open, and stop where there is doubt."""

    def choose(connection: Connection, given: Selection, location: str) -> Selection:
        from apriori_db.discovery.search import complete_selection  # Most runs never need it.

        return complete_selection(connection, given, location, watch)

    return Guide(choose)
