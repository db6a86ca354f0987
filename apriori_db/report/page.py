"""Putting the report together."""

from importlib.resources import files
from typing import Any

from apriori_db.errors import hide_passwords, require
from apriori_db.exports.destination import FilePath, replacing, suffix_of
from apriori_db.ledger.reading import RunInfo, StoredRun
from apriori_db.mining.settings import Share
from apriori_db.report.contents import item_names, near_misses, network, rule_table
from apriori_db.results.rules import rules_at

DEFAULT_CONFIDENCE = "10%"
# Control characters become their pictures, and those that reorder a line a replacement mark.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"} | dict.fromkeys(
    [*range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)], 0xFFFD
)


def write_report(
    run: StoredRun, path: FilePath, min_confidence: Share | None, max_rules: int | None
) -> None:
    with replacing(path, run.database) as draft:
        suffix_of(path, (".html", ".htm"))
        draft.write_text(_render(run, min_confidence, max_rules), encoding="utf-8")


def _render(run: StoredRun, min_confidence: Share | None, max_rules: int | None) -> str:
    jinja2, plotly = require("jinja2", "report"), require("plotly.offline", "report")
    info = run.info
    if min_confidence is None and run.record.min_confidence is None:
        min_confidence = DEFAULT_CONFIDENCE
    rules, threshold = rules_at(run, min_confidence, max_rules)
    names = [_visible(name) for name in item_names(run.universe)]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "visible": _visible,
        "count": "{:,}".format,
        "percent": lambda share: f"{100 * float(share):.4g}%",
    }
    page: str = environment.from_string(_asset("page.html")).render(
        run=info,
        settings=_settings(info),
        levels=run.levels,
        n_candidates=sum(level.n_candidates for level in run.levels),
        n_rules=len(rules),
        min_confidence=threshold,
        rules_are_stored=min_confidence is None,
        near_misses=near_misses(run, names),
        data={
            "names": names,
            "items": run.universe.texts,
            "baskets": info.n_baskets,
            "levels": [[each.level, each.n_candidates, each.n_frequent] for each in run.levels],
            "rules": rule_table(rules, info.n_baskets),
            "network": network(run),
        },
        style=_asset("page.css"),
        script=_asset("page.js"),
        plotly=plotly.get_plotlyjs(),
    )
    return page


def _settings(info: RunInfo) -> dict[str, str]:
    options = {f"--{name.replace('_', '-')}": value for name, value in info.options.items()}
    settings: dict[str, Any] = {
        "source": info.source,
        **options,
        "engine": info.engine,
        "rows dropped": info.n_rows_dropped,
        "group": info.by_value,
        "fingerprint": info.fingerprint,
        "started": info.started_at,
        "finished": info.finished_at,
        "apriori-db": info.version,
    }
    return {
        name: hide_passwords(_worded(value))
        for name, value in settings.items()
        if value not in (None, [])
    }


def _worded(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)


def _visible(text: str) -> str:
    return text.translate(_VISIBLE)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
