"""Lines that hold a sentence and its label, in either order and with no header, as in PubMed RCT."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentlm.data.datasets.plain_text import cells_of, first_lines, has_full_stop, most
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.text import fault, number, read_rows

_MARK = re.compile('"?###')
_ENOUGH_TO_REPEAT = 20
_OTHER_LAYOUTS = (
    "If the file has more columns, give their positions, as in `columns: {text: 2, label: 3}`. "
    "If a space follows each label, add `layout: label_space_text`."
)


def _delimiter(lines: Sequence[str]) -> str | None:
    """What cuts most lines in two: a tab, or what a spreadsheet put in its place."""
    unmarked = [line for line in lines if not _MARK.match(line)]
    for delimiter in "\t" if most(unmarked, lambda line: "\t" in line.strip()) else "\t;,":
        counts = [sum(bool(cell.strip()) for cell in cells_of(line, delimiter)) for line in unmarked]
        if counts and counts.count(2) * 2 >= len(counts):
            return delimiter
    return None


def has_marks(lines: Sequence[str]) -> bool:
    """Whether a file has `###id` lines, with cells below them."""
    with_cells = re.compile(r'"?###|"?[\w -]{1,200}"?[;,]\S|.*\t|.*[.?!]"*[;,]\w')
    return any(map(_MARK.match, lines[:30])) and most(lines, with_cells.match)


def has_two_cells(lines: Sequence[str]) -> bool:
    """Whether one delimiter cuts most of the lines in two."""
    return _delimiter(lines) is not None


def _rows(path: Path, options: Options) -> Iterator[tuple[int, list[str]]]:
    delimiter = _delimiter(first_lines(path, options.encoding)) or "\t"
    return read_rows(path, delimiter, encoding=options.encoding)


def read(path: Path, options: Options) -> Iterator[Document]:
    """Documents that have the first cells as their labels. `find_labels` turns them round if that is wrong."""
    rows = list(_rows(path, options))
    # Where `###` opens documents, empty lines say nothing. Where it does not, they end documents.
    marked = any(cells[0].startswith("###") for _, cells in rows)
    documents: list[list[tuple[int, str, str]]] = [] if marked else [[]]
    previous = 0
    for line, cells in rows:
        filled = [cell for cell in cells if cell]
        opens = marked and filled[0].startswith("###")
        if opens or (not marked and line > previous + 1):
            documents.append([])
        previous = line
        is_title = not documents and not (len(filled) == 2 and filled[1].endswith((".", "?", "!")))
        if opens or is_title:
            continue
        if len(filled) != 2 or not documents:
            cause = "expected `###id`, or a label and a sentence with a tab between them."
            raise fault(path, line, f"{cause} Mend the line.")
        documents[-1].append((line, filled[0], filled[1]))
    for document in filter(None, documents):
        numbers, labels, sentences = zip(*document, strict=True)
        yield Document(path, numbers[0], sentences, labels)


def read_each(path: Path, options: Options) -> Iterator[Document]:
    """A document a line, with one label. `find_labels` turns the two round if the label is not the first."""
    if options.task_type.pair:
        raise fault(path, None, f"the lines layout cannot hold the {options.task} task. Add a header.")
    several = options.task_type.target.cell == "set"
    for line, cells in _rows(path, options):
        filled = cells if several and len(cells) == 2 else [cell for cell in cells if cell]
        if len(filled) != 2:
            cause = f"expected a label and a text with a tab between them, and found {', '.join(cells)!r:.60}."
            raise fault(path, line, f"{cause} Mend the line. {_OTHER_LAYOUTS}")
        yield Document(path, line, (filled[1],), (filled[0],), whole=True, joined=several)


def _sentence_likeness(cells: Sequence[str], options: Options) -> tuple[int, int, int]:
    """Sentences vary more than labels, and are not scores. Failing that, they have full stops and are longer."""
    is_score = options.task_type.target.cell == "number"
    return (
        len({cell for cell in cells if not is_score or number(cell) is None}),
        sum(map(has_full_stop, cells)),
        sum(map(len, cells)),
    )


def find_labels(documents: list[Document], options: Options) -> list[Document]:
    """Decides which column holds the labels. One file may be too short to show it, so this sees all of them."""
    first = [cell for document in documents for cell in document.labels]
    second = [cell for document in documents for cell in document.texts]
    if _sentence_likeness(first, options) > _sentence_likeness(second, options):
        documents = [document._replace(texts=document.labels, labels=document.texts) for document in documents]
    _refuse_header(documents)
    if options.task_type.target.cell != "number":
        _refuse_stray_lines(documents, options)
    if not options.task_type.labelled:
        return [document._replace(labels=()) for document in documents]
    return documents


def _refuse_header(documents: list[Document]) -> None:
    """Every file starts with two short names, one of which is nowhere else a label."""
    tops: dict[Path, Document] = {}
    for document in documents:
        tops.setdefault(document.path, document)
    top = documents[0]
    names = (top.texts[0], top.labels[0])
    everywhere = all((other.texts[0], other.labels[0]) == names for other in tops.values())
    nowhere_else = sum(other.labels.count(names[1]) for other in documents) == len(tops)
    short = all(len(name) <= 40 and not has_full_stop(name) for name in names)
    if everywhere and nowhere_else and short and (top.line == 1 or top.whole):
        raise fault(top.path, top.line, "this looks like a header. Remove it, or name its columns with `columns:`.")


def _refuse_stray_lines(documents: list[Document], options: Options) -> None:
    lines = {line for document in documents for line in zip(document.texts, document.labels, strict=True)}
    sentences_with = Counter(label for _, label in lines)
    for document in documents:
        for sentence, label in zip(document.texts, document.labels, strict=True):
            if sentences_with[label] == 1 and sentences_with[sentence] > 1:
                cause = f"in this document the label {sentence!r:.60} stands where the other lines have a sentence."
                raise fault(document.path, document.line, f"{cause} Put the labels on one side.")
    if len(lines) >= _ENOUGH_TO_REPEAT and len(sentences_with) > 0.9 * len(lines):
        cause = "each line has two cells, but neither repeats as labels do. Check `task:`, or add a header."
        if not options.task_type.per_sentence:
            cause += f" For scores, write `task: regression`. {_OTHER_LAYOUTS}"
        raise fault(documents[0].path, documents[0].line, cause)
