"""Spelling a value as Postgres does in UTC with default settings, whatever the session has.

The session itself is left alone, since its settings give a user's own SQL its meaning.
"""

from typing import Any

from sqlalchemy import Text, case, cast, func, literal, select
from sqlalchemy.dialects.postgresql import array

from apriori_db.databases.statements import Expression

# The fixed OIDs of built-in types. A domain is described to a client by its base type.
_BYTEA, _REAL, _DOUBLE, _INTERVAL = 17, 700, 701, 1186
_DATE, _TIMESTAMP, _TIMESTAMPTZ = 1082, 1114, 1184
_BOOLEAN, _BIGINT, _SMALLINT, _INTEGER, _TEXT, _VARCHAR, UUID = 16, 20, 21, 23, 25, 1043, 2950
INTEGER_TYPES = {_SMALLINT: 2, _INTEGER: 4, _BIGINT: 8}
"""The bytes in each."""
TEXT_TYPES = {_TEXT, _VARCHAR}
DATE_TYPES = {_DATE, _TIMESTAMP, _TIMESTAMPTZ}
NUMERIC = 1700
EXACT_TYPES = {*INTEGER_TYPES, UUID, _DATE, _BOOLEAN, _BYTEA}
"""Those whose equal values always have the same text."""
_KEPT_SETTING = "apriori.kept_setting"


def as_usual_text(value: Expression, type_oid: int | None) -> Expression:
    text: Expression = cast(value, Text)
    if type_oid == _BYTEA:
        text = cast(literal(r"\x").concat(func.encode(value, "hex")), Text)
    elif type_oid in (_DATE, _TIMESTAMP):
        text = _in_iso_style(value)
    elif type_oid == _TIMESTAMPTZ:
        in_utc = _in_iso_style(func.timezone("UTC", value)).concat("+00")
        text = case((func.isfinite(value), func.replace(in_utc, " BC+00", "+00 BC")), else_=text)
    elif type_oid in (_REAL, _DOUBLE):
        text = _under("extra_float_digits", "1", text)
    elif type_oid == _INTERVAL:
        text = _under("IntervalStyle", "postgres", text)
    return text.collate("C")


def _in_iso_style(moment: Expression) -> Expression:
    """JSON ignores DateStyle, and differs from the ISO style only by its quotes and a T."""
    in_json = func.translate(cast(func.to_json(moment), Text), 'T"', " ", type_=Text)
    is_iso = _current("DateStyle").startswith("ISO")
    return case((is_iso, cast(moment, Text)), else_=in_json)


def _under(setting: str, usual: str, text: Expression) -> Expression:
    """No function formats these types without the setting, so it is changed around each cast."""
    steps: list[Expression] = [
        func.set_config(_KEPT_SETTING, func.current_setting(setting), True),
        func.set_config(setting, usual, True),
        text,
        func.set_config(setting, func.current_setting(_KEPT_SETTING), True),
    ]
    return case((_current(setting) == usual, text), else_=array[Any](steps)[3])


def _current(setting: str) -> Expression:
    """As a subquery, it is read once and not for each row."""
    return select(func.current_setting(setting, type_=Text)).scalar_subquery()
