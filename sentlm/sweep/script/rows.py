"""Makes one set of scores, or curves, of the rows that a program has logged as it went.

Loggers differ: some write a row for each evaluation, and others one for training, one for validation and, at the end,
one for the test set. So rows that follow each other are first joined into *rounds*, one for each point in time.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sentlm.sweep.metrics import as_numbers, is_validation

Row = Mapping[str, Any]
STEP_COLUMNS = ("step", "global_step", "current_steps", "iteration", "iter")
EPOCH_COLUMNS = ("epoch",)
TOTAL_STEP_COLUMNS = ("total", "total_steps", "max_steps", "steps")
TOTAL_EPOCH_COLUMNS = ("total", "total_epochs", "max_epochs", "epochs")
_CLOCKS = frozenset({*STEP_COLUMNS, *EPOCH_COLUMNS})
_NOT_SCORES = _CLOCKS.union(TOTAL_STEP_COLUMNS, TOTAL_EPOCH_COLUMNS)
_MOST_CURVES, _MOST_POINTS = 12, 200


def _scores_in(row: Row) -> set[str]:
    return {name for name in as_numbers(row) if name.lower() not in _NOT_SCORES}


def _clock_of(row: Row) -> dict[str, Any]:
    return {name.lower(): value for name, value in row.items() if name.lower() in _CLOCKS}


def _rounds(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """The rows, each joined with those before it unless it repeats one of their scores or is of another time."""
    rounds: list[dict[str, Any]] = []
    for row in rows:
        clock = _clock_of(rounds[-1]) if rounds else {}
        is_same_time = all(clock.get(name, value) == value for name, value in _clock_of(row).items())
        if rounds and is_same_time and _scores_in(row).isdisjoint(rounds[-1]):
            rounds[-1].update(row)
        else:
            rounds.append(dict(row))
    return rounds


def _without_summary(rows: Sequence[Row], best_by: str | None) -> tuple[Sequence[Row], dict[str, Any]]:
    """The rows, and apart from them the last ones whose scores are given nowhere else, such as a final test."""
    counts = Counter(name for row in rows for name in _scores_in(row))
    summary: dict[str, Any] = {}
    end = len(rows)
    while end > 1 and (names := _scores_in(rows[end - 1])) and best_by not in names:
        if any(counts[name] > 1 for name in names):
            break
        end -= 1
        summary = {name: rows[end][name] for name in rows[end] if name in names} | summary
    return rows[:end], summary


def _last(rounds: Sequence[Row]) -> dict[str, Any]:
    """The last round, with the newest of each kind of score that is logged at other times."""
    scores = dict(rounds[-1])
    seen = _scores_in(scores)
    for earlier in reversed(rounds[:-1] if seen else ()):
        names = _scores_in(earlier)
        if names.isdisjoint(seen):
            scores |= {name: value for name, value in earlier.items() if name in names}
        seen |= names
    return scores


def _best(rounds: Sequence[Row], metric: str, mode: str) -> dict[str, Any]:
    """The first round with the best finite score, or the last if there is none."""
    scored = [(score, row) for row in rounds if _is_finite(score := as_numbers(row).get(metric))]
    if not scored:
        return _last(rounds)
    return dict((min if mode == "min" else max)(scored, key=lambda pair: pair[0] or 0)[1])


def _is_finite(number: float | None) -> bool:
    return number is not None and math.isfinite(number)


def chosen(rows: Sequence[Row], best_by: Mapping[str, str] | None) -> dict[str, Any]:
    """The scores at the best point in time by a `metric` and a `mode`, or else at the last. There must be a row."""
    logged, summary = _without_summary(rows, best_by["metric"] if best_by else None)
    rounds = _rounds(logged)
    return (_best(rounds, best_by["metric"], best_by["mode"]) if best_by else _last(rounds)) | summary


def first_number(row: Row, columns: Collection[str]) -> float | None:
    """The number in the first of these columns that has a finite one, whatever the case of their names."""
    numbers = {name.lower(): number for name, number in as_numbers(row).items()}
    return next((numbers[name] for name in columns if _is_finite(numbers.get(name))), None)


def _curve(rows: Sequence[Row], scores: Sequence[float]) -> list[float] | dict[str, float]:
    """One column's scores by step or, where the rows have none, as a list with one for each epoch or row."""
    steps = [first_number(row, STEP_COLUMNS) for row in rows]
    epochs = [first_number(row, EPOCH_COLUMNS) for row in rows]
    if None not in steps:
        by_step = {int(step or 0): score for step, score in zip(steps, scores, strict=True)}
    else:
        by_epoch = list(dict(zip(epochs, scores, strict=True)).values()) if None not in epochs else list(scores)
        if len(by_epoch) <= _MOST_POINTS and (
            None in epochs or all(float(epoch or 0).is_integer() for epoch in epochs)
        ):
            return by_epoch
        by_step = dict(enumerate(by_epoch, 1))
    ordered = sorted(by_step)
    kept = {*ordered[:: math.ceil(len(ordered) / _MOST_POINTS)], ordered[-1]}
    return {str(step): by_step[step] for step in ordered if step in kept}


def curves(rows: Sequence[Row]) -> dict[str, list[float] | dict[str, float]]:
    """The curve of each score that was logged more than once. A step that was done again has its newest score."""
    columns: dict[str, list[tuple[Row, float]]] = {}
    for row in rows:
        for name, number in as_numbers(row).items():
            if number is not None and math.isfinite(number) and name.lower() not in _NOT_SCORES:
                columns.setdefault(name, []).append((row, number))
    repeated = [name for name, points in columns.items() if len(points) > 1]
    names = sorted(repeated, key=lambda name: not is_validation(name))[:_MOST_CURVES]
    return {name: _curve([row for row, _ in columns[name]], [score for _, score in columns[name]]) for name in names}
