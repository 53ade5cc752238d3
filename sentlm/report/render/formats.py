"""A table as CSV and as Markdown."""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

from sentlm.report.analysis import marks
from sentlm.report.analysis.entries import ExperimentResults, spelt
from sentlm.report.analysis.points import deviation, mean
from sentlm.report.escape import csv_cell, markdown
from sentlm.report.exhibits.tables import Cell, Table, axis_field


def _field(value: Any) -> Any:
    if type(value) is str:
        return value and csv_cell(value)
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}"  # more figures would differ between machines
    return str(value).lower() if isinstance(value, bool) else value


def as_csv(records: list[dict[str, Any]]) -> str:
    """Records as CSV, with the fields in the order in which they first appear."""
    names = list(dict.fromkeys(name for record in records for name in record))
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(csv_cell, names))
    writer.writerows(map(_field, map(record.get, names)) for record in records)
    return stream.getvalue()


def entry_records(experiments: list[ExperimentResults]) -> Iterator[dict[str, Any]]:
    """Every metric of every entry, whatever the report file shows."""
    blank = dict.fromkeys(axis for experiment in experiments for axis in experiment.compared)
    for experiment in experiments:
        for entry in experiment.entries:
            if not entry.runs:
                continue
            for metric in experiment.metrics:
                if values := entry.values(metric):
                    numbers = {"experiment": experiment.name, "metric": metric, "mean": mean(values)}
                    numbers |= {"sd": deviation(values), "n": len(values), "setting": spelt(entry.setting)}
                    numbers |= {"marks": marks.letters(entry.marks), "runs": " ".join(entry.runs)}
                    axes = {axis_field(axis, numbers): value for axis, value in (blank | entry.axes).items()}
                    yield {"experiment": experiment.name} | axes | numbers


def legend_of(table: Table) -> list[str]:
    """What each mark in a table means."""
    return [f"{mark.raised} {mark.meaning}." for mark in table.legend]


def as_shown_csv(table: Table) -> str:
    """A table cell for cell as it is shown, then its title and notes. A star stands for bold type."""

    def field(cell: Cell) -> Any:
        text = cell.text + marks.raised(cell.marks)
        if cell.number is None:
            return csv_cell(text)
        text += "*" if cell.strong else ""
        if csv_cell(text) != text:  # a sign that would start a formula, as in -1.5 ± 0.2
            text = text.removeprefix("+").replace("-", "\N{MINUS SIGN}", text.startswith("-"))
        return csv_cell(text)

    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(csv_cell(column.flat_head()) for column in table.columns)
    writer.writerows(map(field, row) for row in table.rows)
    bold = ["* is bold."] if any(cell.strong and cell.number is not None for row in table.rows for cell in row) else []
    writer.writerows([[], *([csv_cell(note)] for note in (table.title, *table.notes, *legend_of(table), *bold))])
    return "\N{BYTE ORDER MARK}" + stream.getvalue()  # without which Excel misreads ±


def _markdown_cell(cell: Cell) -> str:
    text = markdown(cell.text)
    if cell.strong and text:
        text = f"**{text}**"
    return text + marks.raised(cell.marks)


def as_markdown(table: Table) -> str:
    heads = [markdown(column.flat_head(without=table.banner)) for column in table.columns]
    rows = [[_markdown_cell(cell) for cell in row] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(heads, *rows, strict=True)]
    numeric = [column.numeric for column in table.columns]

    def line(texts: list[str]) -> str:
        cells = zip(texts, widths, numeric, strict=True)
        return f"| {' | '.join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells)} |"

    rule = line(["-" * (width - 1) + (":" if right else "-") for width, right in zip(widths, numeric, strict=True)])
    notes = " ".join(map(markdown, [*table.notes, *legend_of(table)]))
    banner = [markdown(f"{table.banner}:"), ""] if table.banner else []
    lines = [f"### {markdown(table.title)}", "", *banner, line(heads), rule, *map(line, rows), "", notes]
    return "\n".join(lines).rstrip() + "\n"
