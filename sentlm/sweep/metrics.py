"""What a metric's name says, and how a dotted name is leaves in nested metrics."""

import re
from collections.abc import Mapping
from typing import Any

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOSSES = frozenset(
    {"loss", "losses", "error", "errors", "err", "perplexity", "ppl", "nll", "mse", "rmse", "mae", "wer", "cer", "bpc"}
)
_REVERSING = frozenset({"neg", "negative", "negated", "minus", "reduction", "accuracy", "acc", "f", "recall", "auc"})
"""With one of these, as in `neg_mean_squared_error` or `error_detection_f1`, more may be better."""


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def is_test(name: str) -> bool:
    """Whether the name says that it was measured on the test set."""
    return "test" in _words(name)


def means_loss(name: str) -> bool:
    """Whether the name plainly says that lower is better."""
    words = _words(name)
    names_a_loss = not words.isdisjoint(_LOSSES) or {"cross", "entropy"} <= words
    return names_a_loss and words.isdisjoint(_REVERSING)


def flat(metrics: Mapping[str, Any]) -> Mapping[str, Any]:
    """`{"dev": {"f1": 1}}` as `{"dev.f1": 1}`. A name that is given with its dots stands before a nested one."""
    if dict not in map(type, metrics.values()):
        return metrics
    leaves: dict[str, Any] = {}
    for name, value in metrics.items():
        if isinstance(value, dict) and value:
            for inner, leaf in flat(value).items():
                leaves.setdefault(f"{name}.{inner}", leaf)
        else:
            leaves[name] = value
    return leaves
