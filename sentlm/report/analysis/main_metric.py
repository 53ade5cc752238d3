"""Finds the main metric of a stage that declares none, from the names of its metrics and never from their order."""

from collections.abc import Sequence
from functools import lru_cache

from sentlm.sweep.metrics import is_test, means_loss, words_and_numbers

_TEST = frozenset({"test", "predict"})
_VALIDATION = frozenset({"dev", "val", "valid", "validation", "eval", "evaluation"})
_TRAINING = frozenset({"train", "training"})
_WHEN = frozenset({"best", "final", "last"})
_SYNONYMS = {"acc": "accuracy", "ppl": "perplexity"}
_USUAL = ("score", "accuracy")
"""The main metric where nothing is selected on."""
_BOOKKEEPING = frozenset(
    {"epoch", "epochs", "step", "steps", "runtime", "time", "second", "seconds", "flos", "lr", "mem", "params"}
)
_COUNTS = frozenset({("samples",), ("examples",), ("size",), ("parameters",), ("learning", "rate"), ("gen", "len")})


@lru_cache(maxsize=1024)
def _measure(name: str) -> tuple[str, ...]:
    """What a metric measures, on whichever split: `best_val_acc` and `test_accuracy` give the same."""
    left_out = _TEST | _VALIDATION | _WHEN
    return tuple(_SYNONYMS.get(word, word) for word in words_and_numbers(name) if word not in left_out)


def are_twins(one: str, other: str) -> bool:
    """Whether two metrics are the same measure, on whichever splits."""
    return _measure(one) == _measure(other)


def _is_bookkeeping(name: str) -> bool:
    """Whether it says how a run went, as Trainer's `epoch` and `eval_runtime` do, and not how well."""
    return not _BOOKKEEPING.isdisjoint(words_and_numbers(name)) or _measure(name) in _COUNTS


def _scores_by_split(metrics: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The scores on the test split, those that name no split, and those on validation."""
    test, unnamed, validation = [], [], []
    for name in metrics:
        words = words_and_numbers(name)
        if _is_bookkeeping(name):
            continue
        if is_test(name):
            test.append(name)
        elif not _VALIDATION.isdisjoint(words):
            validation.append(name)
        elif _TRAINING.isdisjoint(words):
            unnamed.append(name)
    return test, unnamed, validation


def candidates(metrics: Sequence[str], selects_on: str | None) -> list[str]:
    """The metrics that could be the main one. If there are several, only the user can say which.

    Test scores come before all others. Among them it is the twin of `selects_on`, and a score comes before a loss.
    """
    test, unnamed, validation = _scores_by_split(metrics)
    selected = [name for name in metrics if name == selects_on]
    if selected and selected[0] in test:
        return selected
    others = test or [name for name in unnamed if name != selects_on]
    for model in [selects_on] if selects_on else _USUAL:
        if twins := [name for name in others if are_twins(name, model)]:
            return [name for name in twins if _WHEN.isdisjoint(words_and_numbers(name))] or twins
    if others and selects_on and not test and _measure(selects_on):
        return [*selected, *others]  # beside `eval_f1`, a number that names no split may be anything
    possible = others or selected or validation or list(metrics)
    return [name for name in possible if not means_loss(name)] or possible


def worth_showing(metrics: Sequence[str], selects_on: str | None) -> list[str]:
    """The candidates, and then the other test scores."""
    test, unnamed, _ = _scores_by_split(metrics)
    others = test or [name for name in unnamed if name != selects_on]
    return list(dict.fromkeys([*candidates(metrics, selects_on), *others]))
