"""Ids that are never used twice, and the turn that their writers take."""

from sqlalchemy import Connection, select, update

from apriori_db.ledger.schema import last_ids


def take_turn(connection: Connection) -> None:
    connection.execute(update(last_ids).values(only_row=1))


def next_id(connection: Connection, kind: str = "serial", count: int = 1) -> int:
    """Give the first of some new ids. `serial` numbers all but runs and datasets."""
    last = last_ids.c[kind]
    connection.execute(update(last_ids).values({last: last + count}))
    return int(connection.execute(select(last)).scalar_one()) - count + 1
