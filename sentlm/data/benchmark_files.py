"""The files of benchmarks such as SentEval and the STS benchmark, whose columns have fixed positions."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sentlm import text
from sentlm.errors import InputError
from sentlm.text import fault
from sentlm.text.tables import BINARY_FORMATS, format_of
from sentlm.utils.wording import counted


def read_by_position(
    path: Path, positions: Mapping[str, int], *, fields: int = 0, encoding: str | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of a benchmark's own file, which has tabs, no header and no quoting.

    `positions` gives each column's index from 0. A line needs all of those, and at least `fields` fields.
    """
    needed = max(fields, max(positions.values()) + 1)
    for line, cells in text.read_rows(path, quoting=False, encoding=encoding):
        if len(cells) < needed:
            raise wrong_count(path, line, len(cells), f"{needed} or more")
        yield line, {name: cells[index] for name, index in positions.items()}


def wrong_count(path: Path, line: int, count: int, expected: str) -> InputError:
    """The error for a line with another number of tab-separated fields than its format has."""
    cause = f"found {counted(count, 'tab-separated field')}, expected {expected}."
    return fault(path, line, f"{cause} Mend the line or get the file again.")


def read_sts_benchmark(path: Path, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """The pairs in one of the STS benchmark's own files. A line starts with a genre, a file, a year and an id."""
    return read_by_position(path, {"sentence1": 5, "sentence2": 6, "score": 4}, encoding=encoding)


def is_sts_benchmark(path: Path, encoding: str | None = None) -> bool:
    """Whether a file's first line is that of the STS benchmark's files, which end in .csv but have tabs."""
    if format_of(path) in ("jsonl", *BINARY_FORMATS):
        return False
    _, cells = next(text.read_rows(path, quoting=False, encoding=encoding), (0, []))
    return len(cells) >= 7 and (text.number(cells[4]) is not None or text.is_absent(cells[4]))
