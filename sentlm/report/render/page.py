"""The report as one HTML page that needs no network and no other file."""

import base64
import shlex
from pathlib import Path
from typing import Any

import jinja2

from sentlm.report import trace
from sentlm.report.analysis import marks
from sentlm.report.analysis.points import METRIC
from sentlm.report.build import Report
from sentlm.report.escape import one_line

MOST_ROWS = 2_000
"""Of a table. The CSV has them all."""


def _traces(report: Report) -> dict[str, Any]:
    """Each number's parts. An entry is stored once, however many numbers rest on it."""
    places: dict[int, int] = {}
    entries: list[dict[str, Any]] = []
    numbers = {}
    shown = [cell for table in report.tables.values() for row in table.rows[:MOST_ROWS] for cell in row]
    for cell in (*shown, *report.macros.values()):
        if not (cell.key and cell.point):
            continue
        parts = []
        for leaf in trace.leaves(cell.point)[:MOST_ROWS]:
            if id(origin := leaf.entry or leaf) not in places:
                places[id(origin)] = len(entries)
                entries.append(trace.of_entry(leaf.entry) if leaf.entry else {"published": str(leaf)})
            parts.append([places[id(origin)], leaf.axes[METRIC], leaf.value if leaf.finished else None])
        numbers[cell.key] = trace.of_number(cell) | {"parts": parts}
    name = report.source.archive or report.source.manifest.sweep
    return {"entries": entries, "numbers": numbers, "sweep": shlex.quote(name)}


def as_html(report: Report, pictures: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"letters": marks.letters, "in_order": marks.in_order, "one_line": one_line}
    return environment.get_template("page.html").render(
        report=report,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        traces=_traces(report),
        most_rows=MOST_ROWS,
    )
