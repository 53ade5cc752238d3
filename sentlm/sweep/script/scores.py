"""Reads the rows of scores that a command's program gave, in a file or in its output."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sentlm.errors import InputError
from sentlm.sweep.metrics import as_numbers, flat
from sentlm.sweep.script.rows import Row
from sentlm.text import read_jsonl
from sentlm.text.tables import TableOptions, ending, read_table
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted

MAX_METRICS_BYTES = 8 << 20
MAX_LOG_BYTES = 64 << 20
"""For a file with a row for each step."""
_LOG_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson")
_REMEDY = 'It must write JSON, such as {"dev_f1": 0.8}, or CSV or JSON Lines, to {metrics} or to `metrics_file`.'
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class BadScores(InputError):
    """A program has not given what it should."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(remedy)
        self.what = what
        """What it did, as the words after its name."""


def is_log(path: Path) -> bool:
    """Whether a file's name says that it has rows."""
    return ending(path) in _LOG_ENDINGS


def _number(text: str) -> int | float | None:
    """The number in a text, which may be NaN or infinite."""
    if re.fullmatch(r"[-+]?\d{1,18}", text):
        return int(text)
    with contextlib.suppress(ValueError):
        return None if "_" in text else float(text)
    return None


def _table_rows(path: Path) -> list[Row]:
    """The rows of a delimited file, with their numbers as numbers and without their empty cells."""
    rows: list[Row] = []
    for _, row in read_table(path, TableOptions(), "table").rows:
        cells = {name.strip(): cell.strip() for name, cell in row.items() if cell.strip()}
        rows.append({name: cell if (number := _number(cell)) is None else number for name, cell in cells.items()})
    return rows


def _json_rows(path: Path, content: bytes) -> list[Any]:
    try:
        whole = json.loads(content)
    except (ValueError, RecursionError) as error:
        if "Extra data" not in str(error):
            raise BadScores("wrote metrics that are not JSON", f"{error}. {_REMEDY}") from None
        return [flat(row) for _, row in read_jsonl(path)]
    if isinstance(whole, list):
        return [flat(row) if isinstance(row, dict) else row for row in whole]
    if len(content) > MAX_METRICS_BYTES:
        raise BadScores(f"wrote more than {MAX_METRICS_BYTES >> 20} MB of metrics", _REMEDY)
    return [whole]


def rows_in_file(path: Path) -> list[Row]:
    """The rows of a file of metrics, of which there is at least one. A JSON object is one row, as it is."""
    if not path.is_file():
        raise BadScores("wrote no metrics", _REMEDY)
    if path.stat().st_size > MAX_LOG_BYTES:
        raise BadScores(f"wrote more than {MAX_LOG_BYTES >> 20} MB of metrics", _REMEDY)
    content = path.read_bytes()
    is_json = content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"["))
    try:
        rows = _json_rows(path, content) if is_json else _table_rows(path)
    except BadScores:
        raise
    except InputError as error:
        raise BadScores("wrote metrics that cannot be read", str(error)) from None
    has_numbers = is_json or any(as_numbers(row) for row in rows)
    if not has_numbers or not all(isinstance(row, dict) for row in rows) or not any(rows):
        raise BadScores("wrote no named metrics", _REMEDY)
    return [row for row in rows if row]


def redact_file(path: Path) -> None:
    """Take the secrets out of a file that a program wrote, if there is one."""
    with contextlib.suppress(OSError, UnicodeError):
        if path.stat().st_size <= MAX_LOG_BYTES and (clean := redacted(text := path.read_text())) != text:
            atomic.write(path, clean.encode())


class PrintedScores:
    """Gathers the scores in a program's output. Each line that has some is a row."""

    def __init__(self, patterns: Mapping[str, str], path: Path) -> None:
        """`path` carries the rows over to an attempt that goes on from this one's checkpoint."""
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._path = path
        self._rows: list[dict[str, str]] = []
        for line in (atomic.read(str(path)) or b"").splitlines():
            with contextlib.suppress(ValueError):  # a kill may have cut one short
                self._rows.append(json.loads(line))
        self._saved = len(self._rows)

    def read_line(self, line: str) -> None:
        line, row = _COLOUR.sub("", line.rstrip("\n")), {}
        for name, pattern in self._patterns.items():
            for match in pattern.finditer(line):
                if (text := match[name if name in pattern.groupindex else 1]) is not None:
                    row[name] = text
        if row:
            self._rows.append(row)

    def save(self) -> None:
        """Append the new rows to the file."""
        if new := self._rows[self._saved :]:
            with contextlib.suppress(OSError), self._path.open("a") as stream:
                stream.writelines(f"\n{json.dumps(row)}" for row in new)
                self._saved += len(new)

    def rows(self) -> list[Row]:
        """The rows, with their numbers as numbers. Every pattern must have matched."""
        for name, pattern in self._patterns.items():
            if not any(name in row for row in self._rows):
                remedy = f"No line of its output matches {pattern.pattern}. Correct `metrics_pattern`."
                raise BadScores(f"printed no {name}", remedy)
        return [{name: self._as_number(name, text) for name, text in row.items()} for row in self._rows]

    def _as_number(self, name: str, text: str) -> int | float:
        number = _number(text.strip().rstrip("%.,;"))
        if number is None:
            remedy = f"The group in {self._patterns[name].pattern} took {text!r:.60}. Correct `metrics_pattern`."
            raise BadScores(f"printed a {name} that is no number", remedy)
        return number
