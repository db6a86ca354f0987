"""Putting the report together."""

import math
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any

from apriori_db.errors import hide_passwords, require
from apriori_db.exports.destination import FilePath, replacing, suffix_of
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import Share
from apriori_db.report.changes import changes_since, earlier_run
from apriori_db.report.commands import ledger_flags
from apriori_db.report.contents import contents
from apriori_db.report.items import item_names
from apriori_db.report.record import near_misses, settings
from apriori_db.report.rules import derive
from apriori_db.report.text import visible

# A page with no files beside it can import nothing, so these are joined. Each uses earlier ones.
_SCRIPTS = "formats elements data search table columns pairs matrix item why rules changes choice"


def write_report(
    run: StoredRun, path: FilePath, min_confidence: Share | None, max_rules: int | None
) -> None:
    with replacing(path, run.database) as draft:
        suffix_of(path, (".html", ".htm"))
        draft.write_text(_render(run, min_confidence, max_rules), encoding="utf-8")


def _render(run: StoredRun, min_confidence: Share | None, max_rules: int | None) -> str:
    template = _environment().from_string(_asset("page.html"))
    derived = derive(run, min_confidence, max_rules)
    info, names, earlier = run.info, item_names(run.universe), earlier_run(run)
    rejected = [run.rejected(level.level) for level in run.levels]
    changes = changes_since(earlier, run) if earlier else None
    page: str = template.render(
        run=info,
        source=Path(info.source).name if Path(info.source).is_absolute() else info.source,
        ledger_flags=ledger_flags(run),
        earlier=earlier and earlier.info,
        levels=run.levels,
        names=names,
        near_misses=near_misses(rejected),
        settings=settings(info),
        data={"changes": changes, **contents(run, names, derived, rejected)},
        style=_asset("page.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS.split()),
    )
    return page


def _environment() -> Any:
    jinja2 = require("jinja2", "report")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "visible": visible,
        "without_passwords": hide_passwords,
        "count": "{:,}".format,
        "day": _day,
        "log": math.log1p,
    }
    return environment


def _day(iso: str) -> str:
    day = date.fromisoformat(iso[:10])
    return f"{day.day} {day:%B} {day.year}"


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
