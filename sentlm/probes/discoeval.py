"""DiscoEval's tasks (Chen, Chu and Gimpel, 2019): each one's protocol, its files and their reader."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from sentlm.data.benchmark_files import wrong_count
from sentlm.data.records import SPLITS
from sentlm.errors import InputError
from sentlm.probes.official_files import OfficialTask, TaskFiles, checked_task, read_fields
from sentlm.probes.tasks import ClassifierSettings, ProbeKind, ProbeRow, ProbeTask, both_orders
from sentlm.text import fault, tidy

_MOST_UNITS = 2_000_000
_TEXT_FILES = {"train": "train.txt", "dev": "valid.txt", "test": "test.txt"}
_LICENSED = "It is in {repository}, but its text is licensed by the LDC, so copy it from there yourself."
_BINARY = ("0", "1")
_UNREGULARISED = ClassifierSettings(strengths=(1e-9,))

SP = ProbeKind(suite="discoeval", group="SP", features="first_minus_each", parts=5, labels=tuple("01234"))
BSO = ProbeKind(
    suite="discoeval", group="BSO", features="ordered_pair", order="shuffled_pairs", parts=2, labels=_BINARY, block=2
)
DC = ProbeKind(
    suite="discoeval",
    group="DC",
    parts=6,
    labels=_BINARY,
    block=2,
    protocol=replace(_UNREGULARISED, hidden=2000, tenacity=8, epoch_size=15),
)
_SSP = ProbeKind(suite="discoeval", group="SSP", labels=_BINARY, protocol=_UNREGULARISED)
_RELATION = ProbeKind(
    suite="discoeval",
    group="",
    features="relation",
    parts=2,
    protocol=replace(_UNREGULARISED, epoch_size=1, max_epoch=15),
)


def _labelled_rows(path: Path, kind: ProbeKind) -> list[ProbeRow]:
    labels = kind.labels or ()
    rows = []
    for number, fields in read_fields(path):
        if len(fields) != kind.parts + 1:
            sentences = "a sentence" if kind.parts == 1 else f"{kind.parts} sentences"
            raise wrong_count(path, number, len(fields), f"{kind.parts + 1}: a label and {sentences}")
        if fields[0] not in labels:
            raise fault(path, number, f"the label is {fields[0][:40]!r}. It must be a number from 0 to {labels[-1]}.")
        rows.append(ProbeRow.of(*fields))
    return rows


def _pair_rows(path: Path) -> list[ProbeRow]:
    rows = []
    for number, fields in read_fields(path):
        if len(fields) != 2:
            raise wrong_count(path, number, len(fields), "2: 2 sentences")
        rows += both_orders(*fields)
    return rows


class _PlainData(pickle.Unpickler):
    """An unpickler of built-in containers and scalars only. A pickle can run code only through a global."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and sentlm runs no code from a data file")


def _rst_rows(path: Path) -> list[ProbeRow]:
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
                units += len(left) + len(right)
                if units > _MOST_UNITS:
                    raise InputError(f"{path} has more than {_MOST_UNITS:,} units. Use DiscoEval's own file.")
                rows.append(ProbeRow(label, tuple(tuple(map(tidy, span)) for span in (left, right))))
            case _:
                raise InputError(f"{path}, record {number}: expected a label and two lists of strings, neither empty.")
    return rows


def _is_span(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(unit, str) for unit in value)


def _read_labelled(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    return checked_task(kind, files, {split: _labelled_rows(files[split], kind) for split in SPLITS})


def _read_pairs(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    return checked_task(kind, files, {split: _pair_rows(files[split]) for split in SPLITS})


def _read_pdtb(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    classes = len(list(read_fields(files["labels"])))
    if classes < 2:
        raise InputError(f"{files['labels']} must name the classes, one a line, and it names {classes}.")
    numbered = replace(kind, labels=tuple(map(str, range(classes))))
    return replace(_read_labelled(numbered, files), kind=kind)


def _read_rst(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    return checked_task(kind, files, {split: _rst_rows(files[split]) for split in SPLITS})


def _domains(kind: ProbeKind, read: Callable[[ProbeKind, TaskFiles], ProbeTask], *names: str) -> list[OfficialTask]:
    return [OfficialTask(kind=kind, folder=f"{kind.group}/{name}", files=_TEXT_FILES, read=read) for name in names]


def _pdtb(group: str, folder: str) -> OfficialTask:
    files = _TEXT_FILES | {"labels": "labelset.txt"}
    return OfficialTask(
        kind=replace(_RELATION, group=group), folder=folder, files=files, read=_read_pdtb, by_hand=_LICENSED
    )


TASKS = {
    f"discoeval/{task.folder}": task
    for task in (
        *_domains(SP, _read_labelled, "arxiv", "rocstory", "wiki"),
        *_domains(BSO, _read_pairs, "arxiv", "rocstory", "wiki"),
        *_domains(DC, _read_labelled, "chat", "wiki"),
        *_domains(_SSP, _read_labelled, "abs"),
        _pdtb("PDTB-E", "PDTB/Explicit"),
        _pdtb("PDTB-I", "PDTB/Implicit"),
        OfficialTask(
            kind=replace(_RELATION, group="RST"),
            folder="RST",
            files={split: f"RST_{split.upper()}.pkl" for split in SPLITS},
            read=_read_rst,
            by_hand=_LICENSED,
        ),
    )
}
