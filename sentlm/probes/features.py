"""Turns a task's rows into the classifier's inputs."""

from collections.abc import Callable, Sequence

import numpy as np

from sentlm.probes.tasks import Features, ProbeRow, ProbeTask

Lookup = Callable[[Sequence[str]], np.ndarray]
"""Sentences -> their vectors, [sentences, width]."""


def examples(task: ProbeTask, split: str, lookup: Lookup, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The features [rows, size] and the class ids [rows] of one split, in the official order."""
    rows = [task.splits[split][index] for index in official_order(task, split, seed)]
    parts = part_vectors(rows, lookup)
    ids = {label: number for number, label in enumerate(task.classes)}
    return combine(task.kind.features, parts), np.array([ids[row.label] for row in rows], dtype=np.int64)


def part_vectors(rows: Sequence[ProbeRow], lookup: Lookup) -> list[np.ndarray]:
    """For each part of a row, its vectors [rows, width]."""
    return [_span_means(spans, lookup) for spans in zip(*(row.parts for row in rows), strict=True)]


def combine(features: Features, parts: Sequence[np.ndarray]) -> np.ndarray:
    """The classifier's input, made of the vectors of each part of a row."""
    first, *rest = parts
    match features:
        case "side_by_side":
            return np.hstack(parts) if rest else first
        case "first_minus_each":
            return np.hstack([first, *(first - other for other in rest)])
        case "ordered_pair":
            return np.hstack([first, rest[0], first - rest[0]])
        case "relation":
            return np.hstack([first, rest[0], first * rest[0], np.abs(first - rest[0])])
        case "symmetric":
            return np.hstack([np.abs(first - rest[0]), first * rest[0]])


def _span_means(spans: Sequence[tuple[str, ...]], lookup: Lookup) -> np.ndarray:
    vectors = np.asarray(lookup([unit for span in spans for unit in span]), dtype=np.float32)
    if len(vectors) == len(spans):
        return vectors
    ends = np.cumsum([len(span) for span in spans])
    return np.stack([units.mean(axis=0) for units in np.split(vectors, ends[:-1])])


def official_order(task: ProbeTask, split: str, seed: int) -> list[int]:
    """The positions of a split's rows, in the order that the classifier gets them."""
    rows = task.splits[split]
    positions = list(range(len(rows)))
    if task.kind.order == "by_length":
        return sorted(positions, key=lambda index: (len(rows[index].parts[0][0].split()), rows[index].label))
    if task.kind.order == "shuffled_pairs":
        true_then_reversed = positions[::2] + positions[1::2]
        return [true_then_reversed[index] for index in np.random.RandomState(seed).permutation(len(rows))]
    return positions
