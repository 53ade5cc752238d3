"""An id for each example of a dataset, by which predictions are matched with it."""

import hashlib
from collections import Counter

from sentlm.data.records import SPLITS, Dataset


def example_ids(dataset: Dataset) -> dict[str, list[str]]:
    """The ids of each split's examples, in their order. No two in a dataset are alike.

    An id is a hash of the example's text, so it is the same in every fold, and stays when a label is corrected. Exact
    copies get `-2`, `-3` and so on, counted from the test split, whose ids then do not depend on the other splits.
    """
    seen: Counter[str] = Counter()
    ids: dict[str, list[str]] = {split: [] for split in SPLITS}
    for split in reversed(SPLITS):
        for example in dataset.splits[split]:
            # The letter keeps pandas and spreadsheets from reading an id as a number.
            name = "x" + hashlib.sha256("\n".join(example.sentences).encode()).hexdigest()[:15]
            seen[name] += 1
            ids[split].append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids
