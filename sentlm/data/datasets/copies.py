"""Tells when two examples are copies of each other, and counts those that a dataset's splits share."""

import itertools
import re
import unicodedata

from sentlm.data.records import SPLITS, Dataset, Example
from sentlm.data.task_types import TASK_TYPES, TaskType

# The marks of prose, with their typeset forms (dashes and curly quotes) and their Chinese and Japanese ones.
_PUNCTUATION = re.compile(r"""[-.,;:!?"'`()\[\]«»\u2010-\u201f\u3001\u3002\u300c-\u300f]""")

CopyKey = tuple[str, ...]


def _plain(sentences: tuple[str, ...]) -> str:
    """Text without case, spaces and punctuation. One that is all punctuation, such as `:)`, keeps it."""
    text = "".join(unicodedata.normalize("NFKC", "".join(sentences)).casefold().split())
    return _PUNCTUATION.sub("", text) or text


def copy_key(example: Example, task: TaskType) -> CopyKey:
    """What the copies of an example share: its plain text, or a pair's two texts in either order, but not its label."""
    texts = (example.sentences[:-1], example.sentences[-1:]) if task.pair else (example.sentences,)
    return tuple(sorted(map(_plain, texts)))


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
