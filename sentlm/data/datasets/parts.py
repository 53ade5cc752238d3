"""Files in named parts, as a workbook's sheets and a JSON object's lists are: which to read, and the split of each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sentlm.data.datasets import columns
from sentlm.data.datasets.discovery import SPLIT_WORDS, UNSPLIT, split_named
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.errors import unknown
from sentlm.text import column_key, fault, tables
from sentlm.text.workbooks import read_sheets

ReadTable = Callable[[tables.Table], Iterator[Document]]


class _Part(NamedTuple):
    name: str
    has_columns: bool
    """Whether it has those that the task needs."""
    table: Callable[[], tables.Table]

    @property
    def split(self) -> str:
        return SPLIT_WORDS.get(self.name.strip().lower()) or split_named(self.name)


def _named(path: Path, parts: Sequence[_Part], names: list[str], noun: str) -> list[_Part]:
    valid = [part.name for part in parts]
    for name in names:
        if name not in valid:
            raise fault(path, None, str(unknown(noun, name, valid)))
    return [part for part in parts if part.name in names]


def _named_after_splits(path: Path, parts: Sequence[_Part], noun: str) -> list[_Part]:
    """The parts that are the splits, or none unless there are several. Any other part with data is refused."""
    by_split: dict[str, list[_Part]] = {}
    for part in parts:
        if part.name.strip().lower() in SPLIT_WORDS:
            by_split.setdefault(part.split, []).append(part)
    for part in sorted(parts, key=lambda part: (not part.has_columns, len(part.name))):
        if part.split != UNSPLIT:
            by_split.setdefault(part.split, [part])
    names = [part.name for part in parts if part in by_split.get(part.split, ())]
    if len(names) < 2:
        return []
    for part in parts:
        if part.name not in names and (part.has_columns or part.split != UNSPLIT):
            raise fault(
                path,
                None,
                f"the {noun} {part.name!r} seems to hold data, and would be left out. If that is meant, write "
                f"`sheet: [{', '.join(names)}]`. To read it too, add it to that list. It is then trained on, unless "
                "its name has the word dev or test.",
            )
    return [part for part in parts if part.name in names]


def _chosen(path: Path, parts: Sequence[_Part], options: Options, noun: str) -> list[_Part]:
    """The parts that `sheet` names, those named after splits, or else the only one that has the columns."""
    if options.sheet:
        return _named(path, parts, options.sheet, noun)
    if splits := _named_after_splits(path, parts, noun):
        return splits
    with_columns = [part for part in parts if part.has_columns]
    if len(with_columns) > 1:
        names = ", ".join(part.name for part in with_columns)
        raise fault(path, None, f"several {noun}s could hold the data ({names}). Name one or several with `sheet:`.")
    return with_columns or list(parts[:1])


def _in_split(document: Document, split: str, options: Options, noun: str) -> Document:
    if SPLIT_WORDS.get(document.split or "", split) != split and not options.pooled:
        cause = f"the split is {document.split!r}, but this is a {split} {noun}. Move the row, or remove the column."
        raise fault(document.path, document.line, cause)
    return document._replace(split=split)


def _documents(path: Path, parts: list[_Part], read: ReadTable, options: Options, noun: str) -> Iterator[Document]:
    chosen = _chosen(path, parts, options, noun)
    has_splits = len(chosen) > 1 and any(part.split != UNSPLIT for part in chosen)
    for part in chosen:
        for document in read(part.table()):
            if has_splits and part.split != UNSPLIT:
                yield _in_split(document, part.split, options, noun)
            elif has_splits and document.split is None:
                yield document._replace(split="train")
            else:
                yield document


def of_workbook(path: Path, table: tables.TableOptions, read: ReadTable, options: Options) -> Iterator[Document]:
    """The documents in a workbook's sheets of data."""
    parts = [
        _Part(sheet.name, tables.has_columns(sheet, table), partial(tables.read_one_sheet, path, [sheet], table))
        for sheet in read_sheets(path)
    ]
    return _documents(path, parts, read, options, "sheet")


def _rows(member: Any) -> list[Any]:
    """The rows of a JSON object's member, which may be an object of columns. Empty if it is no table."""
    rows = tables.json_rows(member)
    is_columns = isinstance(member, dict) and all(isinstance(column, list) for column in member.values())
    if rows is None and is_columns and len(set(map(len, member.values()))) == 1:
        rows = [dict(zip(member, cells, strict=True)) for cells in zip(*member.values(), strict=True)]
    return rows if rows and isinstance(rows[0], list | dict) else []


def of_json(
    path: Path, content: Any, table: tables.TableOptions, read: ReadTable, options: Options
) -> Iterator[Document]:
    """The documents in a JSON value: in its members that are tables, or else in the value itself."""
    members = content if isinstance(content, dict) and tables.json_rows(content) is None else {}
    if isinstance(content, dict) and "data" in content and any(split_named(name) != UNSPLIT for name in content):
        members = content
    parts = []
    for name, member in members.items():
        rows = _rows(member)
        if not rows and member and name.strip().lower() in SPLIT_WORDS:
            raise fault(path, None, f"`{name}` must hold a list of examples, or columns of one length. Mend it.")
        if rows:
            fits = isinstance(rows[0], list) or columns.match(list(map(column_key, rows[0])), options) is not None
            parts.append(_Part(name, fits, partial(tables.json_table, path, rows, table, f"{name}, item")))
    if not any(part.has_columns or part.split != UNSPLIT for part in parts):
        return read(tables.json_table(path, content, table))
    return _documents(path, parts, read, options, "list")
