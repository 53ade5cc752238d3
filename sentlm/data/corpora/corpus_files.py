"""Finds and reads the files of a corpus for the decoder and the encoders that sentlm trains."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from sentlm.data.corpora.corpus_spec import CorpusSpec
from sentlm.errors import MissingInput
from sentlm.text import column_key, fault, read_lines, saved_datasets, tables, tidy
from sentlm.text.tables import format_of

_READABLE = {
    "sentences": ("text", "jsonl", "table", "parquet"),
    "triples": ("jsonl", "table", "parquet"),
    "sts": ("jsonl", "table", "parquet"),
    "structured": ("text", "jsonl", "markdown", "parquet"),
}
_NOT_DATA = ("readme", "license", "licence", "dataset_info", "__macosx")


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
    names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
    files = [path / name for name in data_files(names, task, pattern)]
    if files and not pattern and "table" in _READABLE[task]:
        _refuse_unread_workbook([path / name for name in data_files(names, task, "*.xls[xm]")], files)
    return files


def _refuse_unread_workbook(workbooks: list[Path], files: list[Path]) -> None:
    """A workbook is passed over only beside a file of its name, which was probably saved from it."""
    stems = {file.with_suffix("") for file in files}
    for workbook in workbooks:
        if workbook.with_suffix("") not in stems and not workbook.name.startswith("~"):  # ~ marks Excel's lock file
            remedy = "Choose the files to read with `files`, or move it away."
            raise fault(workbook, None, f"this workbook would be left out of the corpus. {remedy}")


def choose_files(spec: CorpusSpec, names: list[str]) -> list[str]:
    """A hub dataset's files that `files` matches, or else its training split. Parquet, where it has two formats."""
    files = data_files(names, spec.task, spec.files)
    if not spec.files:
        files = [name for name in files if "train" in name] or files
    files = [name for name in files if format_of(name) == "parquet"] or files
    if files and (spec.files or len({PurePosixPath(name).parent for name in files}) == 1):
        return files
    if files:
        cause = "several sets of files"
    else:
        cause = f"no file that matches {spec.files}" if spec.files else "no data files"
    shown = ", ".join((files or names)[:8]) + (", ..." if len(files or names) > 8 else "")
    raise MissingInput(
        f"cannot download {spec.hub}, since it has {cause} ({shown}). Choose with `files`. "
        "A dataset that is built by a script may have its files at `revision: refs/convert/parquet`."
    )


def read_columns(
    path: Path, choices: Sequence[Sequence[str]], encoding: str | None
) -> Iterator[tuple[int | str, list[Any]]]:
    """From each row of a table, the cells of the first set of columns among `choices` that it has."""

    def among(keys: Iterable[str]) -> list[str] | None:
        named = {column_key(key): key for key in keys}
        for choice in choices:
            if all(column_key(name) in named for name in choice):
                return [named[column_key(name)] for name in choice]
        return None

    expected = " or ".join(",".join(choice) for choice in choices)
    options = tables.TableOptions(
        is_header=lambda keys: among(keys) is not None,
        remedy=f"Add a header with the columns {expected}.",
        encoding=encoding,
    )
    columns: list[str] | None = None
    for where, row in tables.read_table(path, options).rows:
        if columns is None or any(name not in row for name in columns):
            columns = among(row)
        if columns is None:
            raise fault(path, where, f"expected {expected}, and found {', '.join(row) or 'nothing'}. Rename the keys.")
        yield where, [row[name] for name in columns]


def text_of(path: Path, where: int | str, value: Any) -> str:
    """A cell as tidy text. Null is empty."""
    if value is not None and not isinstance(value, str):
        raise fault(path, where, f"expected text, and found {repr(value)[:60]}. Mend or remove it.")
    text = tidy(value or "")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise fault(path, where, "the text has half of a \\u surrogate pair. Mend or remove it.") from None
    return text


def read_sentences(paths: Iterable[Path], column: str | None = None, encoding: str | None = None) -> Iterator[str]:
    """Each line or row that is not empty. Only a workbook or a JSON array is held in memory."""
    for path in paths:
        if tables.is_table(path):
            rows = read_columns(path, [[column]] if column else [["text"], ["sentence"]], encoding)
            yield from filter(None, (text_of(path, where, value) for where, (value,) in rows))
        else:
            yield from filter(None, (tidy(line) for _, line in read_lines(path, encoding)))
