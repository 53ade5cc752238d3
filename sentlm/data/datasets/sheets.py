"""Chooses the sheets of a workbook that hold a dataset, and the split of each."""

from collections.abc import Iterator
from pathlib import Path

from sentlm.data.datasets import columns
from sentlm.data.datasets.discovery import SPLIT_WORDS, UNSPLIT, split_named
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.data.tables import TableOptions, read_one_sheet
from sentlm.errors import unknown
from sentlm.text import fault
from sentlm.text.workbooks import Sheet, read_sheets


def _named(path: Path, sheets: list[Sheet], names: list[str]) -> list[Sheet]:
    valid = [sheet.name for sheet in sheets]
    for name in names:
        if name not in valid:
            raise fault(path, None, str(unknown("sheet", name, valid)))
    return [sheet for sheet in sheets if sheet.name in names]


def _named_after_splits(path: Path, sheets: list[Sheet], table: TableOptions) -> list[Sheet]:
    """The sheets that are the splits, or none unless there are several. Any other sheet of data is refused."""
    splits = [sheet for sheet in sheets if sheet.name.strip().lower() in SPLIT_WORDS]
    if len(splits) < 2:
        return []
    names = [sheet.name for sheet in splits]
    for sheet in sheets:
        if sheet.name not in names and (
            sheet.header(table.is_header) is not None or split_named(sheet.name) != UNSPLIT
        ):
            raise fault(
                path,
                None,
                f"the sheet {sheet.name!r} seems to hold data, and would be left out. If that is meant, write "
                f"`sheet: [{', '.join(names)}]`. To read it too, add it to that list. It is then trained on, unless "
                "its name has the word dev or test.",
            )
    return splits


def _in_split(document: Document, split: str, options: Options) -> Document:
    if SPLIT_WORDS.get(document.split or "", split) != split and not options.pooled:
        cause = f"the split is {document.split!r}, but this is a {split} sheet. Move the row, or remove the column."
        raise fault(document.path, document.line, cause)
    return document._replace(split=split)


def documents(path: Path, table: TableOptions, options: Options) -> Iterator[Document]:
    """The documents in the sheets that `sheet` names, in those named after splits, or in the only one that fits."""

    def documents_in(candidates: list[Sheet]) -> Iterator[Document]:
        return columns.documents(path, read_one_sheet(path, candidates, table).rows, options)

    sheets = read_sheets(path)
    chosen = _named(path, sheets, options.sheet) if options.sheet else _named_after_splits(path, sheets, table)
    if len(chosen) < 2:
        yield from documents_in(chosen or sheets)
        return
    splits = [SPLIT_WORDS.get(sheet.name.strip().lower()) or split_named(sheet.name) for sheet in chosen]
    for sheet, split in zip(chosen, splits, strict=True):
        for document in documents_in([sheet]):
            if split != UNSPLIT:
                yield _in_split(document, split, options)
            elif document.split is None and set(splits) != {UNSPLIT}:
                yield document._replace(split="train")
            else:
                yield document
