"""Tables as booktabs floats, numbers as macros, and a document that holds the whole report."""

import math
import re
from typing import Any

from sentlm.report.analysis import marks
from sentlm.report.build import Report
from sentlm.report.escape import latex
from sentlm.report.exhibits.tables import Cell, Column, Table

_FLOAT_ROWS = 42
"""A table with more rows breaks across pages."""
_COLUMN_CHARACTERS = 52
"""A table wider than this spans both columns of a paper."""
_MOST_COLUMNS = 12
"""A table with more is set in parts, each with the columns that name a row."""
MOST_ROWS = 5_000
"""The document leaves out longer tables, which would outgrow TeX's memory."""


def path_of(name: str, folder: str) -> str:
    """Where an exhibit's files go, without their ending. Those of the appendix have their folder in their name."""
    return name if "/" in name else f"{folder}/{name}"


def _cell_text(cell: Cell) -> str:
    text = latex(cell.text)
    return f"\\ensuremath{{-}}{text[1:]}" if cell.number is not None and text.startswith("-") else text


def _cell(cell: Cell) -> str:
    text = f"\\textbf{{{_cell_text(cell)}}}" if cell.strong and cell.text else _cell_text(cell)
    return text + (f"\\textsuperscript{{{latex(marks.letters(cell.marks))}}}" if cell.marks else "")


def _align(column: Column[Any]) -> str:
    if column.prose:
        return "p{0.45\\linewidth}"
    return "r" if column.numeric else "l"


def _lines(table: Table, indexes: list[int]) -> tuple[str, list[str], list[str]]:
    """The column specification, heading and body of some of a table's columns."""
    columns = [table.columns[index] for index in indexes]
    heads = [[column.head for column in columns], [column.under for column in columns]]
    head = [" & ".join(map(latex, line)) + r" \\" for line in heads if any(line)]
    body = [" & ".join(_cell(row[index]) for index in indexes) + r" \\" for row in table.rows]
    return "".join(map(_align, columns)), [r"\toprule", *head, r"\midrule"], body


def _parts(table: Table) -> list[list[int]]:
    """The indexes of the columns in each part. The leading columns, which name a row, are in all of them."""
    name_columns = next((index for index, column in enumerate(table.columns) if column.numeric), 0)
    rest = list(range(name_columns, len(table.columns)))
    count = math.ceil(len(rest) / max(4, _MOST_COLUMNS - name_columns))
    step = math.ceil(len(rest) / count)
    return [[*range(name_columns), *rest[start : start + step]] for start in range(0, len(rest), step)]


def _title(table: Table) -> str:
    """A table's title without a leading `Table 4:`, since LaTeX numbers its own captions."""
    title = re.sub(r"^(?:Table|Figure) \w+: (.)", lambda match: match[1].upper(), table.title)
    return latex(title.rstrip("."))


def _caption(table: Table) -> str:
    legend = [f"\\textsuperscript{{{latex(mark.letter)}}}{latex(mark.meaning)}." for mark in table.legend]
    return " ".join([_title(table) + ".", *map(latex, table.notes), *legend])


def as_latex(table: Table) -> str:
    """A table as one or more floats, or as a longtable."""
    lines = [r"% Needs \usepackage{booktabs,graphicx,longtable}."]
    for number, indexes in enumerate(_parts(table)):
        columns, head, body = _lines(table, indexes)
        caption = f"\\caption{{{_caption(table)}}}\\label{{tab:{table.name}}}"
        if number:
            caption = f"\\caption{{{_title(table)}, continued.}}"
        if len(body) > _FLOAT_ROWS:
            start = [r"{\scriptsize\setlength{\tabcolsep}{3pt}", f"\\begin{{longtable}}{{{columns}}}", caption + r"\\"]
            lines += [*start, *head, r"\endfirsthead", *head, r"\endhead", *body, r"\bottomrule", r"\end{longtable}}"]
            continue
        width = sum(max(len(table.columns[at].head), *(len(row[at].text) for row in table.rows)) + 2 for at in indexes)
        kind = "table*" if width > _COLUMN_CHARACTERS else "table"
        lines += [f"\\begin{{{kind}}}[!htbp]", r"\centering\small"]
        lines += [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{columns}}}",
        ]
        lines += [*head, *body, r"\bottomrule", r"\end{tabular}}", caption, f"\\end{{{kind}}}"]
    return "\n".join(lines) + "\n"


def macros(report: Report) -> str:
    """numbers.tex: a macro for each quoted number, and the command that gives any table's number by its key."""
    lines = [
        r"% \sentlm{KEY} is a number of a table. Its key is in the table's CSV and on the page.",
        r"\providecommand{\sentlm}[1]{\ifcsname sentlm@\detokenize{#1}\endcsname",
        r"  \csname sentlm@\detokenize{#1}\endcsname",
        r"  \else\PackageError{sentlm}{There is no number \detokenize{#1}}{See the trace column of the CSV files.}\fi}",
    ]
    lines += [f"\\newcommand{{\\{name}}}{{{_cell_text(cell)}}}" for name, cell in report.macros.items()]
    for table in report.all_tables.values():
        if len(table.rows) > MOST_ROWS:
            continue
        for cell in table.numbers:
            bare = _cell_text(Cell(cell.bare or cell.text, cell.number))
            lines.append(f"\\expandafter\\def\\csname sentlm@{cell.key}\\endcsname{{{bare}}}")
    return "\n".join(lines) + "\n"


def document(report: Report, *, figures: bool) -> str:
    """report.tex: a document that holds every table and figure."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx,longtable}",
    ]
    lines += [r"\input{numbers.tex}", r"\begin{document}", f"\\section*{{{latex(report.title)}}}"]
    if report.notices:
        lines += [r"\begin{itemize}\raggedright", *(f"\\item {latex(notice.text)}" for notice in report.notices)]
        lines.append(r"\end{itemize}")
    for name, table in report.all_tables.items():
        lines += [r"\clearpage", f"\\subsection*{{{latex(table.title)}}}"]
        if figures and name in report.all_charts:
            caption = " ".join([f"{_title(table)}.", *map(latex, table.caption)])
            lines += [r"\begin{figure}[!htbp]", r"\centering", f"\\includegraphics{{{path_of(name, 'figures')}.pdf}}"]
            lines += [f"\\caption{{{caption}}}\\label{{fig:{name}}}", r"\end{figure}"]
        if len(table.rows) <= MOST_ROWS:
            lines.append(f"\\input{{{path_of(name, 'tables')}.tex}}")
    return "\n".join([*lines, r"\end{document}"]) + "\n"
