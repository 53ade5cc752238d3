"""Reads the text that is to be labelled, from a table, a text file or Python objects, one document at a time."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm.data.datasets import columns as dataset_columns
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError, unknown
from sentlm.text import column_key, fault, read_lines, tables
from sentlm.utils.wording import some

Row = Mapping[str, Any]
Columns = dict[str, list[str]]
"""The names of the columns in each role."""
_Located = tuple[int | str, Row]
_PEEKED_ROWS = 100


@dataclass(frozen=True)
class Form:
    """What a model takes: documents of its task, by preference from the columns that its training text was in."""

    task: str
    columns: Columns = field(default_factory=dict)

    @property
    def shapes(self) -> list[tuple[str, ...]]:
        """The sets of roles that a table may have, in order of preference."""
        task_type = TASK_TYPES[self.task]
        shapes = [
            tuple(role for role in shape if role not in dataset_columns.LABEL_ROLES) for shape in task_type.columns
        ]
        return shapes if task_type.pair else list(dict.fromkeys([*shapes, ("text",)]))


@dataclass(frozen=True)
class NewText:
    """A file's documents, each after its rows. They can be iterated once."""

    names: list[str]
    """The file's columns."""
    has_a_sentence_a_row: bool
    documents: Iterator[tuple[list[Row], Document]]


class _AsText(dict[str, Any]):
    """A row in which a cell that should hold text, and has a number or nothing, was made text."""

    original: Row


def as_given(row: Row) -> Row:
    """One of a document's rows, as its file has it."""
    return row.original if type(row) is _AsText else row


def _with_text_in(names: Sequence[str], rows: Iterable[_Located]) -> Iterator[_Located]:
    """The rows, with text in these columns. A dataset's reader would refuse the whole file for one empty cell."""
    for line, row in rows:
        for name in names:
            if not isinstance(value := row.get(name), str | list):
                original = as_given(row)
                row = _AsText(row, **{name: "" if value is None or value != value else str(value)})  # or NaN
                row.original = original
        yield line, row


def _options(task: str, columns: Columns) -> Options:
    return Options.model_construct(task=task, columns=columns)


def _match(keys: Collection[str], form: Form, given: Columns) -> Columns | None:
    """The keys in each role, as a dataset's reader would find them. Any task but a pair also takes a whole text."""
    is_pair = TASK_TYPES[form.task].pair
    for task in (form.task,) if is_pair else (form.task, "classification"):
        found = dataset_columns.match(keys, _options(task, given), labelled=False)
        if found and ("premise" in found) == is_pair:
            return found
    return None


def _table(
    path: Path, form: Form, given: Columns, encoding: str | None
) -> tuple[list[_Located], Iterator[_Located], Columns]:
    """A table's first rows, its other rows, and its columns by role."""
    by_position = bool(given) and all(name.isdecimal() for names in given.values() for name in names)
    # Positions in the training files say nothing of a file without the labels' column.
    trained = {} if any(name.isdecimal() for names in form.columns.values() for name in names) else form.columns
    candidates = [given] if given else [trained, {}]

    def match(keys: Collection[str]) -> Columns | None:
        return next(filter(None, (_match(keys, form, each) for each in candidates)), None)

    needed = [[name for names in candidates[0].values() for name in names], *([] if given else form.shapes)]
    wanted = "; or ".join(dict.fromkeys(" and ".join(f"`{name}`" for name in names) for names in needed if names))
    example = " ".join(f"--column {role}=NAME" for role in form.shapes[-1])
    remedy = f"The model needs {wanted}. Name the file's own with {example}, or without a header by position from 1."
    options = tables.TableOptions(
        is_header=lambda keys: match(keys) is not None, remedy=remedy, encoding=encoding, by_position=by_position
    )
    rows = tables.read_table(path, options).rows
    top: list[_Located] = list(itertools.islice(rows, _PEEKED_ROWS))
    if not top:
        raise fault(path, None, "there is no text here. Give a file with a row for each text.")
    line, first = top[0]
    names = {column_key(name): name for name in first}
    if (keys := match(names)) is None:
        raise fault(path, line, f"the columns are {some(list(first), 12) or 'none'}. {remedy}")
    return top, rows, {role: [names[key] for key in own] for role, own in keys.items()}


def _each_once(documents: Iterable[tuple[list[Row], Document]], column: str) -> Iterator[tuple[list[Row], Document]]:
    """The documents, of which none may have the name of an earlier one, since that was labelled without these rows."""
    seen = set()
    for rows, document in documents:
        if (name := str(rows[0][column]).strip()) in seen:
            raise fault(document.path, document.line, f"document {name!r} starts again here. Keep its rows together.")
        seen.add(name)
        yield rows, document


def _has_a_text_a_line(path: Path, encoding: str | None) -> bool:
    """Whether it is a plain text file. One that has a tab in every line is a table."""
    if tables.format_of(path) != "text":
        return False
    lines = (text.strip() for _, text in read_lines(path, encoding) if text.strip())
    return any("\t" not in text for text in itertools.islice(lines, _PEEKED_ROWS))


def read_file(path: Path, form: Form, given: Columns | None = None, encoding: str | None = None) -> NewText:
    """The documents of a table, or of a text file with one a line. `given` names the columns, if the user has to."""
    task_type, given = TASK_TYPES[form.task], given or {}
    roles = [role for shape in form.shapes for role in shape] + ["position"] * task_type.per_sentence
    for role in given:
        if role not in roles:
            raise unknown("role of a column", role, dict.fromkeys(roles))
    if not path.is_file():
        raise InputError(f"there is no file {path}. Give a table, or a text file with one text a line.")
    top: list[_Located]
    rows: Iterator[_Located]
    if not (given or task_type.pair) and _has_a_text_a_line(path, encoding):
        rows = ((line, {"text": text}) for line, text in read_lines(path, encoding) if text.strip())
        top, columns = list(itertools.islice(rows, 1)), {"text": ["text"]}
    else:
        top, rows, columns = _table(path, form, given, encoding)
    if "document" in columns and len({str(row.get(columns["document"][0])) for _, row in top}) == len(top):
        columns = {"text": columns["text"]}  # a name that no two rows share is that of a whole document
    texts = [name for role in columns if role not in ("document", "position") for name in columns[role]]
    reader = "labelling" if "document" in columns else form.task if task_type.pair else "classification"
    located = _with_text_in(texts, itertools.chain(top, rows))
    documents = dataset_columns.unlabelled(path, located, _options(reader, columns))
    names = list(dict.fromkeys(name for _, row in top for name in row))
    if "document" in columns:
        return NewText(names, True, _each_once(documents, columns["document"][0]))
    return NewText(names, False, documents)


def from_python(texts: Iterable[Any], task: str) -> Iterator[tuple[None, Document]]:
    """The documents that a caller gives: each a text, a list of its sentences, or for a pair two texts."""
    is_pair = TASK_TYPES[task].pair
    wanted = "pairs of texts" if is_pair else "texts, or of lists of sentences"
    if isinstance(texts, str | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(f"give a list of {wanted}, and not a {type(texts).__name__}.")
    for index, given in enumerate(texts):
        whole = isinstance(given, str)
        is_listed = isinstance(given, Iterable) and not isinstance(given, Mapping | bytes)
        parts = (given,) if whole or not is_listed else tuple(given)
        if not all(isinstance(part, str) for part in parts) or (is_pair and len(parts) != 2):
            raise InputError(f"item {index} is {given!r:.60}. Give a list of {wanted}.")
        yield None, Document(Path("texts"), f"item {index}", parts, whole=whole)
