"""An encoder that notes how long its sentences take, for the price of other `embed` runs."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sentlm.encoders.encoder import CHUNK, EncodedBatch, Encoder
from sentlm.encoders.shape import Role, View

_FEWEST_BATCHES = 8
_SAMPLED_BATCHES = 10


class EncodingTime(NamedTuple):
    """How many sentences were encoded, and in how many seconds."""

    sentences: float
    seconds: float


class TimedEncoder:
    """An encoder with a clock. The first batch also chooses kernels, so it counts as lasting as long as the others."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.details = encoder, encoder.details
        # A run that continues from a checkpoint is given all the sentences, and computes only the rest.
        self._given_sentences = self._given_characters = 0
        self._computed_sentences = self._computed_batches = 0
        self._first_ended = self._last_ended = 0.0
        """When the first batch and the latest were done."""
        self._preparing_seconds = 0.0

    def batches(self, sentences: list[str], role: Role) -> Iterable[EncodedBatch]:
        self._given_sentences += len(sentences)
        self._given_characters += sum(map(len, sentences))
        started = time.perf_counter()
        batches = self._encoder.batches(sentences, role)
        if not self._preparing_seconds:  # later chunks are prepared between the first batch and the last
            self._preparing_seconds = time.perf_counter() - started
        return batches

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        arrays = self._encoder.compute(batch, views)
        self._last_ended = time.perf_counter()
        if not self._computed_batches:
            self._first_ended = self._last_ended
        self._computed_batches += 1
        self._computed_sentences += len(batch.places)
        return arrays

    @property
    def mean_characters(self) -> float:
        return round(self._given_characters / self._given_sentences, 1)

    def so_far(self) -> EncodingTime | None:
        """The time of what has been computed, or None after too few batches to tell."""
        if self._computed_batches < _FEWEST_BATCHES:
            return None
        seconds_a_batch = (self._last_ended - self._first_ended) / (self._computed_batches - 1)
        seconds = self._preparing_seconds + seconds_a_batch * self._computed_batches
        return EncodingTime(self._computed_sentences, seconds)

    def time_a_sample(self, sentences: Iterable[str], views: Sequence[View]) -> EncodingTime:
        """Prepare one chunk, and compute a few of its batches. They go by length, so evenly spaced ones are taken."""
        chunk: dict[str, None] = {}
        for sentence in sentences:
            chunk[sentence] = None
            if len(chunk) == CHUNK:
                break
        batches = list(self.batches(list(chunk), "text"))
        count = min(_SAMPLED_BATCHES, len(batches))
        # The middle batch of each of `count` equal stretches.
        chosen = [batches[(2 * stretch + 1) * len(batches) // (2 * count)] for stretch in range(count)]
        self.compute(chosen[0], views)  # the clock starts when it ends
        for batch in chosen:
            self.compute(batch, views)
        computing_seconds = self._last_ended - self._first_ended
        share = count / len(batches)
        return EncodingTime(len(chunk) * share, self._preparing_seconds * share + computing_seconds)
