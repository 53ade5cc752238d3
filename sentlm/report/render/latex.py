"""Numbers as LaTeX macros, and a document that holds the whole report."""

import re
from dataclasses import replace

from sentlm.report.build import Report
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import Cell, Table
from sentlm.report.labels import Latex
from sentlm.report.render import tabular
from sentlm.report.render.tabular import breakable, number_text

MOST_ROWS = 5_000
"""The document leaves out longer tables, which would outgrow TeX's memory."""


def path_of(name: str, folder: str) -> str:
    """Where an exhibit's files go, without their ending. Those of the appendix have their folder in their name."""
    return name if "/" in name else f"{folder}/{name}"


def _look_up(command: str, noun: str, where: str) -> list[str]:
    """The definition of a command that gives what is defined under its argument, or stops with an error."""
    name = f"{command}@\\detokenize{{#1}}\\endcsname"
    return [
        f"\\providecommand{{\\{command}}}[1]{{\\ifcsname {name}",
        f"  \\csname {name}",
        f"  \\else\\PackageError{{sentlm}}{{There is no {noun} \\detokenize{{#1}}}}{{See {where}.}}\\fi}}",
    ]


def macros(report: Report) -> str:
    """numbers.tex: a macro for each quoted number, and the commands that give any number or a bare table's caption."""
    lines = [r"% \sentlm{KEY} is a number of a table. Its key is in the table's CSV and on the page."]
    lines += _look_up("sentlm", "number", "the trace column of the CSV files")
    if bare := [table for table in report.all_tables.values() if table.bare]:
        lines += _look_up("sentlmcaption", "bare table", "the first lines of the table's file")
    for table in bare:
        lines.append(f"\\expandafter\\def\\csname sentlmcaption@{table.name}\\endcsname{{{tabular.caption_of(table)}}}")
    lines += [f"\\newcommand{{\\{name}}}{{{number_text(cell)}}}" for name, cell in report.macros.items()]
    for table in report.all_tables.values():
        if len(table.rows) > MOST_ROWS:
            continue
        for cell in table.numbers:
            alone = number_text(Cell(cell.bare or cell.text, cell.number))
            lines.append(f"\\expandafter\\def\\csname sentlm@{cell.key}\\endcsname{{{alone}}}")
    return "\n".join(lines) + "\n"


def _own_latex(table: Table) -> list[str]:
    """The LaTeX that the report file gave for a table's texts."""
    heads = [text for column in table.columns for text in (*column.over, column.head)]
    texts = [table.title, *table.notes, *heads, *(cell.text for row in table.rows for cell in row)]
    return [text.source for text in texts if isinstance(text, Latex)]


def _for_labels(report: Report) -> list[str]:
    """What the labels may need of their paper's preamble. A macro of the paper's own is set as its name."""
    sources = " ".join(source for table in report.all_tables.values() for source in _own_latex(table))
    if not sources:
        return []
    commands = sorted(set(re.findall(r"\\([A-Za-z]+)", sources)))
    stand_ins = (f"\\providecommand{{\\{name}}}{{{name}}}" for name in commands)
    return [r"\usepackage{amsmath,amssymb,natbib}", r"\providecommand{\newcite}{\citet}", *stand_ins]


def _figure(name: str, chart: Chart, table: Table) -> list[str]:
    """A figure at its own size. If it has several pages, the caption stands under the last."""
    from sentlm.report.render.figures import page_count  # matplotlib takes a second to load

    file = f"{path_of(name, 'figures')}.pdf"
    *first, last = (f"\\includegraphics[page={page + 1}]{{{file}}}" for page in range(page_count(chart)))
    caption = " ".join([f"{tabular.title_of(table)}.", *map(breakable, table.caption)])
    lines = [f"\\begin{{center}}{picture}\\end{{center}}" for picture in first]
    lines += [r"\begin{figure}[!htbp]", r"\centering", last]
    return [*lines, f"\\caption{{{caption}}}\\label{{fig:{name}}}", r"\end{figure}"]


def document(report: Report, *, figures: bool) -> str:
    """report.tex: a document that holds every table and figure."""
    lines = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    lines += [*_for_labels(report), r"\input{numbers.tex}", r"\begin{document}", r"\raggedright"]
    lines.append(f"\\section*{{{breakable(report.title)}}}")
    if report.notices:
        lines += [r"\begin{itemize}", *(f"\\item {breakable(notice.text)}" for notice in report.notices)]
        lines.append(r"\end{itemize}")
    for name, table in report.all_tables.items():
        lines += [r"\clearpage", f"\\subsection*{{{breakable(table.title)}}}"]
        if figures and name in report.all_charts:
            lines += _figure(name, report.all_charts[name], table)
        if len(table.rows) <= MOST_ROWS:
            own_file = f"\\input{{{path_of(name, 'tables')}.tex}}"
            lines.append(tabular.as_latex(replace(table, bare=False)) if table.bare else own_file)
    return "\n".join([*lines, r"\end{document}"]) + "\n"
