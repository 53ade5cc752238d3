"""Helpers on a file's lines, for the layouts that have no header."""

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sentlm.text import read_lines

SAMPLE_LINES = 400

NumberedLine = tuple[int, str]


def is_empty(line: NumberedLine) -> bool:
    return not line[1].strip()


def has_full_stop(line: str) -> bool:
    return line.rstrip().rstrip(" \"')]”").endswith((".", "?", "!"))


def filled_lines(path: Path, encoding: str | None) -> Iterator[NumberedLine]:
    """The lines that are not empty, with their numbers."""
    return itertools.filterfalse(is_empty, read_lines(path, encoding))


def first_lines(path: Path, encoding: str | None) -> list[str]:
    """The sample of lines from which a layout is detected."""
    return [line for _, line in itertools.islice(filled_lines(path, encoding), SAMPLE_LINES)]


def blocks_of(lines: Iterator[NumberedLine]) -> Iterator[list[NumberedLine]]:
    """The runs of lines between empty lines."""
    return (list(block) for empty, block in itertools.groupby(lines, is_empty) if not empty)


def most(lines: Iterable[str], holds: Callable[[str], object]) -> bool:
    """Whether something holds for half or more of the first lines."""
    answers = [bool(holds(line)) for line in itertools.islice(lines, SAMPLE_LINES)]
    return any(answers) and sum(answers) * 2 >= len(answers)


def cells_of(line: str, delimiter: str) -> list[str]:
    """One line's cells, as a spreadsheet would read them."""
    if delimiter == "\t":
        return line.split("\t")
    return next(csv.reader([line[:100_000].replace("\r", " ")], delimiter=delimiter))
