"""Tells a test file whose labels are secret, as a benchmark's or a competition's are, from one that can be scored."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sentlm.data.datasets import columns
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.errors import InputError
from sentlm.text import column_key, number, saved_datasets, tables


def _label_cells(path: Path, options: Options) -> Iterator[list[Any] | None]:
    """For each row the cells that may hold its labels, or None if it lacks the task's texts."""
    file_format = "arrow" if saved_datasets.is_saved(path) else tables.format_of(path)
    table = tables.TableOptions(
        is_header=lambda keys: columns.match(keys, options, labelled=False) is not None, encoding=options.encoding
    )
    for _, row in tables.read_table(path, table, file_format).rows:
        cells = {column_key(name): cell for name, cell in row.items()}
        if with_labels := columns.match(cells, options):
            yield [cells[key] for role in columns.LABEL_ROLES for key in with_labels.get(role, ())]
        elif with_text := columns.match(cells, options, labelled=False):
            yield [cells[key] for key in columns.unused(cells, with_text)]  # any may be the labels, misnamed
        else:
            yield None


def marks(paths: Iterable[Path], options: Options) -> set[str] | None:
    """What these tables have in place of every label: nothing, `-`, `?` or -1. None if they have labels."""
    if options.task_type.per_sentence or options.by_position:
        return None
    found: set[str] | None = None
    with contextlib.suppress(InputError):  # reading the file as data says what is wrong
        for cells in (cells for path in paths for cells in _label_cells(path, options)):
            if cells is None:
                return None
            shown = {"-1" if number(cell) == -1 else str(cell) for cell in cells if cell not in (None, "", [])}
            if not shown <= {"-", "?", "-1"}:
                return None
            found = (found or set()) | shown
        return found
    return None


def are_labels(found: set[str], training: Iterable[Document], options: Options) -> bool:
    """Whether such marks are labels after all, as -1 is where the training labels are -1 and 1."""
    used = found - set(options.task_type.target.unlabelled)
    labels = (label for document in training for label in document.labels)
    return any(label in used or ("-1" in used and (number(label) or 0) < 0) for label in labels)
