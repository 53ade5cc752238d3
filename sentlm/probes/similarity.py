"""SentEval's two protocols for scored pairs: the cosine as it is, and a trained regressor."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from scipy import stats

_LEVELS = np.arange(1, 6)
_BATCH_SIZE = 64
_PASSES_A_ROUND = 50
_MOST_PASSES = 1000
_MISSES_ALLOWED = 3


def correlations(given: np.ndarray, gold: np.ndarray) -> dict[str, float]:
    """Pearson's and Spearman's correlation, times 100. They are 0 where one side is constant, as [CLS] at layer 0."""
    if not np.isfinite(given).all():
        raise FloatingPointError("the probe's outputs are not finite: the vectors hold NaN or huge values")
    if np.ptp(given) == 0 or np.ptp(gold) == 0:
        return {"pearson": 0.0, "spearman": 0.0}
    return {
        "pearson": 100 * float(stats.pearsonr(given, gold)[0]),
        "spearman": 100 * float(stats.spearmanr(given, gold)[0]),
    }


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of each pair of rows, or 0 where one is all zeros."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    # Rounding, so that pairs of equal vectors tie and are not ranked by their rounding errors.
    return np.round((first * second).sum(axis=1) / np.where(norms == 0, 1, norms), 12)


def level_shares(scores: np.ndarray) -> np.ndarray:
    """A score as weights on the levels 1 to 5 (Tai et al., 2015): 3.25 is three quarters 3 and a quarter 4."""
    return np.maximum(0, 1 - np.abs(scores[:, None] - _LEVELS)).astype(np.float32)


def fit_relatedness(
    train: tuple[np.ndarray, np.ndarray],
    dev: tuple[np.ndarray, np.ndarray],
    *,
    seed: int,
    device: torch.device,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Callable[[np.ndarray], np.ndarray]:
    """A softmax over the levels, stopped on `dev` by Pearson's correlation. Returns the function that scores rows.

    A split is float32 features [rows, size] and scores [rows].
    """
    x, y = torch.from_numpy(train[0]).to(device), torch.from_numpy(level_shares(train[1])).to(device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = torch.nn.Linear(x.shape[1], len(_LEVELS)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    shuffles = np.random.RandomState(seed)

    @torch.no_grad()
    def score(layer: torch.nn.Linear, features: np.ndarray) -> np.ndarray:
        return layer(torch.from_numpy(features).to(device)).softmax(dim=1).cpu().numpy() @ _LEVELS

    best, best_pearson, misses, passes = model, -np.inf, 0, 0
    while misses <= _MISSES_ALLOWED and passes <= _MOST_PASSES:
        for _ in range(_PASSES_A_ROUND):
            for rows in torch.from_numpy(shuffles.permutation(len(x))).to(device).split(_BATCH_SIZE):
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(model(x[rows]).softmax(dim=1), y[rows]).backward()
                optimizer.step()
            passes += 1
            progress(passes, _MOST_PASSES + _PASSES_A_ROUND)
        pearson = correlations(score(model, dev[0]), dev[1])["pearson"]
        if pearson > best_pearson:
            best, best_pearson = copy.deepcopy(model), pearson
        else:
            misses += 1
    return lambda features: score(best, features)
