import pytest


@pytest.fixture(params=["sqlite", "postgres", "duckdb"])
def store(request, new_database, tmp_path):
    if request.param == "duckdb":
        return f"duckdb:///{tmp_path}/store.duckdb"
    return new_database(request.param)
