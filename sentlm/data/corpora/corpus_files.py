"""Finds and reads the files of a corpus for the decoder and the encoders that sentlm trains."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from sentlm.data import saved_datasets
from sentlm.text import (
    column_key,
    fault,
    find_header,
    read_jsonl,
    read_lines,
    read_parquet,
    rows_under,
    tidy,
    workbooks,
)

_FORMATS = {
    **dict.fromkeys((".txt", ".text", ".tokens", ".raw"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys(workbooks.ENDINGS, "workbook"),
    ".parquet": "parquet",
    ".arrow": "arrow",
}
RECORDS = ("jsonl", "parquet", "arrow")
"""The formats that `read_records` reads."""
_READABLE = {
    "sentences": ("text", "jsonl", "table", "parquet"),
    "triples": ("jsonl", "table", "parquet"),
    "sts": ("jsonl", "table", "parquet"),
    "structured": ("text", "jsonl", "markdown", "parquet"),
}
_NOT_DATA = ("readme", "license", "licence", "dataset_info", "__macosx")


def format_of(name: str | Path) -> str | None:
    """A value of `_FORMATS`, by a file's ending, with or without `.gz`."""
    return _FORMATS.get(PurePosixPath(str(name).lower().removesuffix(".gz")).suffix)


def data_files(names: Iterable[str], task: str, pattern: str | None) -> list[str]:
    """Those of a folder's relative paths that match the pattern or, without one, that look like data for the task."""
    shown = (name for name in names if not any(part.startswith(".") for part in name.split("/")))
    if pattern:
        return sorted(name for name in shown if fnmatchcase(name, pattern))
    return sorted(
        name
        for name in shown
        if format_of(name) in _READABLE[task]
        and not any(part.lower().startswith(_NOT_DATA) for part in name.split("/"))
    )


def files_at(path: Path, task: str, pattern: str | None) -> list[Path]:
    """A file itself, or the data files in and below a folder, in the order of their names."""
    if path.is_file():
        return [path]
    if saved_datasets.is_saved(path / "train") and not pattern:
        path /= "train"
    if saved_datasets.is_saved(path) and not pattern:
        return sorted(path.glob(saved_datasets.SHARDS))
    names = (each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file())
    return [path / name for name in data_files(names, task, pattern)]


def read_records(path: Path) -> Iterator[tuple[int | str, dict[str, Any]]]:
    """The objects of a JSON Lines, Parquet or Arrow file, each with its place for `fault`."""
    if format_of(path) == "parquet":
        return ((f"row {number}", row) for number, row in read_parquet(path))
    if format_of(path) == "arrow":
        return saved_datasets.read(path)[0]
    return read_jsonl(path)


def _workbook_rows(
    path: Path, fits: Callable[[list[str]], bool], expected: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    found = [(sheet, header) for sheet in workbooks.read_sheets(path) if (header := sheet.header(fits)) is not None]
    if len(found) != 1:
        raise fault(path, None, f"one sheet must have the columns {expected}, and {len(found)} do.")
    sheet, header = found[0]
    return sheet.rows_under(header)


def read_columns(path: Path, choices: Sequence[Sequence[str]]) -> Iterator[tuple[int | str, list[Any]]]:
    """From each row of a table, JSON Lines or Parquet, the first set of columns among `choices` that it has."""

    def among(keys: Iterable[str]) -> list[str] | None:
        named = {column_key(key): key for key in keys}
        for choice in choices:
            if all(column_key(name) in named for name in choice):
                return [named[column_key(name)] for name in choice]
        return None

    expected = " or ".join(",".join(choice) for choice in choices)
    rows: Iterable[tuple[int | str, dict[str, Any]]]
    if format_of(path) in RECORDS:
        rows = read_records(path)
    elif format_of(path) == "workbook":
        rows = _workbook_rows(path, lambda keys: among(keys) is not None, expected)
    elif header := find_header(path, lambda keys: among(keys) is not None):
        rows = rows_under(path, header)
    elif any(line.strip() for _, line in read_lines(path)):
        raise fault(path, 1, f"found no header with the columns {expected}. Add one as the first row.")
    else:
        return
    columns: list[str] | None = None
    for place, row in rows:
        if columns is None or any(name not in row for name in columns):
            columns = among(row)
        if columns is None:
            raise fault(path, place, f"expected {expected}, and found {', '.join(row) or 'nothing'}. Rename the keys.")
        yield place, [row[name] for name in columns]


def text_of(path: Path, place: int | str, value: Any) -> str:
    """A cell as tidy text. Null is empty."""
    if value is not None and not isinstance(value, str):
        raise fault(path, place, f"expected text, and found {repr(value)[:60]}. Mend or remove it.")
    text = tidy(value or "")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise fault(path, place, "the text has half of a \\u surrogate pair. Mend or remove it.") from None
    return text


def read_sentences(paths: Iterable[Path], column: str | None = None) -> Iterator[str]:
    """Each line or row that is not empty. Only a tab-separated table or a workbook is held in memory."""
    for path in paths:
        if format_of(path) in (*RECORDS, "table", "workbook"):
            rows = read_columns(path, [[column]] if column else [["text"], ["sentence"]])
            yield from filter(None, (text_of(path, place, value) for place, (value,) in rows))
        else:
            yield from filter(None, (tidy(line) for _, line in read_lines(path)))
