"""Reads the official SentEval and DiscoEval files. They have tabs between fields and no quoting of any kind."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from sentlm.data.records import SPLITS
from sentlm.errors import InputError
from sentlm.probes.tasks import OFFICIAL, ProbeKind, ProbeRow, ProbeTask, both_orders
from sentlm.text import read_lines, tidy

_PARTITIONS = {"tr": "train", "va": "dev", "te": "test"}
_MOST_UNITS = 2_000_000


def read(name: str, files: Mapping[str, Path]) -> ProbeTask:
    """The official task `name`, from the files that `sources.file_names` lists for it."""
    kind = OFFICIAL[name]
    labels = kind.labels
    if kind.suite == "senteval":
        splits = _senteval(files["all"], labels_are_words=name == "senteval/word_content")
    elif kind.group == "RST":
        splits = {split: _rst(files[split]) for split in SPLITS}
    else:
        labels = labels or tuple(str(number) for number, _ in enumerate(_fields(files["labels"])))
        if len(labels) < 2:
            raise InputError(f"{files['labels']} must name the classes, one a line, and it names {len(labels)}.")
        splits = {split: _discoeval(files[split], kind, labels) for split in SPLITS}
    for split, rows in splits.items():
        if not rows:
            raise InputError(f"{files.get(split) or files['all']} has no {split} rows. Get the whole file again.")
    classes = labels or tuple(sorted({row.label for rows in splits.values() for row in rows}))
    if len({row.label for row in splits["train"]}) < 2:
        path = files.get("train") or files["all"]
        raise InputError(f"{path}: every training row has one label, so there is nothing to learn. Get the whole file.")
    return ProbeTask(kind, splits, classes)


def _fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The official code cuts sentences into words and joins them again, which evens out the spaces."""
    for number, line in read_lines(path):
        if line.strip():
            yield number, [tidy(field) for field in line.rstrip().split("\t")]


def _wrong_count(path: Path, number: int, found: int, expected: str) -> InputError:
    return InputError(
        f"{path}, line {number}: found {found} tab-separated field{'s' * (found != 1)}, expected {expected}. "
        "Mend the line or get the file again."
    )


def _senteval(path: Path, *, labels_are_words: bool) -> dict[str, list[ProbeRow]]:
    splits: dict[str, list[ProbeRow]] = {split: [] for split in SPLITS}
    first_lines: dict[str, int] = {}
    columns = 0
    for number, fields in _fields(path):
        if len(fields) < 3:
            raise _wrong_count(path, number, len(fields), "3 or more: the partition, the label and, last, the sentence")
        if fields[0] not in _PARTITIONS:
            raise InputError(f"{path}, line {number}: the first field is {fields[0][:40]!r}. It must be tr, va or te.")
        splits[_PARTITIONS[fields[0]]].append(ProbeRow.of(fields[1], fields[-1]))
        first_lines.setdefault(fields[1], number)
        columns = max(columns, len(fields))
    trained = {row.label for row in splits["train"]}
    spellings: dict[str, str] = {}
    for label, number in first_lines.items():
        if not labels_are_words and (other := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(f"{path}, line {number}: the label {label!r} is {other!r} elsewhere. Spell it one way.")
        if trained and label not in trained:
            raise InputError(f"{path}, line {number}: no `tr` row has the label {label[:40]!r}. Mend or drop the line.")
    if columns > 3 and not any(" " in row.parts[0][0] for rows in splits.values() for row in rows):
        raise InputError(f"{path}: the last field is one word on every line. Make the sentence the last field.")
    return splits


def _discoeval(path: Path, kind: ProbeKind, labels: Sequence[str]) -> list[ProbeRow]:
    labelled = kind.group != "BSO"
    count = kind.parts + labelled
    rows = []
    for number, fields in _fields(path):
        if len(fields) != count:
            sentences = "a sentence" if kind.parts == 1 else f"{kind.parts} sentences"
            raise _wrong_count(path, number, len(fields), f"{count}: {'a label and ' * labelled}{sentences}")
        if not labelled:
            rows += both_orders(*fields)
        elif fields[0] in labels:
            rows.append(ProbeRow.of(*fields))
        else:
            raise InputError(
                f"{path}, line {number}: the label is {fields[0][:40]!r}. It must be a number from 0 to {labels[-1]}."
            )
    return rows


class _PlainData(pickle.Unpickler):
    """A pickle can run code only through a global, so this loads nothing but built-in containers and scalars."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and sentlm runs no code from a data file")


def _rst(path: Path) -> list[ProbeRow]:
    try:
        with path.open("rb") as stream:
            records = _PlainData(stream, encoding="utf-8").load()
    except Exception as error:  # a damaged pickle raises nearly anything
        reason = str(error) or type(error).__name__
        raise InputError(f"{path} is not a pickle of plain data: {reason}. Use DiscoEval's own file.") from None
    if not isinstance(records, list | tuple):
        raise InputError(f"{path} holds a {type(records).__name__}, not a list of records. Use DiscoEval's own file.")
    rows, units = [], 0
    for number, record in enumerate(records, 1):
        match record:
            case (str(label), left, right) if _is_span(left) and _is_span(right):
                # A small pickle can name one long list any number of times.
                if (units := units + len(left) + len(right)) > _MOST_UNITS:
                    raise InputError(f"{path} has more than {_MOST_UNITS:,} units. Use DiscoEval's own file.")
                rows.append(ProbeRow(label, tuple(tuple(map(tidy, span)) for span in (left, right))))
            case _:
                raise InputError(f"{path}, record {number}: expected a label and two lists of strings, neither empty.")
    return rows


def _is_span(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(unit, str) for unit in value)
