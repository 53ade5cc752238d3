"""The row reader: rows with named columns, from a file in any table format.

Datasets, corpora, local MTEB tasks and leaderboards all read through it.
A new format is a function and a row of `_READERS`.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm import text
from sentlm.errors import InputError
from sentlm.text import fault, saved_datasets, workbooks
from sentlm.utils.wording import counted

Rows = Iterator[tuple[int | str, dict[str, Any]]]
"""Each row by the names of its columns, after its line or another position that `fault` can show."""
Cells = Iterable[tuple[int | str, list[Any]]]
"""Each row as a list, after its position."""

_SAMPLE_ROWS = 400

_FORMATS = {
    **dict.fromkeys((".txt", ".text", ".tokens", ".raw"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys(workbooks.ENDINGS, "workbook"),
    ".parquet": "parquet",
    ".arrow": "arrow",
}
"""The format of each file ending. These names are part of a corpus's identity."""
BINARY_FORMATS = ("parquet", "arrow", "workbook")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table. Only delimited files and workbooks have a header to look for."""

    is_header: Callable[[list[str]], bool] = any
    """Whether a row, given as `column_key`s, has the columns that the caller needs."""
    remedy: str | Callable[[list[list[Any]]], str] = "Add one as the first row."
    """What to tell the user if no row has them, or a function that says it for the table's first rows."""
    by_position: bool = False
    """Whether there is no header to look for. The columns are then named "1", "2" and so on."""
    encoding: str | None = None


@dataclass(frozen=True)
class Table:
    """A file's rows, which can be iterated once."""

    rows: Rows
    class_names: Mapping[str, list[str]] = field(default_factory=dict)
    """For each column of class numbers, the names that the `datasets` library recorded."""


def ending(path: Path) -> str:
    """A file's ending, in lower case and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(name: str | Path) -> str | None:
    """The format that a file's ending stands for, or None for an unknown ending."""
    return _FORMATS.get(ending(Path(name)))


def read_table(path: Path, options: TableOptions, file_format: str | None = None) -> Table:
    """The rows of a file in this format, or else in that of its ending. Any other text is read as delimited."""
    return _READERS.get(file_format or format_of(path), _delimited)(path, options)


def _numbered(rows: Iterable[dict[str, Any]]) -> Rows:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _jsonl(path: Path, options: TableOptions) -> Table:
    if ending(path) == ".json" and text.is_one_json_value(path, options.encoding):
        return json_table(path, text.read_json(path, options.encoding), options)
    return Table(text.read_jsonl(path, options.encoding))


def json_rows(value: Any) -> list[Any] | None:
    """The rows of a JSON value that is a table, in any of the forms that pandas writes. None for any other value."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if isinstance(rows := value.get("data"), list) and all(isinstance(row, list | dict) for row in rows):
        names = value.get("columns")
        if isinstance(names, list) and all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        return rows
    members = list(value.values())
    if not (members and all(isinstance(member, dict) for member in members)):
        return None
    if all(map(str.isdecimal, value)):
        return members
    if all(member.keys() == members[0].keys() for member in members) and all(map(str.isdecimal, members[0])):
        return [{name: column[index] for name, column in value.items()} for index in members[0]]
    return None


def json_table(path: Path, value: Any, options: TableOptions, noun: str = "item") -> Table:
    """The rows of a JSON value: objects, or lists that are read by position. Any other value is one row."""
    rows = json_rows(value)
    numbered = [(f"{noun} {number}", row) for number, row in enumerate([value] if rows is None else rows, 1)]
    if numbered and all(isinstance(row, list) for _, row in numbered):
        if not options.by_position:
            raise no_header(path, numbered, options)
        return Table(_by_position(path, numbered))
    for where, row in numbered:
        if not isinstance(row, dict):
            raise fault(path, where, "this must be a JSON object. Mend or remove it.")
    return Table(iter(numbered))


def _by_position(path: Path, rows: Cells) -> Rows:
    """Each row by the positions of its cells, from 1. All must be as wide, or else a cell has shifted the others."""
    rows = iter(rows)
    top = list(itertools.islice(rows, _SAMPLE_ROWS))
    widths = Counter(len(cells) for _, cells in top)
    width = max(widths, key=widths.__getitem__, default=0)
    for where, cells in itertools.chain(top, rows):
        if len(cells) < width or any(cell != "" for cell in cells[width:]):
            cause = f"this row has {counted(len(cells), 'cell')}, and the others have {width}."
            remedy = "Remove it if it is a title or a note, and put quotes round any cell that holds the delimiter."
            raise fault(path, where, f"{cause} {remedy}")
        yield where, {str(position): cell for position, cell in enumerate(cells[:width], 1)}


def _parquet(path: Path, options: TableOptions) -> Table:
    return Table(_numbered(text.read_parquet(path)), text.parquet_label_names(path))


def _arrow(path: Path, options: TableOptions) -> Table:
    rows, class_names = saved_datasets.read(path)
    return Table(_numbered(rows), class_names)


def _delimited(path: Path, options: TableOptions) -> Table:
    if options.by_position:
        return Table(_by_position(path, text.rows_without_header(path, options.encoding)))
    if header := text.find_header(path, options.is_header, options.encoding):
        return Table(text.rows_under(path, header))
    if top := first_cells(path, options.encoding):
        raise no_header(path, top, options)
    return Table(iter(()))


def first_cells(path: Path, encoding: str | None) -> list[tuple[int, list[str]]]:
    """The first rows of a text file, for a message. Where its quotes are broken, each line is one cell."""
    try:
        return list(itertools.islice(text.rows_without_header(path, encoding), _SAMPLE_ROWS))
    except InputError:
        lines = itertools.islice(text.read_lines(path, encoding), _SAMPLE_ROWS)
        return [(number, [line]) for number, line in lines if line.strip()]


def no_header(path: Path, rows: Cells, options: TableOptions) -> InputError:
    """The error for a table in which no row has the columns that are needed."""
    top = list(itertools.islice(rows, _SAMPLE_ROWS))
    where, first = top[0]
    shown = ", ".join(repr(cell) if len(str(cell)) <= 60 else repr(f"{str(cell)[:57]}...") for cell in first[:12])
    remedy = options.remedy if isinstance(options.remedy, str) else options.remedy([cells for _, cells in top])
    return fault(path, where, f"found no usable header; the table starts {shown}. {remedy}")


def _workbook(path: Path, options: TableOptions) -> Table:
    return read_one_sheet(path, workbooks.read_sheets(path), options)


def read_one_sheet(path: Path, sheets: list[workbooks.Sheet], options: TableOptions) -> Table:
    """The rows of the only one of these sheets that has the columns."""
    chosen = [sheet for sheet in sheets if has_columns(sheet, options)] or sheets[:1]
    if not chosen:
        return Table(iter(()))
    if len(chosen) > 1:
        names = ", ".join(sheet.name for sheet in chosen)
        remedy = "Hide the others, or save the right one as CSV."
        raise fault(path, None, f"several sheets could hold the data ({names}). {remedy}")
    [sheet] = chosen
    if options.by_position:
        return Table(_by_position(path, sheet.full_rows()))
    header = sheet.header(options.is_header)
    if header is None:
        raise no_header(path, sheet.full_rows(), options)
    return Table(sheet.rows_under(header))


def has_columns(sheet: workbooks.Sheet, options: TableOptions) -> bool:
    """Whether a sheet has the header that is needed or, if there is to be none, enough columns."""
    if options.by_position:
        return options.is_header([str(position) for position in range(1, sheet.width + 1)])
    return sheet.header(options.is_header) is not None


_READERS: dict[str | None, Callable[[Path, TableOptions], Table]] = {
    "jsonl": _jsonl,
    "table": _delimited,
    "parquet": _parquet,
    "arrow": _arrow,
    "workbook": _workbook,
}


def is_table(path: Path) -> bool:
    """Whether a file's ending is that of a table format."""
    return format_of(path) in _READERS
