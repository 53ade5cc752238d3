"""The report as one HTML page that needs no network and no other file."""

import base64
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from sentlm.report import trace
from sentlm.report.analysis import marks
from sentlm.report.analysis.points import METRIC
from sentlm.report.analysis.verdicts import FindingOutcome, Kind
from sentlm.report.build import Report
from sentlm.report.escape import one_line
from sentlm.report.exhibits import completeness
from sentlm.report.exhibits.findings import SCORECARD
from sentlm.report.exhibits.tables import Table, spans, terms_note

MOST_ROWS = 2_000
"""Of a table. The CSV has them all."""
_OF_A_RUN = ("id", "seed", "code", "precision")
"""What the page shows of a run. Its host, job and log stay in the store."""
_TALLY = {
    Kind.HOLDS: ("holds", "hold"),
    Kind.PARTLY: ("holds in part", "hold in part"),
    Kind.MIXED: ("is mixed", "are mixed"),
    Kind.FAILS: ("does not hold", "do not hold"),
    Kind.OPEN: ("is open", "are open"),
    Kind.UNKNOWN: ("has too little data", "have too little data"),
}
"""What is said of one finding, and of several, in the order of the summary."""
_LONGEST_WORD = 24
"""Characters of a name past which it is broken."""


def _traces(report: Report) -> dict[str, Any]:
    """Each number's parts. A part is stored once, however many numbers rest on it, and so is an entry."""
    entry_indexes: dict[int, int] = {}
    part_indexes: dict[int, int] = {}
    entries: list[dict[str, Any]] = []
    parts: list[dict[str, Any]] = []
    numbers = {}
    shown = [cell for table in report.all_tables.values() for row in table.rows[:MOST_ROWS] for cell in row]
    for cell in (*shown, *report.macros.values()):
        if not (cell.key and cell.point):
            continue
        own = []
        for leaf in trace.leaves(cell.point)[:MOST_ROWS]:
            if id(leaf) not in part_indexes:
                part_indexes[id(leaf)] = len(parts)
                parts.append({"metric": leaf.axes[METRIC], "value": leaf.value if leaf.finished else None})
                if leaf.entry is None:
                    parts[-1] |= {"of": str(leaf), "source": leaf.source}
                else:
                    if id(leaf.entry) not in entry_indexes:
                        entry_indexes[id(leaf.entry)] = len(entries)
                        entries.append(trace.of_entry(leaf.entry))
                    values = [leaf.by_run.get(run_id) for run_id in leaf.entry.runs]
                    parts[-1] |= {"entry": entry_indexes[id(leaf.entry)], "runs": values}
            own.append(part_indexes[id(leaf)])
        numbers[cell.key] = trace.of_number(cell) | {"parts": own}
    for entry in entries:
        del entry["fixed"]
        entry["runs"] = [{key: run[key] for key in _OF_A_RUN} for run in entry["runs"]]
    fixed = {experiment.name: experiment.fixed for experiment in report.experiments}
    name = report.source.archive or report.source.manifest.sweep
    return {"entries": entries, "parts": parts, "numbers": numbers, "fixed": fixed, "sweep": shlex.quote(name)}


def _is_long(text: str) -> bool:
    return len(text) > _LONGEST_WORD and any(len(word) > _LONGEST_WORD for word in text.split())


def _hanging_marks(table: Table) -> list[int]:
    """For each column, the most marks that one of its numbers has. They hang to the right of the numbers."""
    rows = table.rows[:MOST_ROWS]
    return [
        max((len(row[index].marks) for row in rows), default=0) if column.numeric else 0
        for index, column in enumerate(table.columns)
    ]


def _tally(findings: list[FindingOutcome]) -> list[tuple[str, str, list[FindingOutcome]]]:
    """Each kind of verdict that a finding has: its class in the style sheet, its words, and those findings."""
    of_kinds = {kind: [own for own in findings if own.verdict.kind is kind] for kind in _TALLY}
    return [(own[0].verdict.name, _TALLY[kind][len(own) > 1], own) for kind, own in of_kinds.items() if own]


def _menu(report: Report) -> dict[str, str]:
    """Each exhibit's title, with its name where another has the same."""
    uses = Counter(table.title for table in report.all_tables.values())
    return {
        name: table.title if uses[table.title] == 1 else f"{table.title} ({name})"
        for name, table in report.all_tables.items()
    }


def as_html(report: Report, files: dict[str, dict[str, bytes]]) -> str:
    """The page. `files` has each exhibit's own files, by their ending."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"letters": marks.letters, "in_order": marks.in_order, "one_line": one_line}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters |= {"spans": spans, "hanging_marks": _hanging_marks}
    environment.tests["long"] = _is_long
    return environment.get_template("page.html").render(
        report=report,
        runs=completeness.count_runs(report.source, report.experiments),
        tally=_tally(report.findings),
        marks_of_findings=marks.union(own.marks for own in report.findings),
        terms_of_findings=terms_note("\n".join(own.finding.claim for own in report.findings), report.terms),
        files=files,
        linked=set(report.tables[SCORECARD].row_keys) if report.findings else set(),
        menu=_menu(report),
        traces=_traces(report),
        most_rows=MOST_ROWS,
    )
