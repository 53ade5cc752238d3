"""The table builder, and the table that every format draws.

An exhibit gives the builder its rows, which are any objects, and a `Column` for each thing that is said of a row. The
headings, the cells, the CSV's records and the trace keys all derive from those columns.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

from sentlm.report.analysis import marks
from sentlm.report.analysis.differences import ALPHA
from sentlm.report.analysis.marks import NONE, Mark, Marks
from sentlm.report.analysis.points import Place, Point
from sentlm.report.escape import slug
from sentlm.report.exhibits.number_text import MISSING, rounded

NO_FIELD = object()
"""The value of a column that does not apply to a row. The row's record then lacks the field."""
NUMBERED = re.compile(r"(?P<kind>Table|Figure) (?P<prefix>[A-Z]?)(?P<number>\d{1,4})[\w.]*: ")
"""The start of a title that numbers its exhibit, such as `Figure 15a: `."""
_FEW_GROUPS = 4
_DEVIATION = re.compile(r" ± \S+")
_BARE_VALUE = re.compile(r"[\d.,+-]+(e[+-]?\d+)?|true|false|null")
Row = TypeVar("Row")
Part = TypeVar("Part")


@dataclass(slots=True)
class Cell:
    """A value as it is shown."""

    text: str
    number: float | None = None
    """What the page sorts by."""
    point: Point | None = None
    """What the number was made from. The builder gives each cell that has one a `key`."""
    marks: Marks = NONE
    strong: bool = False
    bare: str = ""
    """The number alone, where `text` goes on with its deviation or its n."""
    key: str = ""
    """The name by which `trace` and LaTeX know this number."""


@dataclass(frozen=True)
class Column(Generic[Row]):
    """One thing that a table says of each row: its heading, its value, its format and its name in the CSV."""

    head: str
    value: Callable[[Row], Any] | None = None
    """Gives a row's unrounded value, which the CSV has. A point stands for its trace key. None: not in the CSV."""
    format: str | Callable[[Row], Cell] = ""
    """A number format for the value, such as `.2f`, or a function that gives a row's cell."""
    _: KW_ONLY
    csv: str | None = None
    """Its name in the CSV, if that is not its heading."""
    axis: bool = False
    """Whether the user chose that name, which then gets the prefix `axis_` if another column has it."""
    key: Place = ()
    """What the trace keys of its cells end with."""
    shown: bool = True
    """If not, only the CSV has it."""
    numeric: bool = True
    over: tuple[str, ...] = ()
    """The headings above its own, outermost first. Neighbours that have the same one share it."""
    under: str = ""
    """A second line of the heading."""
    groups: bool = False
    """Whether its values divide the rows into groups. A value is then shown once for its group."""
    prose: bool = False
    setting: bool = False
    """Whether it holds the winning value of a tuned axis."""
    lowest_first: bool = False
    """Whether its best number is the lowest, by which the page first sorts it."""
    terminal: bool = True

    @property
    def csv_name(self) -> str:
        return " ".join(filter(None, [*self.over, self.head, self.under])) if self.csv is None else self.csv

    def flat_head(self, without: str = "") -> str:
        """Its headings in one line, for a format that cannot nest them. `without` is one that is said elsewhere."""
        over = self.over[1:] if self.over[:1] == (without,) else self.over
        return ", ".join(filter(None, [*over, self.head])) + (f" ({self.under})" if self.under else "")

    def cell(self, row: Row) -> Cell:
        """The row's cell. Without a format, a count has separators, and any other number two decimals too."""
        if not isinstance(self.format, str):
            return self.format(row)
        value = self.value(row) if self.value else None
        if value is None or isinstance(value, str):
            return Cell(value or "")
        if not self.format:
            return Cell(f"{value:,}" if isinstance(value, int) else f"{value:,.2f}", value)
        return Cell(rounded(value, self.format), None if math.isnan(value) else value)


def csv_only(name: str, value: Callable[[Row], Any], *, axis: bool = False) -> Column[Row]:
    """A column that the CSV has and no table shows."""
    return Column(name, value, shown=False, axis=axis)


def of_part(part_of: Callable[[Row], Part | None], columns: Iterable[Column[Part]]) -> list[Column[Row]]:
    """The CSV columns of a part of each row, such as its test. A row without that part lacks their fields."""

    def through(value: Callable[[Part], Any]) -> Callable[[Row], Any]:
        return lambda row: NO_FIELD if (part := part_of(row)) is None else value(part)

    return [csv_only(column.csv_name, through(column.value)) for column in columns if column.value]


class LongForm(NamedTuple):
    """The rows and columns of a CSV that is finer than its table, such as one with a record for each cell."""

    rows: Sequence[Any]
    columns: Sequence[Column[Any]]


class Caution(NamedTuple):
    """A table's note that its figure's caption needs too."""

    text: str
    unequal_tuning: tuple[tuple[str, int], ...] = ()
    """If that is what it is about, each experiment with its number of settings. The report then warns of it once."""


class Span(NamedTuple):
    """A heading over neighbouring columns. Its text is empty where they have none at its level."""

    text: str
    start: int
    stop: int


def spans(columns: Sequence[Column[Any]]) -> list[list[Span]]:
    """The rows of headings above the columns' own, from the top. Each row covers all the columns."""
    levels = []
    for depth in range(1, max((len(column.over) for column in columns), default=0) + 1):
        level, start = [], 0
        for over, alike in groupby(column.over[:depth] for column in columns):
            stop = start + len(list(alike))
            level.append(Span(over[-1] if len(over) == depth else "", start, stop))
            start = stop
        levels.append(level)
    return levels


@dataclass(frozen=True, kw_only=True, repr=False)
class Table:
    """A finished table, as every format draws it."""

    name: str
    title: str
    columns: list[Column[Any]]
    """Those that are shown."""
    rows: list[list[Cell]]
    row_keys: list[str]
    """What the trace keys of each row start with."""
    rules: frozenset[int]
    """The rows that start a group, and so have a rule above them."""
    totals: frozenset[int]
    """The rows that sum up those above them."""
    banner: str
    """The outermost heading of all its columns of scores, which a format without nested headings says once."""
    records: list[dict[str, Any]]
    """The same numbers unrounded, for CSV."""
    notes: list[str]
    caption: list[str]
    """Those of its notes that its figure's caption needs too."""
    warnings: list[str]
    """What it adds to the warnings about the whole report."""
    unequal_tuning: dict[str, int]
    terminal: bool
    sortable: bool
    bare: bool
    """Whether its LaTeX is the tabular alone."""

    @property
    def name_columns(self) -> int:
        """How many of its first columns name a row. A table that is set in parts has those in each."""
        return next((index for index, column in enumerate(self.columns) if column.numeric), 1)

    def deviation_room(self, column: int) -> str:
        """Text as wide as a column's deviations. A number without one leaves that room, to stand under the means."""
        cells = [row[column] for row in self.rows if row[column].bare]
        tails = [match[0] for cell in cells if (match := _DEVIATION.fullmatch(cell.text, len(cell.bare)))]
        if not tails:
            return ""
        tail, longest = min(tails, key=len), max(len(cell.text) for cell in cells)
        fits = all(len(cell.text) + len(tail) <= longest for cell in cells if cell.text == cell.bare)
        return re.sub(r"\d", "0", tail) if fits else ""

    def repeated(self, row: int) -> int:
        """How many of a row's first cells only repeat the names of its group, from the row above."""
        count = 0
        if row:
            for column, above, cell in zip(self.columns, self.rows[row - 1], self.rows[row], strict=True):
                if not column.groups or above.text != cell.text:
                    break
                count += 1
        return count

    @property
    def numbers(self) -> list[Cell]:
        """The cells that can be traced."""
        return [cell for row in self.rows for cell in row if cell.key]

    @property
    def legend(self) -> list[Mark]:
        return marks.in_order(marks.union({cell.marks for row in self.rows for cell in row}))


class _TraceKeys:
    """Gives the numbers of one table distinct keys."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self.of_point: dict[Point, str] = {}
        """The key of the first cell that shows each point."""

    def take(self, key: str, point: Point) -> str:
        self._uses[key] += 1
        if self._uses[key] > 1:
            key += f"/{self._uses[key]}"
        self.of_point.setdefault(point, key)
        return key


def _records(rows: Iterable[Row], columns: Sequence[Column[Row]], keys: Mapping[Point, str]) -> list[dict[str, Any]]:
    own_names = {column.csv_name for column in columns if column.value and not column.axis}
    fields = [
        (axis_field(column.csv_name, own_names) if column.axis else column.csv_name, column.value)
        for column in columns
        if column.value
    ]
    records = []
    for row in rows:
        record = {}
        for name, value_of in fields:
            value = value_of(row)
            if value is not NO_FIELD:
                record[name] = keys.get(value, "") if type(value) is Point else value
        records.append(record)
    return records


def _add_marks(records: list[dict[str, Any]], body: list[list[Cell]]) -> None:
    """Put the marks that each row shows in its record, with those that it has there already."""
    shown = [marks.union(cell.marks for cell in cells) for cells in body]
    if any(shown):
        for record, of_row in zip(records, shown, strict=True):
            given = frozenset(mark for mark in Mark if mark.letter in record.get("marks", ""))
            record["marks"] = marks.letters(of_row | given)


def _group_starts(columns: Sequence[Column[Any]], body: list[list[Cell]]) -> set[int]:
    """The rows at which the first name changes. Where groups are many, those of one row are not ruled off."""
    if not (columns and columns[0].groups):
        return set()
    starts = [0, *(row for row in range(1, len(body)) if body[row][0].text != body[row - 1][0].text), len(body)]
    sizes = [stop - start for start, stop in pairwise(starts)]
    few = len(sizes) <= _FEW_GROUPS and max(sizes) > 1
    return {start for start, pair in zip(starts[1:], pairwise(sizes), strict=False) if few or max(pair) > 1}


@dataclass(frozen=True)
class TableBuilder:
    """Makes the tables of one report."""

    terms: Mapping[str, str] = field(default_factory=dict)
    """Abbreviations and what they stand for. A table that shows one explains it."""
    bare: bool = False

    def build(
        self,
        name: str,
        title: str,
        rows: Sequence[Row],
        columns: Sequence[Column[Row]],
        *,
        key: Callable[[Row], Place] = lambda row: (),
        strong: Callable[[Row], bool] = lambda row: False,
        total: Callable[[Row], bool] = lambda row: False,
        banner: str = "",
        csv: LongForm | None = None,
        notes: Iterable[str | Caution] = (),
        warnings: Iterable[str] = (),
        terminal: bool = True,
        sortable: bool = True,
    ) -> Table:
        """A table with a line for each row. Empty notes are dropped.

        A number's trace key is the table's name, then its row's `key`, then its column's. `strong` rows are bold, and
        have a rule above them, as `total` rows do unless they go on with a group.
        """
        shown = [column for column in columns if column.shown]
        endings = [key_of("", *column.key) for column in shown]
        keys, body, row_keys = _TraceKeys(), [], []
        for row in rows:
            cells, start = [column.cell(row) for column in shown], key_of(name, *key(row))
            for cell, ending in zip(cells, endings, strict=True):
                if cell.point:
                    cell.key = keys.take(start + ending, cell.point)
            row_keys.append(start)
            body.append([replace(cell, strong=True) for cell in cells] if strong(row) else cells)

        words = {cell.text for cells in body for cell in cells if cell.number is None}
        stated = [note for note in notes if note]
        words.update(note.text for note in stated if isinstance(note, Caution))
        if explained := terms_note("\n".join([title, *(column.flat_head() for column in shown), *words]), self.terms):
            stated.append(Caution(explained))
        cautions = [note for note in stated if isinstance(note, Caution)]
        records = _records(*(csv or LongForm(rows, columns)), keys.of_point)
        if csv is None:
            _add_marks(records, body)
        totals = {index for index, row in enumerate(rows) if total(row)}
        apart = {index for index, row in enumerate(rows) if strong(row)}
        apart |= {index for index in totals if body[index][0].text != body[index - 1][0].text}
        return Table(
            name=name,
            title=title,
            columns=shown,
            rows=body,
            row_keys=row_keys,
            rules=frozenset(_group_starts(shown, body) | apart) - {0},
            totals=frozenset(totals),
            banner=banner,
            records=records,
            notes=[note.text if isinstance(note, Caution) else note for note in stated],
            caption=[caution.text for caution in cautions],
            warnings=list(warnings),
            unequal_tuning=dict(pair for caution in cautions for pair in caution.unequal_tuning),
            terminal=terminal,
            sortable=sortable,
            bare=self.bare,
        )


def key_of(name: str, *values: str) -> str:
    """A trace key, such as `table4/nips/Sentence`."""
    return "/".join([name, *map(slug, filter(None, values))])


def heading(axis: str) -> str:
    """An axis's name as a CSV has it."""
    return axis.removeprefix("@")


def is_bare_value(label: str) -> bool:
    """Whether a label says nothing without the name of its axis, as `2` and `true` do not."""
    return bool(_BARE_VALUE.fullmatch(label))


def p_cell(value: float, point: Point | None = None) -> Cell:
    """A p-value, to three decimals. One that is significant is never rounded up to the level itself."""
    if math.isnan(value):
        return Cell(MISSING)
    text = f"{max(value, 0.001):.3f}"
    return Cell(f"<{text}" if value < 0.0005 or value < ALPHA <= float(text) else text, value, point)


def terms_note(text: str, terms: Mapping[str, str]) -> str:
    """What each abbreviation in a text stands for."""
    used = [term for term in terms if re.search(rf"(?<![\w-]){re.escape(term)}(?![\w-])", text)]
    return "; ".join(f"{term}: {terms[term].rstrip('.')}" for term in used) + "." if used else ""


def axis_field(axis: str, taken: Container[str]) -> str:
    """An axis's name in a CSV. It gets a prefix if one of the other columns has that name."""
    return f"axis_{axis}" if axis in taken else axis
