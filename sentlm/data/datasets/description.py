"""What the paper's Table 3 says of a dataset."""

from typing import Any

from sentlm.data.records import SPLITS, Dataset


def table3(dataset: Dataset) -> dict[str, Any]:
    """The examples in each split, and the most and the mean sentences in one. An NLI hypothesis counts as one."""
    lengths = [len(example.sentences) for examples in dataset.splits.values() for example in examples]
    sizes = {split: len(dataset.splits[split]) for split in SPLITS}
    return {**sizes, "max_sentences": max(lengths), "mean_sentences": sum(lengths) / len(lengths)}
