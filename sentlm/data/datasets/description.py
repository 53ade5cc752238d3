"""What the paper's Table 3 says of a dataset, and what its splits share."""

import itertools
import re
from collections import Counter
from typing import Any

from sentlm.data.records import SPLITS, Dataset, Example
from sentlm.text import number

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


def rare_classes(dataset: Dataset) -> list[str]:
    """Classes that occur once in all, among a hundred labels or more. They are usually misspellings."""
    seen = Counter(label for examples in dataset.splits.values() for one in examples for label in one.labels)
    return [dataset.classes[label] for label, count in sorted(seen.items()) if count == 1 and seen.total() >= 100]


def class_counts(dataset: Dataset) -> dict[str, int]:
    """How often each class occurs in training."""
    seen = Counter(label for example in dataset.splits["train"] for label in example.labels)
    return {name: seen[label] for label, name in enumerate(dataset.classes)}


def score_classes(dataset: Dataset) -> list[str]:
    """All the classes, if they look like scores: numbers that have fractions, or that do not run without gaps."""
    numbers = [parsed for name in dataset.classes if (parsed := number(name)) is not None]
    if len(numbers) * 2 <= len(dataset.classes):
        return []
    fractions = not all(score.is_integer() for score in numbers)
    gaps = len(numbers) > 3 and max(numbers) - min(numbers) >= 1.1 * len(numbers)
    return list(dataset.classes) if fractions or gaps else []


def joined_classes(dataset: Dataset) -> list[str]:
    """Classes that look like several labels in one cell: `a|b`, a list, or other classes joined by any mark."""

    def is_joined(name: str) -> bool:
        parts = [part.strip() for part in re.split(r"[,;+/&]| and ", name)]
        of_classes = len(parts) > 1 and number(name) is None and all(part in dataset.classes for part in parts)
        return of_classes or bool(re.search(r"\S ?[|;] ?\S|^[\[{].*[, ].*[\]}]$", name))

    return list(filter(is_joined, dataset.classes))
