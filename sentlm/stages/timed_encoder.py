"""An encoder that notes how long its sentences take, for the price of other `embed` runs."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sentlm.encoders.encoder import CHUNK, EncodedBatch, Encoder
from sentlm.encoders.shape import Role, View

_FEWEST_BATCHES = 8
_SAMPLED_BATCHES = 10


class Timing(NamedTuple):
    sentences: float
    seconds: float


class TimedEncoder:
    """The first batch also loads and chooses kernels, so it is taken to last as long as the others do."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.details = encoder, encoder.details
        self._batches = self._computed = self._sentences = self._characters = 0
        self._first_ended = self._last_ended = self._preparing_seconds = 0.0

    def batches(self, sentences: list[str], role: Role) -> Iterable[EncodedBatch]:
        self._sentences += len(sentences)
        self._characters += sum(map(len, sentences))
        started = time.perf_counter()
        batches = self._encoder.batches(sentences, role)
        if not self._preparing_seconds:  # later chunks are prepared between the first batch and the last
            self._preparing_seconds = time.perf_counter() - started
        return batches

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        arrays = self._encoder.compute(batch, views)
        self._last_ended = time.perf_counter()
        if not self._batches:
            self._first_ended = self._last_ended
        self._batches += 1
        self._computed += len(batch.places)
        return arrays

    @property
    def mean_characters(self) -> float:
        return round(self._characters / self._sentences, 1)

    def so_far(self) -> Timing | None:
        """None after too few batches to tell."""
        if self._batches < _FEWEST_BATCHES:
            return None
        seconds_a_batch = (self._last_ended - self._first_ended) / (self._batches - 1)
        return Timing(self._computed, self._preparing_seconds + seconds_a_batch * self._batches)

    def time_a_sample(self, sentences: Iterable[str], views: Sequence[View]) -> Timing:
        """Prepare one chunk, and compute a few of its batches. They go by length, so evenly spaced ones are taken."""
        chunk: dict[str, None] = {}
        for sentence in sentences:
            chunk[sentence] = None
            if len(chunk) == CHUNK:
                break
        batches = list(self.batches(list(chunk), "text"))
        count = min(_SAMPLED_BATCHES, len(batches))
        chosen = [batches[(2 * place + 1) * len(batches) // (2 * count)] for place in range(count)]
        for batch in (chosen[0], *chosen):
            self.compute(batch, views)
        share = count / len(batches)
        return Timing(len(chunk) * share, self._preparing_seconds * share + self._last_ended - self._first_ended)
