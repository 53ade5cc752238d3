"""Excel workbooks, through openpyxl. Cells come out as a CSV file would hold them."""

import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from sentlm.errors import InputError
from sentlm.text.delimited import HEADER_WITHIN, column_key, distinct_keys
from sentlm.text.lines import fault, open_bytes, refuse_stand_in

ENDINGS = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 1 << 30
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)["']""")


@dataclass(frozen=True, repr=False)
class _NotText:
    """A date, or an error such as #NAME?. Excel makes both out of text, so no reader may take them for it."""

    shown: str

    def __repr__(self) -> str:
        return self.shown


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, held in memory."""

    path: Path
    name: str
    rows: list[tuple[int, list[Any]]]
    """The rows that are not empty, with their numbers."""

    def header(self, fits: Callable[[list[str]], bool]) -> int | None:
        """The index in `rows` of the first row near the top whose `column_key`s satisfy `fits`."""
        top = [[column_key(str(cell)) for cell in cells] for _, cells in self.rows[:HEADER_WITHIN]]
        for index, (keys, below) in enumerate(zip_longest(top, top[1:], fillvalue=())):
            # In a header of two rows, some names are merged down, and the lower row has the others.
            continues = any(key and key == lower for key, lower in zip(keys, below, strict=False))
            if fits(list(keys)) and not (continues and fits(list(below))):
                return index
        return None

    def rows_under(self, header: int) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row below the header, by the names of its columns, with its position for `fault`."""
        line, cells = self.rows[header]
        names = [str(cell) for cell in cells]
        keys = distinct_keys(self.path, self.where(line), names)
        for line, cells in self.rows[header + 1 :]:
            if [column_key(str(cell)) for cell in cells] != keys:  # the header again
                named = zip_longest(names, cells, fillvalue="")
                yield self.where(line), {name: cell for name, cell in named if name}

    @property
    def width(self) -> int:
        return max(len(cells) for _, cells in self.rows)

    def full_rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each row with a cell for every column, after its position for `fault`."""
        width = self.width
        return ((self.where(line), cells + [""] * (width - len(cells))) for line, cells in self.rows)

    def where(self, line: int) -> str:
        """A row's position, as an error shows it."""
        return f"sheet {self.name}, row {line}"


def _value(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return _NotText(f"the error {cell.value}")
    if not isinstance(cell.value, str | int | float):
        return _NotText(f"the date or time {cell.value}")
    return unescape(str(cell.value)).strip()


def _fill_merged(rows: list[tuple[int, list[Any]]], worksheet: Any) -> None:
    """Gives a merged cell's value to each row that it spans. Across columns it stays in the first, as a title must."""
    from openpyxl.utils import column_index_from_string

    with worksheet._get_source() as source:  # openpyxl lists merged cells only where it loads every cell's style too
        ranges = _MERGED.findall(source.read())
    lines = [line for line, _ in rows]
    for letters, top, bottom in ranges:
        column = column_index_from_string(letters.decode()) - 1
        spanned = rows[bisect_left(lines, int(top)) : bisect_right(lines, int(bottom))]
        if spanned and spanned[0][0] == int(top) and column < len(spanned[0][1]):
            for _, cells in spanned[1:]:
                cells.extend([""] * (column + 1 - len(cells)))
                cells[column] = spanned[0][1][column]


def _sheet(path: Path, worksheet: Any) -> Sheet:
    worksheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    rows = []
    for line, row in enumerate(worksheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            rows.append((line, cells))
    _fill_merged(rows, worksheet)
    return Sheet(path, worksheet.title, rows)


def read_sheets(path: Path) -> list[Sheet]:
    """The sheets that are neither hidden nor empty. A formula gives the value that was saved with it."""
    import openpyxl

    with open_bytes(path) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions that openpyxl does not know
        head = stream.read(200)
        if not head.startswith(b"PK"):
            refuse_stand_in(path, head)
        try:
            if sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                raise fault(path, None, f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Save the sheet as CSV.")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = [_sheet(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
        except InputError:
            raise
        except Exception as error:  # a damaged workbook raises nearly anything
            cause = f"this is no Excel workbook, or it is damaged ({error}). Save it again, or save the sheet as CSV."
            raise fault(path, None, cause) from None
    return [sheet for sheet in sheets if sheet.rows]
