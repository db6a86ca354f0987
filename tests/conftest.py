import itertools
import re
import signal
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import Engine, event

from tests.harness.servers import postgres_binaries, postgres_server, unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the commands we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

_database_numbers = itertools.count(1)
_SLOW_NEEDS = re.compile("postgres|mariadb|mysql|^shared$")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a server or the public data is slow without being marked."""
    for item in items:
        kinds = getattr(item, "callspec", None) and item.callspec.params.values()
        words = [each for each in kinds or () if isinstance(each, str) and len(each) < 20]
        if any(map(_SLOW_NEEDS.search, [*item.fixturenames, *words])):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Keep the default ledger, ./apriori.db, inside each test's own folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("APRIORI_DB", raising=False)


@pytest.fixture(autouse=True)
def _empty_pools():
    """Close what a test's own engines have pooled, or Python 3.13 warns during some later test."""
    engines = set()

    def note(connection):
        engines.add(connection.engine)

    event.listen(Engine, "engine_connect", note)
    yield
    event.remove(Engine, "engine_connect", note)
    for engine in engines:
        engine.dispose()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference answers beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def postgres():
    if postgres_binaries() is None:
        unavailable("Postgres is not installed (Debian's package: postgresql)")
    with postgres_server("fsync=off") as url:
        yield url


@pytest.fixture
def new_postgres(postgres):
    """A function that makes an empty Postgres database and returns its URL."""
    made = []

    def administer(statement):
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def make(options=""):
        made.append(f"test_{next(_database_numbers)}")
        administer(f"CREATE DATABASE {made[-1]} {options}")
        return f"{postgres}/{made[-1]}"

    yield make
    for name in made:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def new_database(request, tmp_path):
    """A function that gives the location of a new `sqlite` or `postgres` database."""

    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("new_postgres")()
        return str(tmp_path / f"database_{next(_database_numbers)}.sqlite")

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, new_database):
    """The location of a new ledger, on each kind of database."""
    return new_database(request.param)
