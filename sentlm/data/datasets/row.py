"""One row of a table, whose cells are checked as they are taken for texts, labels and positions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentlm.data.datasets.labels import NO_LABEL, plain_label
from sentlm.data.records import Document
from sentlm.data.sentences import document_sentences
from sentlm.text import fault, is_absent, list_in
from sentlm.text.cells import PrintedByNumpy

ColumnNames = dict[str, list[str]]
"""For each role that a file fills, the `column_key`s of its columns."""

_LIST_OF_TEXTS = re.compile(r"""\s*(array\()?\[\s*(['"]|np\.str_)""")
_FLAGS = {**dict.fromkeys(("1", "true", "yes", "x"), True), **dict.fromkeys(("0", "false", "no", ""), False)}


def flag(cell: Any) -> bool | None:
    """What a cell says in a column that stands for one label: yes, no, or None if it holds something else."""
    return _FLAGS.get("" if cell is None else plain_label(str(cell).replace(",", ".")))


@dataclass
class Row:
    """One row, whose values are checked as they are taken."""

    path: Path
    line: int | str
    values: dict[str, Any]
    columns: ColumnNames
    class_names: Mapping[str, list[str]]
    spelled: Mapping[str, str]
    """Each column's name as the file writes it."""
    read_from: Mapping[str, list[str]]
    """`columns`, as the file writes them."""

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
            return NO_LABEL  # how Hugging Face marks an example without a label
        return names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value)

    def label(self, role: str = "label") -> str:
        key = self.columns[role][0]
        if isinstance(value := self.values.get(key), list) and "document" not in self.columns:
            raise self._wrong(key, value, "a label", "For several labels to a text, write `task: multilabel`")
        return self._label(key, value)

    def score(self) -> str:
        """The row's score as the file writes it, or `NO_LABEL` if it has none."""
        key = self.columns["label"][0]
        if key in self.values and is_absent(self.values[key]):
            return NO_LABEL
        if not isinstance(value := self.values.get(key), str | int | float):
            raise self._wrong(key, value, "a number")
        return str(value)

    def with_label_set(self, document: Document, as_flags: bool) -> Document:
        """The document with any number of labels: from a list, from a cell that joins them, or from several columns."""
        keys = self.columns["labels"]
        if as_flags:
            return document._replace(labels=self._flagged({self.spelled[key]: self.values.get(key) for key in keys}))
        if len(keys) > 1:
            return document._replace(labels=tuple(filter(None, self.labels())))
        [key] = keys
        if key not in self.values:
            raise self._wrong(key, None, "the labels", "Write [] if there are none")
        value = self.values[key]
        if isinstance(value, dict):
            return document._replace(labels=self._flagged(value))
        if value is None or value != value:  # only NaN is unlike itself
            return document
        if (listed := self._list(key)) is not None:
            return document._replace(labels=tuple(self._label(key, label) for label in listed))
        return document._replace(labels=("" if value == "" else self._label(key, value),), joined=True)

    def _flagged(self, cells: Mapping[str, Any]) -> tuple[str, ...]:
        for name, cell in cells.items():
            if flag(cell) is None:
                flags = ", ".join(other for other in cells if flag(cells[other]) is not None) or "NAME"
                remedy = f"If it is no label, name those that are: `columns: {{labels: [{flags}]}}`"
                raise self._wrong(name, cell, "0 or 1", f"Mend the row. {remedy}")
        return tuple(name for name, cell in cells.items() if flag(cell))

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
            remedy = "Repeat the name on each of its rows or, in a workbook, merge those cells"
            raise self._wrong(key, value, "the name of the row's document", remedy)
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
        return Document(self.path, self.line, tuple(texts), tuple(labels), self.split(), columns=self.read_from)
