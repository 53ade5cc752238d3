"""A batch as the sentence-level model reads it: documents end to end as rows, and the indices into those rows.

Every index is made here, on the host, so that the model only computes. A CUDA graph needs batches of a few fixed
shapes, which a `Frame` gives by adding rows that nothing attends to and that have no weight in the loss.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sentlm.data.task_types import TaskType
from sentlm.models.documents import Documents
from sentlm.predictions import positions


@dataclass(frozen=True)
class Frame:
    """The size to which the batches of a split are padded."""

    documents: int
    longest: int
    """The sentences of the split's longest document."""
    ragged: bool
    """Whether any document is shorter. If none is, attention needs no mask and there is only one shape."""

    @classmethod
    def around(cls, lengths: np.ndarray, documents: int) -> Self:
        """The frame for batches of so many documents, from a split with these lengths."""
        return cls(documents, int(lengths.max()), bool(lengths.min() < lengths.max()))


def size_class(rows: int) -> int:
    """The next of 8, 16, ..., 64, 80, 96, 112, 128, 160, ...: four sizes for each doubling, at least 8 apart."""
    step = max(8, 2 ** (rows.bit_length() - 3))
    return step * math.ceil(rows / step)


@dataclass(frozen=True, kw_only=True)
class Packing:
    """Moves packed rows to attention's [documents, longest] slots and back. Equal documents need no indices."""

    documents: int
    longest: int
    mask: Tensor | None = None
    row_of_slot: Tensor | None = None
    slot_of_row: Tensor | None = None

    def spread(self, rows: Tensor) -> Tensor:
        return rows if self.row_of_slot is None else rows.index_select(0, self.row_of_slot)

    def pack(self, slots: Tensor) -> Tensor:
        return slots if self.slot_of_row is None else slots.index_select(0, self.slot_of_row)


def slot_indices(lengths: np.ndarray, frame: Frame | None = None) -> dict[str, Any]:
    """The arguments of `Packing` for documents of this many rows."""
    frame = frame or Frame.around(lengths, len(lengths))
    size = {"documents": frame.documents, "longest": frame.longest}
    if not frame.ragged:
        return size
    real = np.arange(frame.longest) < _padded(lengths, frame.documents)[:, None]
    seen = real.copy()
    seen[:, 0] = True  # attention over no slot at all, in a document that is padding, would not be a number
    return size | {
        "mask": torch.from_numpy(seen[:, None, None, :]),
        # An empty slot repeats the last row before it. The mask hides it, and its output is dropped.
        "row_of_slot": torch.from_numpy(real.cumsum() - 1),
        "slot_of_row": torch.from_numpy(np.flatnonzero(real)),
    }


def packed(task_type: TaskType, vectors: Tensor, lengths: np.ndarray, frame: Frame | None = None) -> dict[str, Any]:
    """What `SentenceLevel` takes for documents of these lengths, whose vectors lie end to end."""
    has_cls = not task_type.per_sentence
    if has_cls:
        lengths = lengths + 1
        if frame is not None:
            frame = Frame(frame.documents, frame.longest + 1, frame.ragged)
    position = positions(lengths)
    indices = {}
    if not task_type.shuffled:
        indices["positions"] = position
    if task_type.pair:
        indices["segments"] = position == np.repeat(lengths - 1, lengths)
    if has_cls:
        indices["sources"] = np.where(position > 0, (position > 0).cumsum(), 0)
        indices["read"] = np.flatnonzero(position == 0)
    inputs = {name: torch.as_tensor(values, dtype=torch.long) for name, values in indices.items()}
    inputs |= {"vectors": vectors, **slot_indices(lengths, frame)}
    if frame is None:
        return inputs

    rows = size_class(len(position)) if frame.ragged else frame.documents * frame.longest
    sizes = dict.fromkeys(("vectors", "positions", "segments", "sources", "slot_of_row"), rows)
    sizes["read"] = frame.documents
    for name, size in sizes.items():
        if name in inputs:  # padding repeats the first entry, which is sure to be a valid one
            first = inputs[name][:1]
            inputs[name] = torch.cat([inputs[name], first.expand(size - len(inputs[name]), *first.shape[1:])])
    return inputs


def vector_inputs(vectors: np.ndarray, documents: Documents, frame: Frame | None = None) -> dict[str, Any]:
    """What `SentenceLevel` takes for these documents, from the array of all vectors."""
    rows = torch.from_numpy(np.asarray(vectors[documents.sentences], dtype=np.float32))
    return packed(documents.task_type, rows, documents.lengths, frame)


def padded_targets(targets: np.ndarray, inputs: dict[str, Any], padding: float) -> Tensor:
    """The targets, with one for each output that the model gives for these padded inputs."""
    outputs = len(inputs["read"]) if "read" in inputs else len(inputs["vectors"])
    return torch.from_numpy(_padded(targets, outputs, padding))


def _padded(values: np.ndarray, size: int, filler: float = 0) -> np.ndarray:
    return np.concatenate([values, np.full((size - len(values), *values.shape[1:]), filler, dtype=values.dtype)])
