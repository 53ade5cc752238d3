"""Tells when two examples are copies of each other, and counts those that a dataset's splits share."""

import itertools

from sentlm.data.records import SPLITS, Dataset, Example
from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.text.plain import plain

CopyKey = tuple[str, ...]


def copy_key(example: Example, task: TaskType) -> CopyKey:
    """What the copies of an example share: its plain text, or a pair's two texts in either order, but not its label."""
    texts = (example.sentences[:-1], example.sentences[-1:]) if task.pair else (example.sentences,)
    return tuple(sorted(plain(*text) for text in texts))


def overlap(dataset: Dataset) -> dict[str, int]:
    """How many examples of one split are in an earlier one too, by `"test in train"`."""
    task = TASK_TYPES[dataset.task]
    keys = {split: [copy_key(example, task) for example in examples] for split, examples in dataset.splits.items()}
    shared = {}
    for earlier, later in itertools.combinations(SPLITS, 2):
        known = set(keys[earlier])
        if count := sum(key in known for key in keys[later]):
            shared[f"{later} in {earlier}"] = count
    return shared
