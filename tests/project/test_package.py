"""The package as it is installed and laid out."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

import apriori_db
from tests.harness.support import ROOT

# Each may import only those before it.
LAYERS = (
    "version errors options advice watch mining databases sources datasets counting ledger "
    "results audit"
)


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_demo_works_once_installed(route, tmp_path):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("This is not a git checkout")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--target", tmp_path / "site", requirement)
    installed = {"env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    command = tmp_path / "site/bin/apriori-db"
    assert str(tmp_path) in run(
        sys.executable, "-c", "import apriori_db as a; print(a)", **installed
    )
    assert "mleko (milk), plenice (nappies)" in run(command, "demo", **installed)
    run(command, "report", "report.html", **installed)
    assert "nappies" in (tmp_path / "report.html").read_text()


def test_help_loads_no_heavy_library():
    loaded = run(sys.executable, "-c", "import sys, apriori_db.cli; print(*sys.modules)").split()
    assert not {"sqlalchemy", "numpy", "rich", "alembic"} & set(loaded)


def test_every_public_name_can_be_imported():
    assert [getattr(apriori_db, name).__name__ for name in apriori_db.__all__] == apriori_db.__all__


def test_imports_follow_the_flow():
    layers = LAYERS.split()
    against = [
        (path.name, node.module)
        for place, layer in enumerate(layers)
        for path in (ROOT / "apriori_db" / layer).glob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("apriori_db.")
        and node.module.split(".")[1] not in layers[: place + 1]
    ]
    assert against == []
