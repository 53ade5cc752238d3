"""A probe on a dataset's own labels."""

from collections.abc import Iterator, Sequence

from sentlm.data.records import Dataset, Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.probes.tasks import ProbeKind, ProbeRow, ProbeTask

NAME = "labels"


def build(dataset: Dataset) -> ProbeTask:
    """A dataset's labels as a task. A row is a sentence, a document as one text, or a premise and its hypothesis."""
    pair = TASK_TYPES[dataset.task].pair
    kind = ProbeKind(
        suite="corpus",
        group=NAME,
        features="relation" if pair else "side_by_side",
        parts=2 if pair else 1,
        labels=dataset.classes,
    )
    return ProbeTask.of(kind, {split: list(_rows(dataset, examples)) for split, examples in dataset.splits.items()})


def _rows(dataset: Dataset, examples: Sequence[Example]) -> Iterator[ProbeRow]:
    task = TASK_TYPES[dataset.task]
    for number, example in enumerate(examples):
        labels = [dataset.classes[label] for label in example.labels]
        if task.target == "sentence":
            for label, sentence in zip(labels, example.sentences, strict=True):
                yield ProbeRow.of(label, sentence)._replace(origin=f"document {number}")
        elif task.pair:
            yield ProbeRow.of(labels[0], " ".join(example.sentences[:-1]), example.sentences[-1])
        else:
            yield ProbeRow.of(labels[0], " ".join(example.sentences))
