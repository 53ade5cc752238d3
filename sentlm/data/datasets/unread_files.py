"""Refuses a dataset whose folder holds examples in a file that would not be read."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from sentlm.data.datasets import columns, layouts
from sentlm.data.datasets.discovery import UNREADABLE_ENDINGS, meant_for
from sentlm.data.datasets.layouts import FileContent
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document, Splits
from sentlm.errors import InputError
from sentlm.text import fault, tables, tidy


def _cells(document: Document) -> frozenset[str]:
    """A document's texts and labels together, since a file without a header does not say which are which."""
    return frozenset(map(tidy, (*document.texts, *document.labels)))


def _adds_examples(
    path: Path, contents: Mapping[Path, FileContent], known: set[frozenset[str]], options: Options
) -> bool:
    """Whether a file reads as data for the task, and has a labelled document that is not `known`."""
    with contextlib.suppress(InputError, columns.HoldsPairs):  # it is no data, such as a list of labels
        documents, layout, _ = layouts.open_documents(path, options)
        # Nearly any text reads in some layout without a header, so such a file has to be like the dataset's own.
        alike = {(tables.ending(other), content.layout) for other, content in contents.items()}
        if tables.is_table(path) or path.is_dir() or (tables.ending(path), layout) in alike:
            return any(document.labels != ("-",) and _cells(document) not in known for document in documents)
    return False


def refuse_unread(
    beside: Iterable[Path], splits: Splits, contents: Mapping[Path, FileContent], options: Options
) -> None:
    """Raise `InputError` if a file `beside` those that were read has examples of its own.

    The file that the splits were made from has none, and neither have notes or text without labels.
    """
    known: set[frozenset[str]] = set()
    for path in beside:
        split = meant_for(path)
        if tables.ending(path) in UNREADABLE_ENDINGS:
            if split != "train" and split not in splits:
                remedy = f"Unpack it or save it as CSV, and name that file with `{split}:`. Or move it away."
                raise fault(path, None, f"this file cannot be read, so the {split} split would be left out. {remedy}")
            continue
        known = known or {_cells(document) for documents in splits.values() for document in documents}
        if _adds_examples(path, contents, known, options):
            remedy = f"Name the files to read with `{split}:`, with or without this one, or move it away."
            raise fault(path, None, f"this file holds examples that would be left out. {remedy}")
