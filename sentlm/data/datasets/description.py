"""What the paper's Table 3 says of a dataset, and what its splits share."""

import itertools
from typing import Any

from sentlm.data.records import SPLITS, Dataset, Example

_MARKS = str.maketrans("", "", ".,;:!?\"'`()[]-")


def table3(dataset: Dataset) -> dict[str, Any]:
    """The examples in each split, and the most and the mean sentences in one. An NLI hypothesis counts as one."""
    lengths = [len(example.sentences) for examples in dataset.splits.values() for example in examples]
    sizes = {split: len(dataset.splits[split]) for split in SPLITS}
    return {**sizes, "max_sentences": max(lengths), "mean_sentences": sum(lengths) / len(lengths)}


def likeness(example: Example) -> str:
    """What two copies of an example share. Case, spaces and marks do not count."""
    return "".join("".join(example.sentences).casefold().translate(_MARKS).split())


def overlap(dataset: Dataset) -> dict[str, int]:
    """How many examples of one split are in an earlier one too, by `"test in train"`."""
    keys = {split: list(map(likeness, examples)) for split, examples in dataset.splits.items()}
    shared = {}
    for earlier, later in itertools.combinations(SPLITS, 2):
        known = set(keys[earlier])
        if count := sum(key in known for key in keys[later]):
            shared[f"{later} in {earlier}"] = count
    return shared
