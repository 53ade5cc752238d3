"""What a table's cell spells: a number, or a list."""

import ast
import io
import json
import math
import re
import tokenize
import unicodedata
import warnings
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, TypeVar

_NO_VALUE = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none")
_LIST = re.compile(r"""\[\s*(['"].*|[\d.,\s-]*)\]|\((['"]).*\2(,|,\s*['"].*['"])\)""", re.DOTALL)
_NUMPY_OBJECTS = re.compile(r"array\(\[.*\)|\[np\.\w+\(.*\]", re.DOTALL)
_NUMPY_NUMBERS = re.compile(r"\[\s*[\d.-]+(\s+[\d.-]+)+\s*\]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Key = TypeVar("Key")


class UnreadableNumber(ValueError):
    """The cell under `key` is no number, or could be either of two. The message is the remedy."""

    def __init__(self, key: Any, remedy: str) -> None:
        super().__init__(remedy)
        self.key = key


class PrintedByNumpy(ValueError):
    """A cell holds an array as numpy prints it. numpy cuts long ones short, so they are never read."""

    def __init__(self) -> None:
        super().__init__("numpy printed this array. Call `.tolist()` on each cell before saving the table")


def names_a_total(cell: str) -> bool:
    """Whether a cell is what a spreadsheet has beside the sums in its last row."""
    return bool(re.fullmatch(r"(grand )?(totals?|sum):?", cell.strip(), re.IGNORECASE))


def is_absent(value: Any) -> bool:
    """Whether a cell that should hold a number is empty, or says that there is none."""
    return value is None or str(value).strip().lower() in _NO_VALUE


def number(value: Any) -> float | None:
    """A finite number, which may have a decimal comma or a typeset minus. None for anything else."""
    if isinstance(value, str):
        value = value.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return parsed if math.isfinite(parsed) else None


def _plain_digits(cell: str) -> str:
    """A number without typeset signs and digits, and without spaces between its thousands."""
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return cell.replace(" ", "") if _SPACED_THOUSANDS.fullmatch(cell) else cell


def _refuse_thousands_points(cells: Mapping[Key, str]) -> None:
    """Beside 850, the cell 1.100 may be 1100: a program that writes three decimals there would write 850.000."""
    with_point = {key: cell for key, cell in cells.items() if "." in cell}
    has_hundreds = any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells.values())
    if with_point and has_hundreds and all(_EITHER.fullmatch(cell.replace(".", ",")) for cell in with_point.values()):
        remedy = "Its point may mark decimals or thousands. Write thousands without it, or give it a fourth decimal."
        raise UnreadableNumber(next(iter(with_point)), remedy)


def column_of_numbers(cells: Mapping[Key, str]) -> dict[Key, float]:
    """The number in each of a column's cells, which together show whether a comma marks decimals or thousands."""
    cells = {key: _plain_digits(cell) for key, cell in cells.items()}
    _refuse_thousands_points(cells)
    with_comma = {key: cell for key, cell in cells.items() if "," in cell}
    has_point = any("." in cell for cell in cells.values())
    if with_comma and not has_point and all(map(_EITHER.fullmatch, with_comma.values())):
        remedy = "Its comma may mark decimals or thousands. Write a point, or no comma."
        raise UnreadableNumber(next(iter(with_comma)), remedy)
    comma = "" if all(map(_THOUSANDS.fullmatch, with_comma.values())) else "," if has_point else "."
    numbers = {}
    for key, cell in cells.items():
        try:
            numbers[key] = float(cell.replace(",", comma))
        except ValueError:
            raise UnreadableNumber(key, "Write a number as the rest of its column does, or leave it empty.") from None
    return numbers


def list_in(cell: str) -> list[Any] | None:
    """The list that a cell spells, in JSON or as pandas writes it. None if it is plain text.

    Raises `ValueError` for a cell that starts and ends like a list and is none.
    """
    cell = cell.strip()
    if _NUMPY_OBJECTS.fullmatch(cell) or _NUMPY_NUMBERS.fullmatch(cell):
        raise PrintedByNumpy
    if not _LIST.fullmatch(cell):
        return None
    try:
        return list(json.loads(cell))
    except (ValueError, RecursionError):
        return _python_list(cell)


def _python_list(cell: str) -> list[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tokens = tokenize.generate_tokens(io.StringIO(cell).readline)
            kinds = [token.type for token in tokens if token.type != tokenize.NL]
            # Python would read numpy's ['a' 'b'] as the one string 'ab'.
            if (tokenize.STRING, tokenize.STRING) in pairwise(kinds):
                raise PrintedByNumpy
            return list(ast.literal_eval(cell))
    except (SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError):
        raise ValueError("this is not a list") from None
