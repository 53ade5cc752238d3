"""Fits a table to a page at the footnote size: it wraps headings, then text, and then splits columns and rows.

Widths are in em of that size, and heights in its lines. Nothing here writes LaTeX.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import NamedTuple

from sentlm.report.analysis import marks
from sentlm.report.exhibits.tables import Cell, Span, Table, spans
from sentlm.report.labels import Latex
from sentlm.report.render.type_widths import BOLD, RAISED, in_two_lines, lines, longest_word, width


class Room(NamedTuple):
    """What a float may take."""

    width: float
    height: float


COLUMN = Room(23.5, 42)
"""One of ACL's two columns, 7.7 cm wide, at 9 points. It is no higher than `NARROW`, so it fits there too."""
WIDE = Room(49, 54)
"""Both of those columns, 16 cm wide."""
NARROW = Room(38.5, 42)
"""The page of the class `article`, at any of its three sizes."""
_PADDINGS = (0.6, 0.4, 0.3)
"""On each side of a column: the usual one, and the tighter ones to try."""
_ERROR = 1.01
"""Allows for kerning and for rounded widths."""
_LONGEST_WORD, _LONGEST_NUMBER, _LEAST_NAME, _LEAST_PROSE = 10.0, 16.0, 6.0, 16.0
_HEAD_LINES, _TALLEST_ROW = 4, 12
RULE = 0.5
"""The height of a rule with the space around it."""
_ROW_GAP = 0.25
"""The space between rows whose cells are paragraphs."""


def _cell_width(cell: Cell) -> float:
    minus = 0.45 if cell.number is not None and cell.text.startswith("-") else 0.0  # wider than a hyphen
    return (width(cell.text) + minus) * (BOLD if cell.strong else 1)


def _marks_width(cell: Cell) -> float:
    return RAISED * sum(max(0.5, width(letter)) for letter in marks.letters(cell.marks)) if cell.marks else 0.0


def _unbroken(head: str) -> float:
    """The least room for a heading. LaTeX is not broken into lines here, so a label of it stays whole if it can."""
    if isinstance(head, Latex):
        return min(width(head), _LONGEST_NUMBER)
    return max(min(longest_word(head), _LONGEST_WORD), min(width(head) / _HEAD_LINES, _LONGEST_NUMBER))


class _Needs(NamedTuple):
    """The widths that one column can take."""

    whole: float
    """With each heading and cell on one line."""
    halved: float
    """With each heading on two lines."""
    snug: float
    """With its headings wrapped."""
    least: float
    """With its text wrapped too."""
    cells: float
    hang: float
    """Room on its right, into which the marks of its numbers hang."""
    share: float
    """Long texts get more of the room than short ones do."""


def _needs(table: Table, index: int) -> _Needs:
    column, cells = table.columns[index], [row[index] for row in table.rows]
    widest, hang = max(map(_cell_width, cells), default=0.0), max(map(_marks_width, cells), default=0.0)
    least, share = widest, 1.0
    if not column.numeric or widest > _LONGEST_NUMBER:
        widest, hang = max((_cell_width(cell) + _marks_width(cell) for cell in cells), default=0.0), 0.0
        words = max(
            (longest_word(cell.text) * (BOLD if cell.strong else 1) + _marks_width(cell) for cell in cells), default=0
        )
        worded = [_cell_width(cell) for cell in cells if len(cell.text) > 1]
        usual = sum(worded) / max(1, len(worded))
        least = min(widest, max(_LEAST_NAME, min(usual / 3, _LEAST_PROSE), min(words + 0.1, _LONGEST_WORD)))
        share = max(1, math.sqrt(usual / _LEAST_NAME))
    head = max(_unbroken(column.head), _unbroken(column.under))
    whole = max(widest, width(column.head), width(column.under))
    halved = max(widest, in_two_lines(column.head), in_two_lines(column.under))
    return _Needs(whole, halved, max(widest, head), max(least, head), widest, hang, share)


class Heading(NamedTuple):
    """A heading as it is set over some columns of a part."""

    span: Span
    lines: list[str]
    room: float


@dataclass(frozen=True)
class Part:
    """Some of a table's columns, as they are set side by side."""

    indexes: list[int]
    widths: list[float]
    wraps: list[bool]
    """Whether the cells of each column are paragraphs."""
    hangs: list[float]
    padding: float
    headings: list[list[Heading]]
    """From the top. The last two rows are the columns' own headings, and what stands under those."""

    @property
    def width(self) -> float:
        return _ERROR * (sum(self.widths) + sum(self.hangs) + 2 * self.padding * (len(self.widths) - 1))

    @property
    def is_cramped(self) -> bool:
        """Whether it would read better with more room."""
        return any(self.wraps) or self.padding == _PADDINGS[-1]

    @property
    def head_height(self) -> float:
        rows = [level for level in self.headings if any(heading.span.text for heading in level)]
        tallest = (max(len(lines(heading.span.text, heading.room)) for heading in level) for level in rows)
        return sum(tallest) + RULE * (len(rows) + 2)


def _heading(span: Span, room: float) -> Heading:
    if not span.text:
        return Heading(span, [], room)
    return Heading(span, [span.text] if isinstance(span.text, Latex) else lines(span.text, room), room)


class Slice(NamedTuple):
    """A row, or some lines of one that is too tall for a page."""

    row: int
    height: float
    lines: slice | None = None


class Fitter:
    """Finds the parts of one table, for any room."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._needs = [_needs(table, index) for index in range(len(table.columns))]

    def _part(self, indexes: list[int], widths: list[float], padding: float) -> Part:
        columns, needs = [self._table.columns[at] for at in indexes], [self._needs[at] for at in indexes]
        wraps = [room < need.cells for room, need in zip(widths, needs, strict=True)]
        hangs = [max(need.hang - padding, 0.01) if need.hang else 0 for need in needs[:-1]] + [needs[-1].hang]
        own = [[Span(column.head, at, at + 1) for at, column in enumerate(columns)]]
        own.append([Span(column.under, at, at + 1) for at, column in enumerate(columns)])
        headings = [[_heading(span, widths[span.start]) for span in level] for level in own]
        widths = list(widths)
        for level in reversed(spans(columns)):
            headings.insert(0, [])
            for span in level:
                room = sum(widths[span.start : span.stop]) + padding * (2 * (span.stop - span.start) - 3)
                wanted = max(_unbroken(span.text), min(in_two_lines(span.text), _LONGEST_NUMBER))
                if span.text and wanted > room:
                    widths[span.stop - 1] += wanted - room  # as TeX does
                headings[0].append(_heading(span, max(room, wanted)))
        return Part(indexes, widths, wraps, hangs, padding, headings)

    def unwrapped(self, indexes: list[int], room: float) -> Part | None:
        """These columns with each cell on one line, if they fit so."""
        needs = [self._needs[at] for at in indexes]
        tries = [([need.whole for need in needs], _PADDINGS[0])]
        tries += [([need.halved for need in needs], padding) for padding in _PADDINGS[:2]]
        tries += [([need.snug for need in needs], padding) for padding in _PADDINGS[1:]]
        return next((part for attempt in tries if (part := self._part(indexes, *attempt)).width <= room), None)

    def _tightest(self, indexes: list[int]) -> Part:
        return self._part(indexes, [self._needs[at].least for at in indexes], _PADDINGS[-1])

    def _wrapped(self, indexes: list[int], room: float) -> Part:
        """These columns with their text as wide as the room allows."""
        needs = [self._needs[at] for at in indexes]
        for padding in _PADDINGS[1:]:
            for cap in range(int(2 * room), -1, -1):
                widths = [max(need.least, min(need.snug, need.share * cap / 2)) for need in needs]
                if sum(widths) <= room and (part := self._part(indexes, widths, padding)).width <= room:
                    return part
        return self._tightest(indexes)

    def _units(self, names: list[int], rest: list[int], room: float, depth: int) -> Iterator[list[int]]:
        """The columns in runs that stay together: all that are under one heading, if they fit."""
        columns = self._table.columns
        for over, alike in groupby(rest, lambda at: columns[at].over[:depth]):
            unit = list(alike)
            if len(over) < depth:
                yield from ([at] for at in unit)
            elif len(unit) < room and self._tightest(names + unit).width <= room:
                yield unit
            else:
                yield from self._units(names, unit, room, depth + 1)

    def _packed(self, names: list[int], units: list[list[int]], room: float, most: int) -> list[list[int]]:
        parts = [units[0]]
        for unit in units[1:]:
            longer = parts[-1] + unit
            if len(longer) <= most and self._tightest(names + longer).width <= room:
                parts[-1] = longer
            else:
                parts.append(unit)
        return parts

    def _names(self) -> list[int]:
        """The columns that each part repeats. Prose is among them only if the rows cannot be told apart without it."""
        table = self._table
        names = list(range(table.name_columns))
        short = list(takewhile(lambda at: not table.columns[at].prose, names))
        return short if len({tuple(row[at].text for at in short) for row in table.rows}) == len(table.rows) else names

    def parts(self, room: float) -> list[Part]:
        """The table in as few parts as fit. Each has the columns that name a row, as far as there is room for those."""
        indexes = list(range(len(self._table.columns)))
        groups = [indexes]
        if self._tightest(indexes).width > room:
            names = self._names()
            while names and self._tightest(names).width > room - _LONGEST_NUMBER - 3:
                names.pop()
            rest = indexes[len(names) :]
            units = list(self._units(names, rest, room, 2 if self._table.banner else 1))
            fewest = self._packed(names, units, room, len(rest))
            even = self._packed(names, units, room, math.ceil(len(rest) / len(fewest)))
            groups = [names + own for own in (even if len(even) == len(fewest) else fewest)]
        return [self.unwrapped(group, room) or self._wrapped(group, room) for group in groups]

    def slices(self, part: Part) -> Iterator[Slice]:
        """The rows of a part, with their heights."""
        wrapped = [(at, room) for at, room, wraps in zip(part.indexes, part.widths, part.wraps, strict=True) if wraps]
        for number, row in enumerate(self._table.rows):
            height = max((len(cell_lines(row[at], room)) for at, room in wrapped), default=1)
            if height <= _TALLEST_ROW:
                yield Slice(number, height + (RULE if number in self._table.rules else _ROW_GAP * bool(wrapped)))
            else:
                for first in range(0, height, _TALLEST_ROW):
                    yield Slice(number, min(_TALLEST_ROW, height - first) + 1, slice(first, first + _TALLEST_ROW))


def room_in(cell: Cell, room: float) -> float:
    """The room that a cell's text has in a column, measured in upright type."""
    return (room - _marks_width(cell)) / (BOLD if cell.strong else 1) / _ERROR


def cell_lines(cell: Cell, room: float) -> list[str]:
    """The lines of a cell that is a paragraph."""
    return lines(cell.text, room_in(cell, room))


def pages(slices: Sequence[Slice], rules: frozenset[int], room: float, after: float) -> list[list[Slice]]:
    """Rows on as few pages as hold them, about evenly, with a break between groups where one is near.

    `after` is the height of what follows the last row.
    """
    total = sum(one.height for one in slices) + min(after, room / 2)
    even = total / max(1, math.ceil(total / room))
    done: list[list[Slice]] = [[]]
    used = 0.0
    for at, one in enumerate(slices):
        group = one.height
        if one.row in rules:
            for later in slices[at + 1 : at + 1 + int(room)]:
                if later.row in rules:
                    break
                group += later.height
        starts_group = one.row in rules and used > even / 2 and used + group > room
        is_even = used >= even and (one.row in rules or not rules)
        if done[-1] and (used + one.height > room or is_even or starts_group):
            done.append([])
            used = 0.0
        done[-1].append(one)
        used += one.height
    return done
