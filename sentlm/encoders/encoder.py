"""What every kind of encoder offers, and one representation of it for stages that encode as they go."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from sentlm.encoders.shape import Role, View, too_narrow
from sentlm.encoders.standardizing import Standardizer

CHUNK = 8192
"""Sentences that are tokenised and sorted at a time. It fixes the order of a vector file's rows."""

Chunk = TypeVar("Chunk", bound=Collection[str])


@dataclass(frozen=True, kw_only=True)
class EncodedBatch:
    """Sentences that are ready for one call of `Encoder.compute`."""

    places: list[int]
    """The index of each of its sentences in the chunk."""
    sentences: list[str]
    role: Role
    tokens: Any = None
    """The sentences in the form that the encoder computes on, if that is not text."""
    truncated: int = 0


class Encoder(Protocol):
    """The interface of every kind of encoder: it forms batches, and computes their vectors."""

    details: Mapping[str, Any]
    """Its `device` and `precision`, where they are known."""

    def batches(self, sentences: list[str], role: Role) -> Iterable[EncodedBatch]:
        """Every sentence once, in an order that depends on nothing but the sentences and the tokenizer.

        The call may come from another thread, while `compute` runs. What it returns is iterated in the main one.
        """

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        """For each view's layer and pooling, float32 [sentences, width]."""


def in_batches(
    encoder: Encoder, chunks: Iterable[Chunk], role: Role
) -> Generator[tuple[Chunk, Iterable[EncodedBatch]], None, None]:
    """Each chunk with its batches. While the caller computes on one chunk, a thread tokenises the next."""
    remaining = iter(chunks)
    chunk = next(remaining, None)
    if chunk is None:
        return
    batches = encoder.batches(list(chunk), role)
    with ThreadPoolExecutor(max_workers=1) as thread:
        for following in remaining:
            ahead = thread.submit(encoder.batches, list(following), role)
            yield chunk, batches
            chunk, batches = following, ahead.result()
    yield chunk, batches


def vectors_of(encoder: Encoder, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
    """Each view's vectors. Those that are to be standardised still need `standardized`."""
    arrays = []
    for view, array in zip(views, encoder.compute(batch, views), strict=True):
        if not np.isfinite(array).all():
            raise FloatingPointError(
                "the encoder gave a vector that is not finite. Check its weights, and that it is not in float16."
            )
        if view.dim and view.dim > array.shape[1]:
            raise too_narrow(view.dim, array.shape[1])
        array = array[:, : view.dim]
        arrays.append(_unit_length(array) if view.normalize and not view.standardize else array)
    return arrays


def standardized(array: np.ndarray, view: View, standardizer: Standardizer) -> np.ndarray:
    """Vectors after standardising, and after scaling to length 1 if the view asks for that."""
    array = standardizer.apply(array)
    return _unit_length(array) if view.normalize else array


def unscaled(view: View) -> View:
    """The view whose vectors a standardiser is fitted on, and applied to."""
    return replace(view, standardize=False, normalize=False) if view.standardize else view


def _unit_length(array: np.ndarray) -> np.ndarray:
    return array / np.maximum(np.linalg.norm(array, axis=1, keepdims=True), 1e-12)


class SentenceEncoder:
    """One representation of a frozen encoder. One that standardises is fitted on `train`, unless it is told how."""

    def __init__(
        self, encoder: Encoder, view: View, train: Iterable[str] = (), *, standardizer: Standardizer | None = None
    ) -> None:
        self._encoder, self._view = encoder, view
        self.details = dict(encoder.details)
        """Where it computes and in what precision, for a run's result."""
        self.truncated = 0
        """Sentences that were cut short, over all calls."""
        self.standardizer = standardizer
        if view.standardize and standardizer is None:
            self.standardizer = Standardizer.fit(self._unscaled(_chunks(list(dict.fromkeys(train))), "text"))
            self.truncated = 0

    @cached_property
    def width(self) -> int:
        """The number of components of a vector."""
        truncated = self.truncated
        width = int(self.encode(["A sentence."]).shape[1])
        self.truncated = truncated
        return width

    def encode(self, sentences: Sequence[str], role: Role = "text") -> np.ndarray:
        """The sentences' vectors, as float32 [sentences, width]. `role` chooses the prompt.

        A sentence that is there twice is encoded once.
        """
        if not len(sentences):
            return np.empty((0, self.width), np.float32)
        rows = _rows_of(sentences)
        array = np.concatenate(list(self.encode_each(_chunks(list(rows)), role)))
        return array[[rows[sentence] for sentence in sentences]]

    def encode_each(self, chunks: Iterable[Sequence[str]], role: Role = "text") -> Iterator[np.ndarray]:
        """The vectors of each chunk of a stream. No chunk may be empty, and the next is tokenised meanwhile."""
        for array in self._unscaled(chunks, role):
            yield standardized(array, self._view, self.standardizer) if self.standardizer else array

    def _unscaled(self, chunks: Iterable[Sequence[str]], role: Role) -> Iterator[np.ndarray]:
        waiting: list[Sequence[str]] = []

        def distinct() -> Iterator[dict[str, int]]:
            for sentences in chunks:
                waiting.append(sentences)
                yield _rows_of(sentences)

        with closing(in_batches(self._encoder, distinct(), role)) as prepared:
            for rows, batches in prepared:
                arrays, places = [], []
                for batch in batches:
                    arrays += vectors_of(self._encoder, batch, [self._view])
                    places += batch.places
                    self.truncated += batch.truncated
                computed_as = np.argsort(places)
                yield np.concatenate(arrays)[computed_as[[rows[sentence] for sentence in waiting.pop(0)]]]


def _rows_of(sentences: Iterable[str]) -> dict[str, int]:
    """A number for each distinct sentence, in order."""
    return {sentence: row for row, sentence in enumerate(dict.fromkeys(sentences))}


def _chunks(sentences: list[str]) -> Iterator[list[str]]:
    return (sentences[start : start + CHUNK] for start in range(0, len(sentences), CHUNK))
