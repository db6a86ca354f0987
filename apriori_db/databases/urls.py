"""Turning what a user typed into a URL, and a URL into text without its secrets."""

from os import PathLike
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from apriori_db.errors import SECRET_KEY, UsageError, hide_passwords

Location = str | PathLike[str] | URL

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_FILE_BACKENDS = ("sqlite", "duckdb")
_MALFORMED = (
    "The database URL is malformed. Write it like postgresql://user@host:5432/database, "
    "and percent-encode special characters in a password (@ as %40, / as %2F)."
)


def is_url(location: object) -> bool:
    return isinstance(location, URL) or (isinstance(location, str) and "://" in location)


def to_url(location: Location) -> URL:
    """Read a database URL, or the path of a SQLite file."""
    if isinstance(location, URL):
        url = location
    elif is_url(location):
        url = _parse(str(location))
    elif hide_passwords(str(location)) != str(location):
        # Taken for a path, it would put the password in a file's name.
        raise UsageError(_MALFORMED)
    else:
        url = URL.create("sqlite", database=str(location))
    if path := file_of(url):
        return URL.create(url.get_backend_name(), database=str(path))
    return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def file_of(url: URL) -> Path | None:
    """Give the absolute path of a database that is a file."""
    if url.get_backend_name() in _FILE_BACKENDS and url.database not in (None, "", ":memory:"):
        name = str(url.database)
        return Path(name.removeprefix("file:") if "uri" in url.query else name).resolve()
    return None


def describe(url: URL) -> str:
    """Spell a URL for the ledger and for messages. `to_url` reads it back, less the secrets."""
    if path := file_of(url):
        return str(path)
    query = {key: value for key, value in url.query.items() if not SECRET_KEY.search(key)}
    driver = url.get_backend_name() if url.drivername in _DRIVERS.values() else url.drivername
    return str(URL.create(driver, url.username, None, url.host, url.port, url.database, query))


def _parse(text: str) -> URL:
    # Neither the text nor the parser's error is passed on: both may quote the password.
    malformed = UsageError(_MALFORMED)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise malformed from None
    after_user = f"{url.host}{url.database}{url.query}"
    password_was_cut = url.password is not None and "@" in after_user
    user_swallowed_query = "?" in f"{url.username}" or "password=" in f"{url.password}"
    if password_was_cut or user_swallowed_query:
        raise malformed
    return url
