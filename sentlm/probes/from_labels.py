"""A probe on a dataset's own labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sentlm.data.datasets.example_ids import example_ids
from sentlm.data.records import Dataset, Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.probes.tasks import ProbeKind, ProbeRow, ProbeTask

NAME = "labels"


def kind_of(task_type: str) -> ProbeKind:
    """The protocol for the labels of a dataset of this task type, without its classes."""
    task = TASK_TYPES[task_type]
    assert task.target.probe_evaluation, "planning refuses any other target"
    return ProbeKind(
        suite="corpus",
        group=NAME,
        evaluation=task.target.probe_evaluation,
        features="relation" if task.pair else "side_by_side",
        parts=2 if task.pair else 1,
        task_type=task_type,
    )


def build(dataset: Dataset) -> ProbeTask:
    """A dataset's labels as a task. A row is a sentence, a document as one text, or a premise and its hypothesis."""
    kind = replace(kind_of(dataset.task), labels=dataset.classes)
    ids = example_ids(dataset)
    return ProbeTask.of(kind, {split: list(_rows(dataset, own, ids[split])) for split, own in dataset.splits.items()})


def _rows(dataset: Dataset, examples: Sequence[Example], ids: Sequence[str]) -> Iterator[ProbeRow]:
    task = TASK_TYPES[dataset.task]
    for origin, example in zip(ids, examples, strict=True):
        for label, texts in zip(example.labels, task.items(example), strict=True):
            yield ProbeRow.of(task.target.label_text(label, dataset.classes), *texts)._replace(origin=origin)
