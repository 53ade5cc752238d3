"""What every kind of encoder offers, and one representation of it for stages that encode as they go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from sentlm.encoders.shape import View

CHUNK = 8192
"""Sentences that are tokenised and sorted at a time. It fixes the order of a vector file's rows."""


@dataclass(frozen=True)
class EncodedBatch:
    places: list[int]
    """Where its sentences are in the chunk."""
    items: list[Any]
    """Its sentences, in the form that the encoder computes on."""
    truncated: int = 0


class Encoder(Protocol):
    def batches(self, sentences: list[str]) -> Iterator[EncodedBatch]:
        """Every sentence once, in an order that depends on nothing but the sentences and the tokenizer."""

    def compute(self, items: list[Any], views: Sequence[View]) -> list[np.ndarray]:
        """For each view, float32 [sentences, width], before any normalisation."""


def vectors_of(encoder: Encoder, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
    arrays = []
    for view, array in zip(views, encoder.compute(batch.items, views), strict=True):
        if not np.isfinite(array).all():
            raise FloatingPointError("the encoder gave a vector that is not finite. Check its weights.")
        if view.normalize:
            array = array / np.maximum(np.linalg.norm(array, axis=1, keepdims=True), 1e-12)
        arrays.append(array)
    return arrays


class SentenceEncoder:
    """One layer and pooling of a frozen encoder."""

    def __init__(self, encoder: Encoder, view: View) -> None:
        self._encoder, self._view = encoder, view
        self.truncated = 0
        """Sentences that were cut short, over all calls."""

    @cached_property
    def width(self) -> int:
        return int(getattr(self._encoder, "width", None) or self.encode(["A sentence."]).shape[1])

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """float32 [sentences, width]. A sentence that is there twice is encoded once."""
        if not len(sentences):
            return np.empty((0, self.width), np.float32)
        distinct = list(dict.fromkeys(sentences))
        rows: dict[str, int] = {}
        arrays = []
        for start in range(0, len(distinct), CHUNK):
            for batch in self._encoder.batches(distinct[start : start + CHUNK]):
                arrays += vectors_of(self._encoder, batch, [self._view])
                self.truncated += batch.truncated
                for place in batch.places:
                    rows[distinct[start + place]] = len(rows)
        return np.concatenate(arrays)[[rows[sentence] for sentence in sentences]]
