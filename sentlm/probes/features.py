"""Turns a task's rows into the classifier's inputs."""

from collections.abc import Callable, Sequence

import numpy as np

from sentlm.probes.tasks import Features, ProbeRow, ProbeTask

Lookup = Callable[[Sequence[str]], np.ndarray]
"""Sentences -> their vectors, [sentences, width]."""


def examples(task: ProbeTask, split: str, lookup: Lookup, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The features [rows, size] and the class ids [rows] of one split."""
    rows = _official_order(task, task.splits[split], seed)
    parts = [_span_means([row.parts[place] for row in rows], lookup) for place in range(task.kind.parts)]
    ids = {label: number for number, label in enumerate(task.classes)}
    return combine(task.kind.features, parts), np.array([ids[row.label] for row in rows], dtype=np.int64)


def combine(features: Features, parts: Sequence[np.ndarray]) -> np.ndarray:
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


def _span_means(spans: Sequence[tuple[str, ...]], lookup: Lookup) -> np.ndarray:
    vectors = np.asarray(lookup([unit for span in spans for unit in span]), dtype=np.float32)
    if len(vectors) == len(spans):
        return vectors
    ends = np.cumsum([len(span) for span in spans])
    return np.stack([units.mean(axis=0) for units in np.split(vectors, ends[:-1])])


def _official_order(task: ProbeTask, rows: Sequence[ProbeRow], seed: int) -> Sequence[ProbeRow]:
    if task.kind.order == "by_length":
        return sorted(rows, key=lambda row: (len(row.parts[0][0].split()), row.label))
    if task.kind.order == "shuffled_pairs":
        true_then_reversed = [*rows[::2], *rows[1::2]]
        return [true_then_reversed[index] for index in np.random.RandomState(seed).permutation(len(rows))]
    return rows
