"""Excel workbooks, through openpyxl. Cells come out as a CSV file would hold them."""

import warnings
import zipfile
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
        for index, (_, cells) in enumerate(self.rows[:HEADER_WITHIN]):
            if fits([column_key(str(cell)) for cell in cells]):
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


def _sheet(path: Path, worksheet: Any) -> Sheet:
    worksheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    rows = []
    for line, row in enumerate(worksheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            rows.append((line, cells))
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
