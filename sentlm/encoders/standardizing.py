"""Gives each component of a vector mean 0 and variance 1, as measured on a training split."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_ROWS = 10_000
_ROUNDING = 1e-5
"""A spread below this share of the components' size is the rounding of float32, and is not blown up."""


@dataclass(frozen=True)
class Standardizer:
    """The mean and the scale of each component of some vectors."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, arrays: Iterable[np.ndarray]) -> Self:
        """The standardiser of the training vectors, which come in pieces so that they need not fit in memory."""
        count, mean, squares = 0, np.zeros(1), np.zeros(1)
        for array in arrays:
            piece = array.astype(np.float64)
            shift = piece.mean(axis=0) - mean
            total = count + len(piece)
            squares = squares + len(piece) * piece.var(axis=0) + shift**2 * count * len(piece) / total
            count, mean = total, mean + shift * len(piece) / total
        spread = np.sqrt(squares / count)
        varies = spread > _ROUNDING * np.sqrt(np.mean(mean**2))
        return cls(mean, np.where(varies, spread, 1.0))

    def apply(self, array: np.ndarray) -> np.ndarray:
        return ((array - self.mean) / self.scale).astype(np.float32)


def evenly_spaced(count: int) -> list[int]:
    """The rows of a training split to fit on, where its vectors are computed for that alone."""
    taken = min(count, _MOST_ROWS)
    return [row * count // taken for row in range(taken)]
