"""What a metric's name says, and how nested metrics get dotted names."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

_OR = " or "
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SPLITS = frozenset({"train", "dev", "val", "valid", "validation", "eval", "test", "predict"})
_LOSSES = frozenset(
    {"loss", "losses", "logloss", "nll", "xent", "crossentropy", "perplexity", "ppl", "bpc", "bpb", "bpd"}
    | {"error", "errors", "err", "mse", "rmse", "msle", "rmsle", "mae", "mape", "smape", "brier", "ece"}
    | {"wer", "cer", "eer"}
)
_SCORES = frozenset(
    {"accuracy", "acc", "f", "fscore", "precision", "recall", "auc", "auroc", "auprc", "mcc", "kappa", "em"}
    | {"spearman", "spearmanr", "pearson", "pearsonr", "correlation", "tau", "map", "mrr", "ndcg", "las", "uas"}
    | {"bleu", "sacrebleu", "chrf", "meteor", "rouge", "rougel", "bertscore"}
)
"""Digits are no part of a word, so `f` stands for F1."""
_QUALIFIERS = frozenset({"macro", "micro", "weighted", "mean", "avg", "best", "at", "top", "k", "l", "lsum", "set"})
"""Words that leave a score a score, as in `f1_macro`, `recall_at_5` and `rougeL`."""
_DERIVED = frozenset({"neg", "negative", "negated", "minus", "std", "var", "variance", "gap", "drop", "diff", "delta"})
"""With one of these, as in `one_minus_f1`, the name is that of something computed from a score."""
_REVERSING = frozenset({"neg", "negative", "negated", "minus", "reduction", "accuracy", "acc", "f", "recall", "auc"})
"""With one of these, as in `neg_mean_squared_error` or `error_detection_f1`, more may be better."""
_JOINED = re.compile(f"({'|'.join(_SPLITS)})({'|'.join(_LOSSES | _SCORES | {'score', 'set'})})")
"""A split and what was measured on it, written as one word: `valloss`."""
_NUMBER_AS_TEXT = re.compile(r"\s*([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?|nan|inf))\s*%?\s*", re.IGNORECASE)


def words_and_numbers(name: str) -> list[str]:
    """The parts of a name, in lower case: `valRouge2` gives `val`, `rouge` and `2`."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        joined = _JOINED.fullmatch(word)
        words += joined.groups() if joined else [word]
    return words


def _words(name: str) -> list[str]:
    return [word for word in words_and_numbers(name) if not word.isdigit()]


def is_test(name: str) -> bool:
    """Whether the name says that it was measured on the test set, which Trainer's scripts call `predict`."""
    words = _words(name)
    return "test" in words or words[:1] == ["predict"]


def is_validation(name: str) -> bool:
    """Whether the name says that it was measured on the validation set, which Trainer's scripts call `eval`."""
    return not {"dev", "val", "valid", "validation", "eval"}.isdisjoint(_words(name)) and not is_test(name)


def means_loss(name: str) -> bool:
    """Whether the name plainly says that lower is better."""
    words = set(_words(name))
    names_a_loss = not words.isdisjoint(_LOSSES) or {"cross", "entropy"} <= words
    return names_a_loss and words.isdisjoint(_REVERSING)


def means_score(name: str) -> bool:
    """Whether the name plainly says that higher is better. Many names say neither this nor the opposite."""
    measured = takewhile(lambda word: word != "at", _words(name))  # `fpr_at_95_recall` is no recall
    words = [word for word in measured if word not in _SPLITS and word not in _QUALIFIERS]
    if not words or not (_LOSSES | _DERIVED).isdisjoint(_words(name)):
        return False
    if words[-1] == "score":  # `dev_score` and `f1_score`, but a score that is named after something may go either way
        words.pop()
    return not words or words[-1] in _SCORES


def first_of(names: Iterable[str]) -> str:
    """The metric of a `select` by which each run is scored in the first of these that it has, as its task decides."""
    return _OR.join(names)


def alternatives(metric: str) -> list[str]:
    """The names in the metric of a `select`. There is one, unless it is from `first_of`."""
    return metric.split(_OR)


def selected(numbers: Mapping[str, float | None], metric: str) -> float | None:
    """A run's score in the metric of a `select`. None if it has none, or if that is not finite."""
    if metric in numbers:
        return numbers[metric]
    return next((numbers[name] for name in alternatives(metric) if name in numbers), None)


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


def as_numbers(given: Mapping[str, Any]) -> dict[str, float | None]:
    """The metrics that are numbers, also as text such as "21.50", by dotted name. One that is not finite is None."""
    numbers: dict[str, float | None] = {}
    for name, value in flat(given).items():
        if value is None or type(value) is float or type(value) is int:
            numbers[name] = value
        elif type(value) is bool:
            numbers[name] = float(value)
        elif type(value) is str and (written := _NUMBER_AS_TEXT.fullmatch(value)):
            number = float(written[1])
            numbers[name] = number if math.isfinite(number) else None
    return numbers
