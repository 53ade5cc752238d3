"""What a dataset's labels mean where one cell cannot show it: decimal commas, joined labels, and scores as classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document, Splits
from sentlm.text import fault, number, tidy
from sentlm.text.cells import UnreadableNumber, column_of_numbers, names_a_total

NO_LABEL = "-"
_MARKS = ",;|"
_INSIST = "If each value is a class after all, add `as_classes: true`."
_BRACKETED = re.compile(r"""[\[{].*(,|['"\d] +['"\d]).*[\]}]""")


@lru_cache(maxsize=4096)
def plain_label(raw: str) -> str:
    """One spelling for a label, whatever its case, spaces or final full stop, and for `1`, `1.0` and `1e0`."""
    label = tidy(unicodedata.normalize("NFKC", raw)).casefold()
    if re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?(e[-+]?\d\d?)?", label) and float(label).is_integer():
        return str(int(float(label)))
    return label.removesuffix(".") if label[:1].isalpha() else label


def spellings(splits: Splits, classes: Sequence[str]) -> list[str]:
    """For each class, how the files most often write it."""
    written = Counter(label for documents in splits.values() for document in documents for label in document.labels)
    commonest = {plain_label(label): tidy(label) for label, _ in reversed(written.most_common())}
    return [name if number(name) is not None else commonest.get(name, name) for name in classes]


def settled(splits: Splits, options: Options) -> Splits:
    """The documents with their scores as Python writes them, or with their joined labels apart."""
    cell = options.task_type.target.cell
    if cell == "class":
        return splits
    documents = [document for split in splits.values() for document in split]
    labels = iter(_scores(documents) if cell == "number" else _label_sets(documents, options.separator))
    return {name: [document._replace(labels=next(labels)) for document in split] for name, split in splits.items()}


def _scores(documents: list[Document]) -> list[tuple[str, ...]]:
    cells = {index: document.labels[0].strip() for index, document in enumerate(documents)}
    try:
        scores = column_of_numbers({index: cell for index, cell in cells.items() if cell != NO_LABEL})
    except UnreadableNumber as error:
        wrong = documents[error.key]
        has_digits = any(map(str.isdigit, cells[error.key]))
        remedy = str(error) if has_digits else "That is not a number. For classes, use `task: classification`."
        raise fault(wrong.path, wrong.line, f"the score is {cells[error.key]!r:.60}. {remedy}") from None
    return [(repr(scores[index]) if index in scores else NO_LABEL,) for index in cells]


def _separator(joined: list[Document]) -> str | None:
    """The mark between the labels in a cell. None if no cell has several."""
    cells = [document.labels[0] for document in joined]
    first_with = {mark: joined[index] for index, cell in enumerate(cells) for mark in _MARKS if mark in cell}
    if len(first_with) > 1:
        *_, (mark, document) = sorted(first_with.items())
        cause = f"labels are joined by {' and '.join(map(repr, first_with))}, as in {document.labels[0]!r:.60}."
        remedy = f"Use one mark. If the others are part of the names, add `separator: {mark!r}`."
        raise fault(document.path, document.line, f"{cause} {remedy}")
    if not first_with and all(re.fullmatch(r"[\d ]*", cell) for cell in cells):
        return " "
    return next(iter(first_with), None)


def _without_brackets(document: Document) -> Document:
    """The document, with the brackets and quotes taken off a cell such as `[a, b]` or `{'a', 'b'}`."""
    cell = document.labels[0].strip()
    if re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}|set\(\)", cell):
        cell = re.sub(r"""(^|,)\s*(['"])(.*?)\2(?=\s*(,|$))""", r"\1\3", cell.removeprefix("set")[1:-1])
    return document._replace(labels=(cell,))


def _label_sets(documents: list[Document], separator: str | None) -> list[tuple[str, ...]]:
    documents = [_without_brackets(document) if document.joined else document for document in documents]
    joined = [document for document in documents if document.joined]
    separator = separator or _separator(joined)
    sets = []
    for document in documents:
        parts = document.labels[0].split(separator) if document.joined and separator else document.labels
        sets.append([label for part in parts if (label := part.strip())])
    if _are_indicators(sets):
        sets = [[str(index) for index, flag in enumerate(flags) if plain_label(flag) == "1"] for flags in sets]
    if separator is None:
        _refuse_other_marks(joined)
    _refuse_a_row_for_each_label(documents, sets)
    _refuse_stray_rows(documents, sets)
    return [tuple(sorted(labels, key=plain_label)) for labels in sets]


def _are_indicators(sets: list[list[str]]) -> bool:
    """Whether each list has a 0 or a 1 for every class, as in [0, 1, 0]. Labels would not repeat within a list."""
    values = {plain_label(label) for labels in sets for label in labels}
    return values == {"0", "1"} and len({len(labels) for labels in sets}) == 1 and len(sets[0]) > 1


def _refuse_other_marks(joined: list[Document]) -> None:
    for document in joined:
        if mark := re.search(r" *[+/&] *| and | |(?<=\d)\.(?=\d*[1-9])", document.labels[0]):
            cause = (
                f"no cell has a comma, a semicolon or a `|`, so {document.labels[0]!r:.60} may be one label or more."
            )
            remedy = f"If more, add `separator: {mark[0].strip() if len(mark[0].strip()) == 1 else mark[0]!r}`."
            raise fault(document.path, document.line, f"{cause} {remedy} If one, add `separator: ','`.")


def _refuse_a_row_for_each_label(documents: list[Document], sets: list[list[str]]) -> None:
    if any(len(labels) > 1 for labels in sets):
        return
    first: dict[tuple[object, ...], list[str]] = {}
    for document, labels in zip(documents, sets, strict=True):
        if first.setdefault((document.path, document.texts), labels) != labels:
            cause = "this text has a row for each of its labels, and no row has two."
            raise fault(document.path, document.line, f"{cause} Give it one row, with the labels joined by commas.")


def _refuse_stray_rows(documents: list[Document], sets: list[list[str]]) -> None:
    """What stands below a table reads like a text without labels."""
    for document, labels in zip(documents, sets, strict=True):
        if not labels and (names_a_total(text := " ".join(document.texts)) or text == "```"):
            raise fault(document.path, document.line, f"the row {text!r} is no example. Remove it.")


def _parts(label: str, marks: str) -> list[str]:
    return [plain_label(part) for part in re.split(marks, label)]


def _is_list(label: str, labels: Collection[str]) -> bool:
    """Whether a label plainly is several: a list, or other labels joined. `2,5` is a half between 2 and 5 stars."""
    parts = _parts(label, "[,;|]")
    of_labels = len(parts) > 1 and all(part in labels for part in parts) and not re.fullmatch(r"\d,5", label)
    return of_labels or bool(_BRACKETED.fullmatch(label) or re.fullmatch(r"\d+(,\d+){2,}", label))


def _may_be_list(label: str, labels: Collection[str]) -> bool:
    parts = _parts(label, "[,;+/&]| and ")
    of_labels = len(parts) > 1 and number(label) is None and all(part in labels for part in parts)
    return of_labels or bool(re.search(r"\S ?[|;] ?\S", label))


def _numbers(labels: Collection[str]) -> list[float]:
    """The labels that are numbers, if most are."""
    numbers = [parsed for label in labels if (parsed := number(label)) is not None]
    return numbers if len(numbers) * 2 > len(labels) else []


def _have_gaps(numbers: list[float]) -> bool:
    return len(numbers) > 3 and max(numbers) - min(numbers) >= 1.1 * len(numbers)


def refuse_unlike_classes(splits: Splits, training: Iterable[Document], options: Options) -> None:
    """Raise `InputError`, naming the task that fits, if what would be taken for classes is plainly scores or lists."""
    task = options.task_type
    if options.as_classes or task.per_sentence or task.target.name != "classes":
        return
    documents = [document for split in splits.values() for document in split]
    labels = Counter(document.labels[0] for document in documents)
    unseen = labels.keys() - {document.labels[0] for document in training}

    def refuse(is_wrong: Callable[[str], object], cause: str, remedy: str) -> None:
        if wrong := set(filter(is_wrong, labels)):
            first = next(document for document in documents if document.labels[0] in wrong)
            raise fault(first.path, first.line, f"the label {first.labels[0]!r:.60} {cause}. {remedy}. {_INSIST}")

    several = "holds several labels in one cell, and a classification takes one"
    to_several = "Give each pair one label" if task.pair else "Write `task: multilabel`"
    score = "is a score, and each different score would be a class of its own"
    refuse(lambda label: _is_list(label, labels), several, to_several)
    refuse(lambda label: label in unseen and _may_be_list(label, labels), several, to_several)
    if numbers := _numbers(labels):
        refuse(lambda label: not (number(label) or 0.0).is_integer(), score, "Write `task: regression`")
        hardly_repeat = len(labels) >= 20 and len(labels) * 2 > len({document.texts for document in documents})
        if hardly_repeat or (_have_gaps(numbers) and len(unseen) > 1):
            refuse(lambda label: number(label) is not None, score, "Write `task: regression`")


def doubts(classes: Sequence[str]) -> dict[str, list[str]]:
    """The classes that may be scores, and those that may be several labels, though not plainly so."""
    numbers = _numbers(classes)
    like_scores = _have_gaps(numbers) or not all(score.is_integer() for score in numbers)
    return {
        "score_classes": list(classes) if like_scores else [],
        "joined_classes": [name for name in classes if _may_be_list(name, classes) or _is_list(name, classes)],
    }
