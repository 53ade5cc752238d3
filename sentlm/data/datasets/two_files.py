"""Texts in one file and their labels in another, line for line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sentlm import text
from sentlm.data.datasets import columns
from sentlm.data.datasets.plain_text import filled_lines, most
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.text import column_key, fault, tables
from sentlm.text.delimited import unquoted

_Rows = list[tuple[int | str, dict[str, Any]]]


def _unequal(texts: Path, labels: Path, counts: tuple[int, int]) -> Exception:
    cause = f"it has {counts[0]:,} texts, and {labels.name} has {counts[1]:,} labels."
    remedy = "Give each text one line in both. If that file only lists the classes, move it away or name the others."
    return fault(texts, None, f"{cause} {remedy}")


def _cells(path: Path, options: Options) -> dict[int, str]:
    """The lines that are not empty, by their numbers. Only a CSV file has quotes round a whole line."""
    quoted = tables.ending(path) == ".csv"
    return {n: unquoted(line.strip()) if quoted else line.strip() for n, line in filled_lines(path, options.encoding)}


def _is_header(content: str, label: str) -> bool:
    """Whether the first lines of the two files name their columns. pandas calls a column without a name 0."""
    is_named = len(content.split()) <= 3 and columns.is_usual(column_key(label), columns.LABEL_ROLES)
    return is_named or content == label == "0"


def _from_lines(path: Path, labels_path: Path, options: Options) -> _Rows:
    texts, labels = _cells(path, options), _cells(labels_path, options)
    # Where an example may have no label, an empty line counts, and there may be some at the end.
    may_be_empty = options.task_type.target.cell != "class"
    label_lines = sum(1 for _ in text.read_lines(labels_path, options.encoding))
    last_text, last_label = max(texts, default=0), max(labels, default=0)
    if last_text == last_label or (may_be_empty and last_label < last_text <= label_lines):
        pairs = [(line, texts.get(line, ""), labels.get(line, "")) for line in sorted(texts.keys() | labels.keys())]
    elif len(texts) == len(labels):
        pairs = [(line, texts[line], label) for line, label in zip(texts, labels.values(), strict=True)]
    else:
        raise _unequal(path, labels_path, (len(texts), len(labels)))
    if pairs and _is_header(*pairs[0][1:]):
        del pairs[0]
    takes_pairs = options.task_type.pair or options.task_type.target.cell == "number"
    if not most(texts.values(), lambda line: "\t" in line):
        return [(line, {"text": content, "label": label}) for line, content, label in pairs]
    rows: _Rows = []
    for line, content, label in pairs:
        parts = content.split("\t")
        if not takes_pairs or len(parts) != 2:
            wanted = "two texts with a tab between them" if takes_pairs else "one text, and no second column"
            raise fault(path, line, f"beside {labels_path.name}, a line must hold {wanted}. Mend it, or add headers.")
        rows.append((line, {"premise": parts[0], "hypothesis": parts[1], "label": label}))
    return rows


def _from_tables(path: Path, labels_path: Path, options: Options) -> _Rows | None:
    """The rows of two tables side by side, or None unless the first has a header. Their ids must agree."""
    if not tables.is_table(path):
        return None
    with_text = tables.TableOptions(
        is_header=lambda keys: columns.match(keys, options, labelled=False) is not None, encoding=options.encoding
    )
    if tables.format_of(path) == "table" and not text.find_header(path, with_text.is_header, options.encoding):
        return None
    texts = list(tables.read_table(path, with_text).rows)
    labels = list(tables.read_table(labels_path, tables.TableOptions(encoding=options.encoding)).rows)
    if len(texts) != len(labels):
        raise _unequal(path, labels_path, (len(texts), len(labels)))
    for (line, row), (_, labelled) in zip(texts, labels, strict=True):
        for name in row.keys() & labelled.keys():
            if str(row[name]) != str(labelled[name]):
                cause = f"`{name}` is {row[name]!r:.60} here, and {labelled[name]!r:.60} in {labels_path.name}."
                raise fault(path, line, f"{cause} Put the rows of both files in one order.")
    return [(line, row | labelled) for (line, row), (_, labelled) in zip(texts, labels, strict=True)]


def read(path: Path, labels_path: Path, options: Options) -> Iterator[Document]:
    """The documents in a file of texts, with the labels from the other file."""
    task = options.task_type
    if task.per_sentence:
        cause = (
            f"{labels_path.name} seems to hold its labels, and the {options.task} task cannot be read from two files."
        )
        raise fault(path, None, f"{cause} Name only the files to read, or put texts and labels in one table.")
    rows = _from_tables(path, labels_path, options)
    return columns.documents(path, _from_lines(path, labels_path, options) if rows is None else rows, options)
