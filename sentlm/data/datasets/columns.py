"""Turns rows with named columns (JSON, CSV, TSV, Parquet) into documents. The names show what a row is."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from sentlm.data.datasets.discovery import SPLIT_WORDS
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.data.sentences import document_sentences
from sentlm.text import column_key, fault, list_in
from sentlm.text.cells import PrintedByNumpy

ColumnNames = dict[str, list[str]]
"""For each role that a file fills, the `column_key`s of its columns."""

_USUAL = {
    "sentences": ("sentences", "origsents", "sents"),
    "labels": ("labels", "label", "tags"),
    "text": ("text", "sentence", "abstract", "story", "paragraph"),
    "premise": ("premise", "context", "sentence1"),
    "hypothesis": ("hypothesis", "sentence2"),
    "label": ("goldlabel", "label", "labels", "target", "category", "class", "sentiment"),
    "document": ("documentid", "docid", "abstractid", "storyid", "document", "doc"),
    "position": ("position", "sentenceid", "sentenceindex", "linenumber"),
    "split": ("split",),
}
_NUMBERED = {"sentences": re.compile(r"(?:sentence|sent|s)(\d{1,4})"), "labels": re.compile(r"label(\d{1,4})")}
_LIST_OF_TEXTS = re.compile(r"""\s*(array\()?\[\s*(['"]|np\.str_)""")
_key = lru_cache(maxsize=1024)(column_key)


def match(keys: Collection[str], options: Options) -> ColumnNames | None:
    """Which of a row's columns hold what the task needs, or None if they do not."""
    given: ColumnNames = {role: [column_key(name) for name in names] for role, names in options.columns.items()}
    if any(key not in keys for names in given.values() for key in names):
        return None
    by_role: ColumnNames = {}
    for role, usual in _USUAL.items():
        if present := [name for name in usual if name in keys]:
            by_role[role] = present[:1]
    for role, pattern in _NUMBERED.items():
        hits = sorted(filter(None, map(pattern.fullmatch, keys)), key=lambda hit: (int(hit[1]), hit[0]))
        if len(hits) > 1 and role not in by_role:
            by_role[role] = [hit[0] for hit in hits]
    by_role |= given
    for shape in options.task_type.columns:
        optional = ("split", "position") if "document" in shape else ("split",)
        roles = (*shape, *optional)
        if all(role in by_role for role in shape) and all(role in roles for role in given):
            return {role: by_role[role] for role in roles if role in by_role}
    return None


def all_usual(keys: Collection[str]) -> bool:
    """Whether a row is a header by the look of it, even if it lacks a column that the task needs."""
    return len(keys) > 1 and all(any(key in usual for usual in _USUAL.values()) for key in keys)


def expected(options: Options) -> str:
    """The sentence that tells a user which columns the task needs."""
    shapes = "; or ".join(" and ".join(f"`{role}`" for role in shape) for shape in options.task_type.columns)
    given = ", ".join(f"{role}: {' '.join(names)}" for role, names in options.columns.items())
    remedy = f"`columns:` names {given}." if given else "Rename them, or give their names with `columns:`."
    return f"The {options.task} task needs {shapes}. {remedy}"


@dataclass
class _Row:
    """One row, whose values are checked as they are taken."""

    path: Path
    line: int | str
    values: dict[str, Any]
    columns: ColumnNames
    class_names: Mapping[str, list[str]]
    spelled: Mapping[str, str]
    """Each column's name as the file writes it."""

    def _wrong(self, key: str, value: Any, wanted: str, remedy: str = "Mend or remove the row") -> Exception:
        shown = "empty" if value is None or value == "" else f"{value!r:.60}"
        cause = f"`{self.spelled.get(key, key)}` must hold {wanted}, and it is {shown}. {remedy}."
        return fault(self.path, self.line, cause)

    def _list(self, key: str) -> list[Any] | None:
        """A list, or the list that a cell spells."""
        value = self.values.get(key)
        if not isinstance(value, str):
            return value if isinstance(value, list) else None
        wanted = 'a list such as ["One.", "Two."]'
        try:
            return list_in(value)
        except PrintedByNumpy as error:
            raise self._wrong(key, value, wanted, str(error)) from None
        except ValueError:
            raise self._wrong(key, value, wanted) from None

    def text(self, role: str) -> str:
        return " ".join(part for key in self.columns[role] for part in self._texts(key, self._prose(key)))

    def _prose(self, key: str) -> Any:
        """A cell's text. If it spells a list of texts, those: the brackets would mark the first and the last."""
        value = self.values.get(key)
        if not (isinstance(value, str) and _LIST_OF_TEXTS.match(value)):
            return value
        try:
            return list_in(value) or value
        except PrintedByNumpy as error:
            raise self._wrong(key, value, "text", str(error)) from None
        except ValueError:
            return value

    def _texts(self, key: str, value: Any) -> list[str]:
        parts = value if isinstance(value, list) else [value]
        if not all(isinstance(part, str) for part in parts):
            raise self._wrong(key, value, "text")
        return parts

    def sentences(self) -> list[str]:
        keys = self.columns["sentences"]
        if len(keys) > 1:
            return [part for key in keys for part in self._texts(key, self.values.get(key) or "")]
        if (listed := self._list(keys[0])) is None:
            return list(self.whole("sentences"))
        shuffled = self._list("shufsents") if keys == ["origsents"] else None
        if shuffled is None or not all(re.fullmatch(r"\s*-?\d{1,9}\s*", str(position)) for position in listed):
            return self._texts(keys[0], listed)
        order = [int(position) for position in listed]
        if sorted(order) != list(range(len(shuffled))):
            raise self._wrong("orig_sents", listed, f"each of the {len(shuffled)} positions in `shuf_sents` once")
        return self._texts("shuf_sents", [shuffled[index] for index in order])

    def _label(self, key: str, value: Any) -> str:
        if not isinstance(value, str | int | float) or value == "" or value != value:  # only NaN is unlike itself
            raise self._wrong(key, value, "a label")
        names = self.class_names.get(key, [])
        if names and value == -1 and key in self.columns.get("label", ()) and "document" not in self.columns:
            return "-"  # how Hugging Face marks an example without a label
        return names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value)

    def label(self, role: str = "label") -> str:
        key = self.columns[role][0]
        return self._label(key, self.values.get(key))

    def labels(self, sentences: int = 1) -> list[str]:
        """The row's list of labels, its one label, or none, as its columns have it."""
        if "labels" not in self.columns:
            return [self.label()] if "label" in self.columns else []
        keys = self.columns["labels"]
        if len(keys) > 1:
            return ["" if self.values.get(key) in (None, "") else self._label(key, self.values[key]) for key in keys]
        if (listed := self._list(keys[0])) is None:
            cell = self.label("labels").strip()
            if re.fullmatch(r"\[[^][]*\]", cell):  # a list without quotes
                cell = cell[1:-1]
            if re.search(r"[,;|]", cell):
                listed = re.split(r"[,;|]", cell)
            else:
                listed = [cell] if sentences == 1 else cell.split()
        return [self._label(keys[0], label) for label in listed]

    def document(self) -> str:
        key = self.columns["document"][0]
        if (value := self.values.get(key)) is None or not str(value).strip():
            raise self._wrong(key, value, "the name of the row's document")
        return str(value).strip()

    def position(self) -> float:
        key = self.columns["position"][0]
        if not re.fullmatch(r"-?\d{1,15}(\.0*)?", str(self.values.get(key)).strip()):
            raise self._wrong(key, self.values.get(key), "a whole number")
        return float(self.values[key])

    def split(self) -> str | None:
        return str(self.values.get(self.columns["split"][0])).strip().lower() if "split" in self.columns else None

    def whole(self, role: str) -> tuple[str, ...]:
        return document_sentences(self.path, self.line, self.text(role))

    def as_document(self, texts: Iterable[str], labels: Iterable[str] = ()) -> Document:
        return Document(self.path, self.line, tuple(texts), tuple(labels), self.split())


def _joined(rows: list[_Row]) -> Document:
    """The document that rows of one sentence each make."""
    first = rows[0]
    if "position" in first.columns:
        by_position: dict[float, _Row] = {}
        for row in rows:
            if by_position.setdefault(row.position(), row) is not row:
                cause = f"document {row.document()!r} has two sentences at position {row.position():g}."
                raise fault(row.path, row.line, f"{cause} Give each document its own name.")
        rows = [by_position[position] for position in sorted(by_position)]
    for row in rows:
        if row.split() != first.split():
            raise fault(row.path, row.line, f"document {row.document()!r} is in two splits. Put it in one.")
    labels = [row.label() for row in rows] if "label" in first.columns else []
    return first.as_document([row.text("text") for row in rows], labels)


def _grouped(rows: list[_Row]) -> list[Document]:
    groups: dict[str, list[_Row]] = {}
    for row in rows:
        groups.setdefault(row.document(), []).append(row)
    columns = rows[0].columns
    # An id beside whole documents hardly repeats, or is the same on every row, as CSAbstruct's is.
    if "label" not in columns and "position" not in columns and not 1 < len(groups) <= 0.9 * len(rows):
        return [row.as_document(row.whole("text")) for row in rows]
    if "position" not in columns:
        for name, run in itertools.groupby(rows, _Row.document):
            if (row := next(run)) is not groups[name][0]:
                cause = f"document {name!r} starts again here. Keep its rows together, or add a `position` column."
                raise fault(row.path, row.line, cause)
    return [_joined(group) for group in groups.values()]


def _columns(path: Path, line: int | str, names: list[str], options: Options) -> ColumnNames:
    keys = {_key(name): name for name in names}
    if (columns := match(keys, options)) is None:
        raise fault(path, line, f"the columns are {', '.join(names[:12]) or 'none'}. {expected(options)}")
    order = next((keys[key] for key in ("order", "goldorder", "permutation") if key in keys), None)
    if order and options.task_type.shuffled and not (options.columns or "shuffledsentences" in keys):
        raise fault(
            path,
            line,
            f"`{order}` suggests that the sentences are not in their true order. If they are, name them with "
            f"`columns:`. With one sentence a row, name `{order}` as the `position`.",
        )
    return columns


def _splits_named(so_far: Mapping[str, set[str]], values: Mapping[str, Any]) -> dict[str, set[str]]:
    """After one more row: the columns that hold nothing but names of splits, each with the splits that it has."""
    cells = {key: str(values.get(key)).strip().lower() for key in so_far}
    return {key: so_far[key] | {SPLIT_WORDS[cell]} for key, cell in cells.items() if cell in SPLIT_WORDS}


def _refuse_unread_splits(path: Path, splits_by_column: Mapping[str, set[str]], spelled: Mapping[str, str]) -> None:
    for key, splits in splits_by_column.items():
        if len(splits) > 1:
            name = spelled[key]
            remedy = f"To follow it, write `columns: {{split: {name}}}`. To draw new splits, set `resplit: true`."
            raise fault(path, None, f"`{name}` holds the names of splits, and would be ignored. {remedy}")


def documents(
    path: Path,
    rows: Iterable[tuple[int | str, Mapping[str, Any]]],
    options: Options,
    class_names: Mapping[str, list[str]] | None = None,
) -> Iterator[Document]:
    """The documents in a file's rows. The first row's columns say what every row must hold."""
    names = {column_key(column): listed for column, listed in (class_names or {}).items()}
    columns: ColumnNames = {}
    spelled: dict[str, str] = {}
    splits_by_column: dict[str, set[str]] = {}
    one_a_row = []
    for line, raw in rows:
        values = {_key(name): value for name, value in raw.items()}
        if not columns:
            columns, spelled = _columns(path, line, list(raw), options), {_key(name): name for name in raw}
            if "split" not in columns and not options.pooled:
                splits_by_column = {key: set() for key in values.keys() - itertools.chain(*columns.values())}
        splits_by_column = _splits_named(splits_by_column, values)
        row = _Row(path, line, values, columns, names, spelled)
        if "document" in columns:
            one_a_row.append(row)
        elif "premise" in columns:
            yield row.as_document([row.text("premise"), row.text("hypothesis")], row.labels())
        elif "sentences" in columns:
            if len(columns["sentences"]) > 1:  # in JSON, a later row may have more numbered keys than the first
                row.columns = match(values, options) or columns
            sentences = row.sentences()
            yield row.as_document(sentences, row.labels(len(sentences)))
        elif options.task_type.labelled:
            yield row.as_document([row.text("text")], row.labels())._replace(whole=True)
        else:
            yield row.as_document(row.whole("text"))
    _refuse_unread_splits(path, splits_by_column, spelled)
    if one_a_row:
        yield from _grouped(one_a_row)
