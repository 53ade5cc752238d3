"""The report in a terminal. A table that is too wide is printed in parts, and no number is ever cut."""

import textwrap
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import Notice
from sentlm.report.build import Report
from sentlm.report.escape import one_line
from sentlm.report.exhibits.tables import Cell, Column, Table
from sentlm.report.render.formats import legend_of

MOST_ROWS = 60
_GAP = 2
_NARROWEST = 8


def _column(cells: list[Cell], numeric: bool) -> list[Text]:
    """Marks hang to the right of the numbers, which stay aligned."""
    room = max((len(cell.marks) for cell in cells), default=0) if numeric else 0
    texts = []
    for cell in cells:
        text = Text(one_line(cell.text), style="bold" if cell.strong else "")
        if cell.bare:
            text.stylize("dim", len(cell.bare))
        texts.append(text.append(marks.raised(cell.marks).ljust(room), style="yellow"))
    return texts


def _head(column: Column[Any], banner: str) -> list[str]:
    """The lines of a column's heading. Those that it shares are repeated, since parts may divide its neighbours."""
    over = column.over[1:] if banner else column.over
    lines = [one_line(line) for line in (*over, column.head, column.under) if line]
    return lines[::-1] if column.setting else lines


def _parts(widths: list[int], name_columns: int, available: int) -> list[list[int]]:
    """The indexes of the columns in each part. The leading columns, which name a row, are in all of them."""
    parts: list[list[int]] = [list(range(name_columns))]
    for index in range(name_columns, len(widths)):
        if len(parts[-1]) > name_columns and sum(widths[at] + _GAP for at in parts[-1]) + widths[index] > available:
            parts.append(list(range(name_columns)))
        parts[-1].append(index)
    return parts


def _narrowed(widths: list[int], room: int) -> list[int]:
    """The widest column loses a character at a time, until they all fit or none can be narrower."""
    widths = list(widths)
    while widths and sum(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    return widths


def _fitted(columns: list[Column[Any]], widths: list[int], name_columns: int, available: int) -> list[int]:
    """Names give way, by folding, until any column of numbers fits beside them, or all do if a name is prose.

    Prose that follows the numbers folds into the room that the names leave.
    """
    rest = list(zip(columns[name_columns:], widths[name_columns:], strict=True))
    beside = [_NARROWEST if column.prose else width for column, width in rest]
    if not any(column.prose for column in columns[:name_columns]):
        beside = [max(beside)]
    names = _narrowed(widths[:name_columns], available - sum(beside) - _GAP * (name_columns + len(beside) - 1))
    room_for_prose = max(_NARROWEST, available - sum(names) - _GAP * name_columns)
    return names + [min(width, room_for_prose) if column.prose else width for column, width in rest]


def _paragraph(console: Console, text: str, style: str = "") -> None:
    for line in textwrap.wrap(one_line(text), console.width, break_on_hyphens=False):
        console.print(Text(line, style=style))


def show_table(console: Console, table: Table, most_rows: int = MOST_ROWS) -> None:
    """Print a table with its notes, in parts if it is too wide."""
    shown = [at for at, column in enumerate(table.columns) if column.terminal]
    columns, rows = [table.columns[at] for at in shown], [[row[at] for at in shown] for row in table.rows[:most_rows]]
    texts = [_column([row[at] for row in rows], column.numeric) for at, column in enumerate(columns)]
    heads = [_head(column, table.banner) for column in columns]
    widths = [
        max(1, *map(cell_len, head), *(text.cell_len for text in cells))
        for head, cells in zip(heads, texts, strict=True)
    ]
    name_columns = next((at for at, column in enumerate(columns) if column.numeric), 0)
    widths = _fitted(columns, widths, name_columns, console.width)
    _paragraph(console, table.title, "bold")
    if table.banner:
        _paragraph(console, f"{table.banner}:")
    for number, indexes in enumerate(_parts(widths, name_columns, console.width)):
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for at in indexes:
            if columns[at].numeric:  # rich's own justifying would drop the room that is kept for marks
                heads[at] = [" " * (widths[at] - cell_len(line)) + line for line in heads[at]]
                for text in texts[at]:
                    text.pad_left(widths[at] - text.cell_len)
            drawn.add_column(Text("\n".join(heads[at])), width=widths[at], overflow="fold")
        for row in range(len(rows)):
            drawn.add_row(*(texts[at][row] for at in indexes))
        if number:
            console.print()
        console.print(drawn)
    if len(table.rows) > len(rows):
        _paragraph(console, f"... and {len(table.rows) - len(rows):,} more rows, in tables/{table.name}.csv.")
    _paragraph(console, " ".join(table.notes), "dim")
    for line in legend_of(table):
        _paragraph(console, line, "yellow")
    console.print()


def show(console: Console, report: Report) -> None:
    """Print those of a report's tables that are meant for a terminal."""
    for table in report.tables.values():
        if table.terminal:
            show_table(console, table)


def warn(console: Console, notices: list[Notice]) -> None:
    """Print warnings and notes. They are wrapped only on a terminal, so that a log keeps each on one line."""
    for notice in notices:
        word, style = ("warning:", "bold yellow") if notice.gap else ("note:", "bold")
        wrapped = textwrap.fill(
            f"{word} {one_line(notice.text)}",
            console.width if console.is_terminal else 10**6,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        console.print(Text.assemble((word, style), wrapped[len(word) :]), soft_wrap=True)
