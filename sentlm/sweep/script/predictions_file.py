"""Reads the file `{predictions}`, checks it against the test split, and gives what a built-in stage would keep."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.sweep.metrics import is_test
from sentlm.sweep.script.exported import ExportedDataset, LabelForm
from sentlm.text import read_jsonl
from sentlm.utils.wording import counted, some

MAX_BYTES = 2 << 30
_FORM = 'Write a line of JSON for each test example: {"id": ..., "label": ..., "predicted": ...}.'
_NOT_SCORES = ("id", "group", "label")


class _Line(NamedTuple):
    """One example of the file."""

    number: int
    fields: dict[str, Any]

    def error(self, cause: str) -> InputError:
        return InputError(f"{{predictions}}, line {self.number}: {cause}")

    def get(self, key: str) -> Any:
        if self.fields.get(key) is None:
            raise self.error(f"there is no `{key}`. {_FORM}")
        return self.fields[key]

    def name(self, key: str, value: Any) -> str:
        """An id or a class as text, so that 1, 1.0 and "1" are the same."""
        if not isinstance(value, str | int | float) or value != value:
            raise self.error(f"`{key}` has {value!r:.60}, which is no name or number. Mend it.")
        if isinstance(value, bool):
            return str(value).lower()
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)

    def names(self, key: str, form: LabelForm) -> list[str]:
        """The classes under a key: one, or those of a list."""
        value = self.get(key)
        if form != "class" and not isinstance(value, list):
            raise self.error(f"`{key}` is {value!r:.60}. Write a list, with the {form}.")
        return [self.name(key, item) for item in ([value] if form == "class" else value)]

    def finite(self, key: str) -> float:
        value = self.get(key)
        if not isinstance(value, int | float) or not abs(value) < 1e30:
            raise self.error(f"`{key}` is {value!r:.60}. Write a finite number.")
        return float(value)


def _lines_by_id(path: Path) -> dict[str, _Line]:
    if not path.is_file():
        raise InputError(f"it was given {{predictions}}, and wrote no such file. {_FORM}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{{predictions}} holds more than {MAX_BYTES >> 30} GB. Leave out the texts and the vectors.")
    lines: dict[str, _Line] = {}
    for line in map(_Line._make, read_jsonl(path)):
        name = line.name("id", line.get("id"))
        if (first := lines.setdefault(name, line)) is not line:
            raise line.error(f"the id {name!r:.60} is on line {first.number} too. Write each example once.")
    if not lines:
        raise InputError(f"{{predictions}} is empty. {_FORM}")
    return lines


def _check_ids(lines: Mapping[str, _Line], dataset: ExportedDataset) -> None:
    for name, line in lines.items():
        if name not in dataset.test_labels:
            raise line.error(f"no test example has the id {name!r:.60}. Copy each `id` from the test split's file.")
    if absent := [(number, name) for number, name in enumerate(dataset.test_labels, 1) if name not in lines]:
        number, name = absent[0]
        raise InputError(
            f"{{predictions}} lacks {counted(len(absent), 'test example')} of {len(dataset.test_labels):,}, such as "
            f"the id {name!r} on line {number} of the test split. Predict them all, also those of the last batch."
        )


def _form_of(lines: Sequence[_Line]) -> LabelForm:
    """What the labels are, where there is no dataset to say so."""
    pairs = [(line.get("label"), line.get("predicted")) for line in lines]
    if all(isinstance(label, list) and isinstance(predicted, list) for label, predicted in pairs):
        is_aligned = all(len(label) == len(predicted) > 0 for label, predicted in pairs)
        return "class of each sentence" if is_aligned else "set of classes"
    has_fractions = any(isinstance(value, float) and not value.is_integer() for pair in pairs for value in pair)
    return "number" if has_fractions else "class"


class _Classes:
    """The number of each class, by what the program calls it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._numbers = {name.casefold(): number for number, name in enumerate(names)}
        """By the dataset's own names."""
        self._called: dict[str, int] = {}
        self._first_called: dict[int, tuple[str, _Line]] = {}

    def learn(self, called: str, number: int, line: _Line) -> None:
        """Note what the program calls the true class of an example."""
        earlier, first = self._first_called.setdefault(number, (called, line))
        if earlier != called or self._called.setdefault(called, number) != number:
            other = first if earlier != called else self._first_called[self._called[called]][1]
            raise line.error(
                f"its `label` is {called!r:.60} and the test split has {self.names[number]!r}, which does not fit "
                f"line {other.number}. Check that the ids and the labels are in the same order."
            )

    def of(self, called: str, line: _Line, *, may_add: bool) -> int:
        """A predicted class. Where the program has given labels, a name that none has is that of a wrong class."""
        if called in self._called:
            return self._called[called]
        number = self._numbers.get(called.casefold())
        if not self._called:
            if number is None:
                raise line.error(
                    f"{called!r:.60} is none of the classes {some(self.names, 12)}. Write a class's name or, with "
                    "names or numbers of your own, add the true `label` in the same form."
                )
            return number
        if number is None or number in self._first_called:
            unused = (at for at in range(len(self.names)) if at not in self._first_called)
            number = len(self.names) if may_add else next(unused, None)
            if number is None:
                raise line.error(f"{called!r:.60} is none of the dataset's classes. Leave it out.")
            if may_add:
                self.names.append(called)
        self.learn(called, number, line)
        return number


def _of_classes(
    lines: Sequence[_Line], truths: Sequence[list[str]], names: Sequence[str], form: LabelForm
) -> Predictions:
    classes = _Classes(names)
    numbers = {name: number for number, name in enumerate(names)}

    def one_each(line: _Line, key: str, truth: list[str]) -> list[str]:
        if len(called := line.names(key, form)) != len(truth):
            raise line.error(f"`{key}` has {len(called)} classes for {len(truth)} sentences. Give each sentence one.")
        return called

    for line, truth in zip(lines, truths, strict=True) if "label" in lines[0].fields else ():
        for called, name in zip(one_each(line, "label", truth), truth, strict=True):
            classes.learn(called, numbers[name], line)
    predicted = [
        classes.of(called, line, may_add=True)
        for line, truth in zip(lines, truths, strict=True)
        for called in one_each(line, "predicted", truth)
    ]
    labels = [numbers[name] for truth in truths for name in truth]
    if set(predicted).isdisjoint(range(len(names))):
        raise lines[0].error("no `predicted` in the file is any `label`. Write both as names, or both as numbers.")
    return Predictions.of_classes(predicted, labels, list(map(len, truths))).with_classes(classes.names)


def _members(sets: Sequence[Sequence[str]]) -> dict[str, frozenset[int]]:
    """For each class, the indexes of the sets that hold it."""
    members: dict[str, set[int]] = {}
    for index, names in enumerate(sets):
        for name in names:
            members.setdefault(name, set()).add(index)
    return {name: frozenset(indexes) for name, indexes in members.items()}


def _of_label_sets(lines: Sequence[_Line], truths: Sequence[list[str]], names: Sequence[str]) -> Predictions:
    classes, true_members = _Classes(names), _members(truths)
    if "label" in lines[0].fields:  # a class of the program's is the one that the same examples have
        unmatched: dict[Hashable, list[str]] = {}
        for name, members in true_members.items():
            unmatched.setdefault(members, []).append(name)
        for called, members in _members([line.names("label", "set of classes") for line in lines]).items():
            if not (alike := unmatched.get(members)):
                cause = f"no class of the test split has just the examples whose `label` holds {called!r:.60}."
                raise lines[min(members)].error(f"{cause} List each example's classes, and check the ids' order.")
            name = called if called in alike else alike[0]
            alike.remove(name)
            classes.learn(called, names.index(name), lines[min(members)])
    predicted, labels = np.zeros((2, len(lines), len(names)), dtype=bool)
    for index, line in enumerate(lines):
        for called in line.names("predicted", "set of classes"):
            predicted[index, classes.of(called, line, may_add=False)] = True
    for name, members in true_members.items():
        labels[list(members), names.index(name)] = True
    return Predictions.of_label_sets(predicted, labels).with_classes(names)


def _of_values(lines: Sequence[_Line], truths: Sequence[float]) -> Predictions:
    for line, truth in zip(lines, truths, strict=True):
        if "label" in line.fields and not math.isclose(line.finite("label"), truth, rel_tol=1e-3, abs_tol=1e-3):
            cause = f"its `label` is {line.fields['label']} and the test split has {truth}."
            raise line.error(f"{cause} Predict on the dataset's own scale, and check the ids' order.")
    return Predictions.of_values([line.finite("predicted") for line in lines], truths)


def _of_orders(lines: Sequence[_Line], truths: Sequence[list[int]]) -> Predictions:
    for line, truth in zip(lines, truths, strict=True):
        places = line.get("predicted")
        if not isinstance(places, list) or any(type(at) is not int for at in places) or sorted(places) != sorted(truth):
            raise line.error(f"`predicted` must give each of the {len(truth)} sentences a place of its own, from 0.")
    predicted = [place for line in lines for place in line.fields["predicted"]]
    return Predictions.of_orders(predicted, [place for truth in truths for place in truth], list(map(len, truths)))


def _score_columns(line: _Line) -> Iterator[str]:
    return (key for key, value in line.fields.items() if key not in _NOT_SCORES and isinstance(value, int | float))


def _of_scores(lines: Sequence[_Line]) -> Predictions:
    if not (columns := list(_score_columns(lines[0]))):
        raise lines[0].error(f"there is neither `predicted` nor a score. {_FORM}")
    scores = {key if is_test(key) else f"test_{key}": [line.finite(key) for line in lines] for key in columns}
    return Predictions.of_scores(scores)


def _of_labels(lines: Sequence[_Line], dataset: ExportedDataset | None) -> Predictions:
    form = dataset.form if dataset else _form_of(lines)
    truths: list[Any]
    if dataset:
        truths = [[label] if form == "class" else label for label in dataset.test_labels.values()]
    else:
        truths = [line.finite("label") if form == "number" else line.names("label", form) for line in lines]
    if form == "number":
        return _of_values(lines, truths)
    if form == "place of each sentence":
        return _of_orders(lines, truths)
    names = {name for truth in truths for name in truth}
    if form != "set of classes":
        return _of_classes(lines, truths, dataset.classes if dataset else sorted(names), form)
    names.update(name for line in lines for name in line.names("predicted", form))
    return _of_label_sets(lines, truths, dataset.classes if dataset else sorted(names))


def read(path: Path, dataset: ExportedDataset | None) -> Predictions:
    """The predictions in a file, in the order of a dataset's test split or else of their ids. Raises `InputError`."""
    by_id = _lines_by_id(path)
    if dataset:
        _check_ids(by_id, dataset)
    ids = list(dataset.test_labels) if dataset else sorted(by_id)
    lines = [by_id[name] for name in ids]
    has_labels = any("predicted" in line.fields for line in lines)
    predictions = _of_labels(lines, dataset) if has_labels else _of_scores(lines)
    groups = dataset.test_groups if dataset else None
    if any("group" in line.fields for line in lines):  # with a word in front, since group 1 is not example 1
        groups = [f"group {line.name('group', line.get('group'))}" for line in lines]
    return predictions.with_ids(ids, groups)
