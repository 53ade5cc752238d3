"""The settings with the best validation scores so far, for steering a sweep that is under way."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from sentlm.sweep import metrics
from sentlm.sweep.identity import canonical
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import FOLD, Block

SHOWN = 3
_MOST_GROUPS = 50


@dataclass(frozen=True, kw_only=True)
class Leader:
    """One combination of an experiment's compared and tuned axes, with its mean over the finished seeds and folds."""

    experiment: str
    metric: str
    score: float
    runs: int
    params: dict[str, Any]


@dataclass(slots=True)
class _Sum:
    block: Block
    cell: int
    total: float = 0.0
    runs: int = 0


def _keys(block: Block, names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """For each cell, its values of some parameters, in a form that is the same in an experiment and in its pilot."""
    columns: list[Iterator[str]] = [repeat("", len(block.ids))]
    for values, index in map(block.column, names):
        texts = [*map(canonical, values), canonical(None)]  # ABSENT is the last
        columns.append(map(texts.__getitem__, index))
    return zip(*columns, strict=True)


def _metric_and_sign(state: State, experiment: Block) -> tuple[str, int] | None:
    """The validation metric that ranks an experiment's runs, and -1 if lower is better. Never a test metric."""
    if select := experiment.select:
        metric, is_loss = select["metric"], select["mode"] == "min"
    else:
        finished = (state.done[run_id].metric for run_id in experiment.ids if run_id in state.done)
        metric = next(filter(None, finished), "")
        is_loss = metrics.means_loss(metric)
    return (metric, -1 if is_loss else 1) if metric and not metrics.is_test(metric) else None


def _of_experiment(state: State, experiment: Block, by: Sequence[str]) -> Iterator[Leader]:
    if (ranking := _metric_and_sign(state, experiment)) is None:
        return
    metric, sign = ranking
    names = [axis.name for axis in experiment.axes if axis.role != "replicated"]
    if experiment.folded and FOLD in names and FOLD not in by:
        names.remove(FOLD)
    sums: dict[tuple[str, ...], _Sum] = {}
    for block in state.manifest.blocks:
        if block.for_experiment == experiment.label:
            for cell, (run_id, key) in enumerate(zip(block.ids, _keys(block, names), strict=True)):
                run = state.done.get(run_id)
                if run and run.score is not None and run.metric == metric:
                    if key not in sums:
                        sums[key] = _Sum(block, cell)
                    sums[key].total += run.score
                    sums[key].runs += 1
    places = [names.index(name) + 1 for name in by if name in names]
    groups: dict[tuple[str, ...], list[_Sum]] = {}
    for key, found in sums.items():
        groups.setdefault(tuple(key[place] for place in places), []).append(found)
    for group in list(groups.values())[:_MOST_GROUPS]:
        for best in heapq.nlargest(1 if places else SHOWN, group, key=lambda found: sign * found.total / found.runs):
            params = {name: value for name, value in best.block.params_of(best.cell).items() if name in names}
            score = best.total / best.runs
            yield Leader(experiment=experiment.label, metric=metric, score=score, runs=best.runs, params=params)


def leaders(state: State, by: Sequence[str] = ()) -> list[Leader]:
    """The best few of each experiment or, with `by`, its best at each value of those axes."""
    return [leader for block in state.manifest.experiments for leader in _of_experiment(state, block, by)]
