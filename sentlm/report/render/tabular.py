"""A table as booktabs floats, or as bare tabulars, that fit a paper of one column or two."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentlm.report import labels
from sentlm.report.analysis import marks
from sentlm.report.analysis.marks import Mark
from sentlm.report.escape import latex, one_line
from sentlm.report.exhibits.tables import NUMBERED, Cell, Table
from sentlm.report.labels import Latex
from sentlm.report.render import fitting, type_widths
from sentlm.report.render.fitting import COLUMN, NARROW, WIDE, Fitter, Heading, Part, Room, Slice

_CAPTION = 1.3
"""The size of a caption's type, at most, to that of a footnote."""
_MOST_NOTE_LINES = 20
"""Notes that would take more of a column make their table a wide one. A longer note is set in pieces."""
_FLOATS_AT_ONCE = 8
"""LaTeX holds only so many floats, so a table with more has the waiting ones set as it goes."""
_LONGEST_WORD = 14.0
_MAY_BREAK = r"\hfil\allowbreak\hfilneg{}"
"""A place where a word may break. A line that ends there is left short, since it may have no space to stretch."""


def breakable(text: str, room: float = _LONGEST_WORD) -> str:
    """A text for a paragraph. Words that are wider than `room` may break."""
    if isinstance(text, Latex) or type_widths.width(text) <= room:
        return labels.as_latex(text)
    words = (type_widths.pieces(word, room) for word in one_line(text).split(" "))
    return " ".join(_MAY_BREAK.join(map(latex, pieces)) for pieces in words)


def number_text(cell: Cell) -> str:
    """A cell's text. A number's hyphens become minus signs."""
    if cell.number is None:
        return labels.as_latex(cell.text)
    return latex(re.sub(r"(?<![\w.])-(?=\d)", "\N{MINUS SIGN}", cell.text))


def _raised(letters: str) -> str:
    return f"\\textsuperscript{{{latex(letters)}}}"


def _cell(cell: Cell, part: Part, at: int, lines: slice | None, deviation: str) -> str:
    text = number_text(cell)
    if part.wraps[at] and lines:
        cut = Cell(" ".join(fitting.cell_lines(cell, part.widths[at])[lines]), strong=cell.strong)
        return _cell(cut, part, at, None, deviation)
    if lines and lines.start:
        return ""
    if part.wraps[at]:
        text = breakable(cell.text, fitting.room_in(cell, part.widths[at]))
    if cell.strong and text:
        text = f"\\textbf{{{text}}}"
    if cell.marks:
        raised = _raised(marks.letters(cell.marks))
        text += f"\\rlap{{{raised}}}" if part.hangs[at] else raised
    if deviation and cell.text and cell.text == cell.bare:
        text += f"\\hphantom{{{latex(deviation)}}}"
    return f"\\raggedright {text}" if part.wraps[at] and text else text


def _specification(table: Table, part: Part) -> str:
    columns = []
    for at, index in enumerate(part.indexes):
        columns.append(f"p{{{part.widths[at]:.2f}em}}" if part.wraps[at] else "lr"[table.columns[index].numeric])
        is_last = at == len(part.indexes) - 1
        if part.hangs[at]:
            columns.append(f"@{{\\hspace{{{part.hangs[at] + (0 if is_last else 2 * part.padding):.2f}em}}}}")
        elif is_last:
            columns.append("@{}")
    return "@{}" + "".join(columns)


def _heading_line(heading: Heading, line: int, align: str) -> str:
    if not 0 <= line < len(heading.lines):
        return ""
    text = heading.lines[line]
    if isinstance(text, Latex) and type_widths.width(text) > heading.room + 0.01:
        return f"\\parbox[b]{{{heading.room:.2f}em}}{{{align} {text.source}}}"
    return labels.as_latex(text)


def _heading_lines(heading: Heading) -> list[str]:
    return [_heading_line(heading, line, "\\raggedright") for line in range(len(heading.lines))]


def _head(part: Part) -> Iterator[str]:
    """The rows of headings. What stands under a column's heading is in italics, so that the two do not read as one."""
    *spanning, own, under = part.headings
    for level in spanning:
        height = max(len(heading.lines) for heading in level)
        for line in range(height):
            cells = []
            for heading in level:
                _, start, stop = heading.span
                if text := _heading_line(heading, line - height + len(heading.lines), "\\centering"):
                    align = ("" if start else "@{}") + "c" + ("@{}" if stop == len(part.indexes) else "")
                    cells.append(f"\\multicolumn{{{stop - start}}}{{{align}}}{{{text}}}")
                else:
                    cells += [""] * (stop - start)
            yield " & ".join(cells).strip() + r" \\"
        yield " ".join(
            f"\\cmidrule({'l' if stop == len(part.indexes) else 'lr'}){{{start + 1}-{stop}}}"
            for (text, start, stop), _, _ in level
            if text
        )
    stacks = [
        [*_heading_lines(head), *(f"\\textit{{{line}}}" for line in _heading_lines(second))]
        for head, second in zip(own, under, strict=True)
    ]
    for line in range(-max(map(len, stacks)), 0):
        yield " & ".join(stack[line] if -line <= len(stack) else "" for stack in stacks).strip() + r" \\"


def _tabular(table: Table, part: Part, rows: Sequence[Slice], deviations: Sequence[str]) -> Iterator[str]:
    yield f"\\begin{{tabular}}{{{_specification(table, part)}}}"
    yield r"\toprule"
    yield from _head(part)
    yield r"\midrule"
    end = r" \tabularnewline" if part.wraps[-1] else r" \\"  # \raggedright takes over \\
    for position, (row, _, lines) in enumerate(rows):
        if position and row in table.rules and not (lines and lines.start):
            yield r"\midrule"
        elif position and any(part.wraps) and not (lines and lines.start):
            yield r"\addlinespace[0.3em]"
        repeated = table.repeated(row) if position else 0
        cells = (
            "" if index < repeated else _cell(table.rows[row][index], part, at, lines, deviations[index])
            for at, index in enumerate(part.indexes)
        )
        yield " & ".join(cells).strip() + end
    yield r"\bottomrule"
    yield r"\end{tabular}"


def title_of(table: Table) -> str:
    """A table's title without a leading `Table 4:`, since LaTeX numbers its own captions, and without a full stop."""
    title = table.title.source if isinstance(table.title, Latex) else table.title
    if number := NUMBERED.match(title):
        title = title[number.end() :][:1].upper() + title[number.end() + 1 :]
    return title.rstrip(".") if isinstance(table.title, Latex) else breakable(title.rstrip("."))


def _legend(shown: Sequence[Mark]) -> str:
    """What some marks mean. It is a label, so that its raised letters stay LaTeX."""
    plain = " ".join(f"{mark.letter} {mark.meaning}." for mark in shown)
    return Latex(plain, " ".join(f"{_raised(mark.letter)}\\,{latex(mark.meaning)}." for mark in shown))


def caption_of(table: Table) -> str:
    """All that is said of a table: its title, its notes and its marks."""
    return " ".join([f"{title_of(table)}.", *map(breakable, filter(None, [*table.notes, _legend(table.legend)]))])


def _height(texts: Sequence[str], room: Room) -> int:
    text = " ".join(filter(None, texts))
    return len(type_widths.lines(text, 0.97 * room.width)) if text else 0


def _in_pieces(note: str, room: Room) -> list[str]:
    lines = type_widths.lines(note, room.width)
    if len(lines) <= _MOST_NOTE_LINES:
        return [note]
    return [" ".join(lines[first : first + _MOST_NOTE_LINES]) for first in range(0, len(lines), _MOST_NOTE_LINES)]


class _Float(NamedTuple):
    """Some rows of some columns, with the notes that stand under them. One that goes on with notes has no rows."""

    part: Part
    rows: list[Slice]
    notes: list[str]


def _rows_of(part: Part, parts: list[Part], table: Table, fitter: Fitter) -> list[Slice]:
    """The rows of a part. After a table's first part, those that would have only their names are left out."""
    rows = list(fitter.slices(part))
    if part is parts[0] or table.columns[0].groups:  # a row that is left out might have named its group
        return rows
    own = [at for at in part.indexes if not all(at in other.indexes for other in parts)]
    return [one for one in rows if any(table.rows[one.row][at].text for at in own)] or rows


def _floats(table: Table, fitter: Fitter, parts: list[Part], room: Room) -> list[_Float]:
    """The parts, cut into what a page holds. Each says what its marks mean, and the notes follow the last."""
    caption = _CAPTION * (1 + len(type_widths.lines(f"Table 10: {table.title}, continued.", room.width / _CAPTION)))
    free = room.height - caption - _height([_legend(table.legend)], room) - 1
    notes = [] if table.bare else [piece for note in table.notes for piece in _in_pieces(note, room)]
    floats = []
    for part in parts:
        after = _height(notes, room) if part is parts[-1] else 0
        paged = fitting.pages(_rows_of(part, parts, table, fitter), table.rules, max(4, free - part.head_height), after)
        floats += [_Float(part, rows, []) for rows in paged]
    beside_notes = free - parts[-1].head_height - _height(notes, room)
    rows = floats[-1].rows
    if sum(one.height for one in rows) > beside_notes:  # some rows go on with the notes, which would stand alone
        starts = [at for at in range(1, len(rows)) if sum(one.height for one in rows[at:]) <= beside_notes]
        if starts:
            start = min(starts, key=lambda at: (rows[at].row not in table.rules, abs(2 * at - len(rows))))
            floats[-1:] = [_Float(parts[-1], rows[:start], []), _Float(parts[-1], rows[start:], [])]
    left = free - parts[-1].head_height - sum(one.height for one in floats[-1].rows)
    for note in notes:
        if _height([*floats[-1].notes, note], room) > left:
            floats.append(_Float(parts[-1], [], []))
            left = free
        floats[-1].notes.append(note)
    if notes and not floats[0].notes:
        floats[0].notes.append("The notes follow the last part.")
    return floats


def _written(table: Table, floats: list[_Float], kind: str) -> Iterator[str]:
    deviations = [table.deviation_room(index) for index in range(len(table.columns))]
    for number, (part, rows, notes) in enumerate(floats):
        size = f"\\footnotesize\\setlength{{\\tabcolsep}}{{{part.padding}em}}%"
        tabular = list(_tabular(table, part, rows, deviations)) if rows or not number else []
        if table.bare:
            yield from ([r"\par\medskip\noindent"] if number else [])
            yield from ["{" + size, *tabular[:-1], tabular[-1] + "}%"]
            continue
        yield from [f"\\begin{{{kind}}}[!htbp]", f"\\centering{size}", *tabular]
        if number:
            yield f"\\addtocounter{{table}}{{-1}}\\caption[]{{{title_of(table)}, continued.}}"
        else:
            yield f"\\caption{{{title_of(table)}.}}\\label{{tab:{table.name}}}"
        shown = marks.union({table.rows[one.row][index].marks for one in rows for index in part.indexes})
        if said := list(filter(None, [*notes, _legend(marks.in_order(shown))])):
            yield from [r"\smallskip\raggedright", *map(breakable, said)]
        yield f"\\end{{{kind}}}"
        if len(floats) > _FLOATS_AT_ONCE and (
            number % _FLOATS_AT_ONCE == _FLOATS_AT_ONCE - 1 or number == len(floats) - 1
        ):
            yield r"\clearpage"


def _layouts(table: Table) -> Iterator[str]:
    """The table for any paper, or one version for a wide page and one for a narrow page, of which LaTeX picks one."""
    fitter = Fitter(table)
    in_column = fitter.unwrapped(list(range(len(table.columns))), COLUMN.width)
    if in_column and not in_column.is_cramped and (table.bare or _height(table.notes, COLUMN) <= _MOST_NOTE_LINES):
        yield from _written(table, _floats(table, fitter, [in_column], COLUMN), "table")
        return
    narrow = _floats(table, fitter, fitter.parts(NARROW.width), NARROW)
    if len(narrow) == 1 and not narrow[0].part.is_cramped:
        yield from _written(table, narrow, "table*")
        return
    yield "% The first version is for a narrow page, and the second for one as wide as two columns of ACL's style."
    yield f"\\begingroup\\footnotesize\\expandafter\\endgroup\\ifdim\\textwidth<{WIDE.width}em\\relax"
    yield from _written(table, narrow, "table*")
    yield r"\else"
    yield from _written(table, _floats(table, fitter, fitter.parts(WIDE.width), WIDE), "table*")
    yield r"\fi"


def as_latex(table: Table) -> str:
    """The file of a table."""
    lines = [r"% Needs \usepackage{booktabs}."]
    if table.bare:
        lines.append(f"% numbers.tex has its title, notes and marks as \\sentlmcaption{{{table.name}}}.")
    return "\n".join([*lines, *_layouts(table)]) + "\n"
