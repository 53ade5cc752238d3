"""Figures that describe a dataset: those of the paper's Table 3, and those of its labels."""

import statistics
from typing import Any

from sentlm.data.records import SPLITS, Dataset
from sentlm.data.task_types import TASK_TYPES


def table3(dataset: Dataset) -> dict[str, Any]:
    """The examples in each split, and the most and the mean sentences in one. An NLI hypothesis counts as one."""
    lengths = [len(example.sentences) for examples in dataset.splits.values() for example in examples]
    sizes = {split: len(dataset.splits[split]) for split in SPLITS}
    return {**sizes, "max_sentences": max(lengths), "mean_sentences": sum(lengths) / len(lengths)}


def of_labels(dataset: Dataset) -> dict[str, Any]:
    """The spread of the scores in train, or how many labels its examples have. Empty for other tasks."""
    cell = TASK_TYPES[dataset.task].target.cell
    if cell == "class":
        return {}
    labels = [example.labels[0] for example in dataset.splits["train"]]
    if cell == "number":
        mean, deviation = statistics.mean(labels), statistics.pstdev(labels)
        return {"scores": {"lowest": min(labels), "highest": max(labels), "mean": mean, "deviation": deviation}}
    sizes = list(map(len, labels))
    return {"labels_each": {"mean": statistics.fmean(sizes), "most": max(sizes), "with_none": sizes.count(0)}}
