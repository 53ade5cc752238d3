"""Lines on which only a space stands between a label and its text: SST, TREC, and fastText's `__label__`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sentlm.data.datasets import columns
from sentlm.data.datasets.plain_text import filled_lines, most
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.text import fault
from sentlm.text.delimited import unquoted

_PREFIX = "__label__"
_PLAINLY_A_LABEL = re.compile(r'"?([-+]?\d[\d.,]*(?<=\d)|[A-Z]+:[a-z]+)[ \xa0]+(?=\S)')
_TWO_LEVELS = re.compile(r"([A-Z]+):[a-z]+")
_ENOUGH_TO_REPEAT = 10


def layout_of(lines: Sequence[str]) -> str | None:
    """`fasttext` or `label_space_text` if the lines plainly have that layout. A word may as well begin a text."""
    if most(lines, lambda line: _PREFIX in line):
        in_a_column = all(re.search(rf"^{_PREFIX}[^\s,;]+(\t|[,;][^\s_])|[\t,;]{_PREFIX}\S+$", line) for line in lines)
        if not (in_a_column and all(line.count(_PREFIX) == 1 for line in lines)):
            return "fasttext"
    texts = [line[label.end() :] for line in lines if (label := _PLAINLY_A_LABEL.match(line))]
    # In prose a comma has a space after it. A table's cells may begin with a number too.
    if len(texts) * 2 <= len(lines) or most(texts, re.compile(r"^[,;|]|\t|[,;|]\"?[\w.-]+\"?$").search):
        return None
    return "label_space_text"


def _label_and_text(path: Path, options: Options) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, content in filled_lines(path, options.encoding):
        label, *text = unquoted(content.strip()).split(maxsplit=1) or [""]
        if not text or (options.layout == "auto" and not _PLAINLY_A_LABEL.match(f"{label} {text[0]}")):
            remedy = "Mend or remove the line. If its first word is a label, add `layout: label_space_text`."
            raise fault(path, line, f"expected a label, a space and a text, and found {content!r:.60}. {remedy}")
        row = {"1": label, "2": text[0]} if options.by_position else {"label": label, "text": text[0]}
        if levels := _TWO_LEVELS.fullmatch(label):
            row |= {"coarse_label": levels[1], "fine_label": label}
        yield line, row


def read(path: Path, options: Options) -> Iterator[Document]:
    """A document a line, after its label. TREC's `NUM:date` also gives the column `coarse_label`, which is `NUM`."""
    return columns.documents(path, _label_and_text(path, options), options)


def refuse_numbered_lines(documents: list[Document], options: Options) -> list[Document]:
    """Numbers that count the lines stand where labels would."""
    for path in dict.fromkeys(document.path for document in documents):
        labels = [document.labels for document in documents if document.path == path]
        counted = [(str(count),) for count in range(len(labels) + 1)]
        if options.layout == "auto" and len(labels) >= _ENOUGH_TO_REPEAT and labels in (counted[:-1], counted[1:]):
            cause = "the number before each text counts the lines, so the file has no labels."
            raise fault(path, None, f"{cause} If they are labels after all, add `layout: label_space_text`.")
    return documents


def read_fasttext(path: Path, options: Options) -> Iterator[Document]:
    """A document a line. Its labels are the words that start with `__label__`, wherever they stand."""
    several = options.task_type.target.cell == "set"
    for line, content in filled_lines(path, options.encoding):
        words = unquoted(content.strip()).split()
        labels = [word.removeprefix(_PREFIX) for word in words if word.startswith(_PREFIX)]
        text = " ".join(word for word in words if not word.startswith(_PREFIX))
        if not labels or _PREFIX in text or any(re.search(rf"{_PREFIX}|[,;]", label) for label in labels):
            raise fault(path, line, f"expected `{_PREFIX}NAME`, a space and a text. Mend or remove the line.")
        if len(labels) > 1 and not several:
            cause = f"this line has several labels, and the {options.task} task takes one."
            raise fault(path, line, f"{cause} Write `task: multilabel`.")
        yield Document(path, line, (text,), tuple(labels), whole=True)
