"""Gives a command the splits of a dataset as JSON Lines, with exactly the examples that the built-in stages read."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from sentlm.data.datasets.example_ids import example_ids
from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.stages.inputs.datasets import dataset_folds, dataset_input, load_dataset
from sentlm.sweep.catalogue import CommandData
from sentlm.sweep.script.exported import ExportedDataset, LabelForm
from sentlm.utils import atomic

COMMAND_DATA = CommandData(input_of=dataset_input, folds_of=dataset_folds, exporter=f"{__name__}:exported")
_FORMAT = 1
"""Part of the files' names. Raise it when their content changes."""
_latest: dict[str, ExportedDataset] = {}
"""The datasets of the latest runs. The next one is likely to read the same."""
_MOST_REMEMBERED = 2


def _form_of(task: TaskType) -> LabelForm:
    if task.shuffled:
        return "place of each sentence"
    if task.target.cell == "class":
        return "class of each sentence" if task.per_sentence else "class"
    return "number" if task.target.cell == "number" else "set of classes"


def _record(name: str, example: Example, task: TaskType, classes: Sequence[str]) -> dict[str, Any]:
    """One line of a split's file. Sentences to order are shuffled, so that their order gives nothing away."""
    sentences, form = example.sentences, _form_of(task)
    if form == "place of each sentence":
        places = sorted(range(len(sentences)), key=lambda place: hashlib.sha256(f"{name} {place}".encode()).digest())
        return {"id": name, "sentences": [sentences[place] for place in places], "label": places}
    if form == "class of each sentence":
        return {"id": name, "sentences": sentences, "label": [classes[label] for label in example.labels]}
    [label], [texts] = example.labels, task.items(example)
    if form != "number":
        label = classes[label] if form == "class" else [classes[member] for member in label]
    if task.pair:
        return {"id": name, "premise": texts[0], "hypothesis": texts[1], "label": label}
    return {"id": name, "text": texts[0], "sentences": sentences, "label": label}


def exported(location: Mapping[str, Any]) -> ExportedDataset:
    """The dataset at a location. Its files are in the store's cache, and are written if they are not there."""
    key = hashlib.sha256(orjson.dumps([_FORMAT, location["copy"], location["spellings"]])).hexdigest()[:32]
    if key in _latest and all(path.is_file() for path in _latest[key].files.values()):
        return _latest[key]
    dataset = load_dataset(location)
    task, ids, classes = TASK_TYPES[dataset.task], example_ids(dataset), location["spellings"] or dataset.classes

    def records(split: str) -> list[dict[str, Any]]:
        return [_record(*named, task, classes) for named in zip(ids[split], dataset.splits[split], strict=True)]

    # transformers' example scripts take JSON Lines only under this ending.
    files = {split: Path(location["copy"]).with_name(f"{key}.{split}.json") for split in dataset.splits}
    for split, path in files.items():
        if not path.is_file():
            with atomic.writing(path) as temporary:
                temporary.write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in records(split)))
                temporary.chmod(temporary.stat().st_mode & 0o444)  # all runs share it
    if len(_latest) >= _MOST_REMEMBERED:
        del _latest[next(iter(_latest))]
    _latest[key] = ExportedDataset(
        files=files,
        form=_form_of(task),
        classes=classes,
        test_labels={record["id"]: record["label"] for record in records("test")},
        test_groups=task.test_groups(dataset.splits["test"]),
    )
    return _latest[key]
