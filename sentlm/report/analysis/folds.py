"""Joins the entries of a dataset's folds, each tuned on its own, into one entry for the dataset."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from sentlm.report.analysis import joined_runs
from sentlm.report.analysis.entries import Entry, ExperimentResults
from sentlm.report.analysis.marks import union
from sentlm.sweep.store.manifest import FOLD


def _joined_entry(folds: list[Entry], experiment: ExperimentResults, seeds: Mapping[str, int]) -> Entry:
    """The next entry of `experiment`, from the entries of its folds. `seeds` has the number of each run's seed."""
    first, number = folds[0], len(experiment.entries)
    if FOLD not in first.axes:
        return replace(first, experiment=experiment, number=number)
    by_seed = [{seeds[run_id]: run_id for run_id in fold.runs} for fold in folds]
    whole_seeds = [seed for seed in by_seed[0] if all(seed in runs for runs in by_seed)]
    entry = Entry(
        experiment=experiment,
        number=number,
        axes={axis: value for axis, value in first.axes.items() if axis != FOLD},
        settings=first.settings,
        repeats=first.repeats,
        blocked=any(fold.blocked for fold in folds),
        runs=[joined_runs.id_of([runs[seed] for runs in by_seed]) for seed in whole_seeds],
        folds=folds,
        basis=first.basis,
    )
    if not entry.runs:
        return entry
    for axis in dict.fromkeys(axis for fold in folds for axis in fold.setting):
        values = [fold.setting.get(axis, "") for fold in folds]
        entry.setting[axis] = values[0] if len(set(values)) == 1 else "/".join(values)
    entry.validation = fmean(fold.validation for fold in folds)
    entry.contenders, entry.seeds = min(fold.contenders for fold in folds), min(fold.seeds for fold in folds)
    entry.recorded = all(fold.recorded for fold in folds)
    entry.edges = tuple(dict.fromkeys(axis for fold in folds for axis in fold.edges))
    entry.marks = union(fold.marks for fold in folds)
    return entry


def with_folds_joined(by_fold: ExperimentResults) -> ExperimentResults:
    """The experiment with one entry for all the folds of a dataset."""
    block = by_fold.block
    compared = [axis for axis in by_fold.compared if axis != FOLD]
    experiment = replace(by_fold, compared=compared, entries=[], by_fold=by_fold)
    alike: dict[tuple[str | None, ...], list[Entry]] = {}
    for entry in by_fold.entries:
        alike.setdefault(tuple(map(entry.axes.get, compared)), []).append(entry)
    seeds = dict(zip(block.ids, map(sum, block.keys("replicated")), strict=True))
    for folds in alike.values():
        experiment.entries.append(_joined_entry(folds, experiment, seeds))
    numbers = {fold.number: number for number, folds in enumerate(alike.values()) for fold in folds}
    experiment.compared_runs = by_fold.compared_runs.assign(entry=by_fold.compared_runs["entry"].map(numbers))
    experiment.audits = []
    joined = [run_id for entry in experiment.entries if entry.folds for run_id in entry.runs]
    experiment.source = joined_runs.with_joined_runs(by_fold.source, block, joined)
    return experiment
