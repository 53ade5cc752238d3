"""Builds each experiment's entries from a sweep's results, and gives each entry its best setting."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sentlm.report.analysis import selection
from sentlm.report.analysis.audits import audits_of
from sentlm.report.analysis.entries import Entry, ExperimentResults, as_text, axis_texts
from sentlm.report.analysis.folds import with_folds_joined
from sentlm.report.analysis.marks import Mark
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import identity
from sentlm.sweep.metrics import selected
from sentlm.sweep.placeholders import JSON_NUMBER
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import ABSENT, Axis, Block
from sentlm.sweep.tuning import runoff
from sentlm.sweep.tuning.interface import Evidence, Scores, Trial


def _codes(axes: list[Axis], cells: int) -> np.ndarray:
    """A number for each cell's combination of these axes, in order of appearance."""
    codes = np.zeros(cells, dtype=np.int64)
    for axis in axes:
        codes = pd.factorize(codes * (len(axis.values) + 1) + np.array(axis.index) - ABSENT)[0]
    return codes


def _as_number(value: Any) -> float:
    """A value of an axis as a number, or NaN. A command has one that was typed as `0.10` as text."""
    is_number = type(value) in (int, float) or (isinstance(value, str) and JSON_NUMBER.fullmatch(value))
    return float(value) if is_number else math.nan


def _edges(cells: pd.DataFrame, tuned: list[Axis]) -> dict[str, np.ndarray]:
    """For each numeric tuned axis, the cells at the lowest or highest of an entry's three or more values."""
    at_edge = {}
    for axis in tuned:
        numbers = [_as_number(value) for value in axis.values]
        values = pd.Series(np.array([*numbers, math.nan], dtype=float)[axis.index])
        within = values.groupby(cells["entry"])
        extreme = (values == within.transform("min")) | (values == within.transform("max"))
        at_edge[axis.name] = (extreme & (within.transform("nunique") > 2)).to_numpy()
    return at_edge


def _cells(experiment: ExperimentResults) -> pd.DataFrame:
    """A row for each cell of the grid, with the numbers of its `entry`, `setting` and `seed`."""
    block = experiment.block
    axes = {"entry": experiment.compared, "setting": experiment.tuned}
    axes["seed"] = [axis.name for axis in block.axes if axis.role == "replicated"]
    cells = pd.DataFrame(
        {
            key: _codes([axis for axis in block.axes if axis.name in names], len(block.ids))
            for key, names in axes.items()
        }
    )
    cells["settings"] = cells.groupby("entry")["setting"].transform("nunique")
    return cells


def _finished(trials: Iterable[Trial], cells: pd.DataFrame, scores: Scores) -> pd.DataFrame:
    """A row for each of these trials that has finished, in the form of `compared_runs`."""
    done = [trial for trial in trials if trial.run_id in scores]
    runs = cells.loc[[trial.cell for trial in done], ["entry", "setting", "settings"]].assign(
        seed=np.array([trial.seed for trial in done], dtype=int),
        score=np.array([scores[trial.run_id] for trial in done], dtype=float),
        run=np.array([trial.run_id for trial in done], dtype=object),
    )
    # With one setting there is nothing to choose, and so no need of a validation score.
    runs["score"] = runs["score"].mask(runs.pop("settings") == 1, 0.0)
    return runs


def _choices(experiment: ExperimentResults, first_round: pd.DataFrame, last_round: pd.DataFrame) -> pd.DataFrame:
    """The winner of each entry's last round, unless a choice on record overrules it."""
    mode = "min" if experiment.minimises else "max"
    chosen = selection.choose(last_round, mode)
    if last_round is not first_round:
        chosen["contenders"] = selection.choose(first_round, mode)["contenders"].reindex(chosen.index)
    chosen["recorded"] = False
    named = first_round[first_round["run"].isin(experiment.choices.winners) & first_round["score"].notna()]
    named = named.drop_duplicates("entry").set_index("entry")
    named = named[named.index.isin(chosen.index)]
    overruled = named[named["setting"] != chosen.loc[named.index, "setting"]]
    chosen.loc[overruled.index, ["setting", "score"]] = overruled[["setting", "score"]]
    chosen.loc[named.index, "recorded"] = True
    return chosen


class _AxisTexts:
    """The values of a block's axes at each of its cells, as text."""

    def __init__(self, block: Block) -> None:
        self._axes = {axis.name: (axis_texts(axis), axis.index) for axis in block.axes}

    def at(self, cell: int, names: list[str]) -> dict[str, str]:
        values = {}
        for name in names:
            texts, index = self._axes[name]
            if index[cell] != ABSENT:
                values[name] = texts[index[cell]]
        return values


def _add_entries(experiment: ExperimentResults, cells: pd.DataFrame, texts: _AxisTexts) -> None:
    """Each entry, as yet without a setting or runs."""
    firsts = cells.drop_duplicates("entry")
    repeats = cells.groupby("entry")["seed"].nunique().tolist()
    for cell, settings, seeds in zip(firsts.index, firsts["settings"].tolist(), repeats, strict=True):
        entry = Entry(
            experiment=experiment,
            number=len(experiment.entries),
            axes=texts.at(cell, experiment.compared),
            settings=settings,
            repeats=seeds,
            blocked=experiment.block.ids[cell].startswith(identity.MISSING),
        )
        experiment.entries.append(entry)


def _runs_by_setting(compared_runs: pd.DataFrame) -> dict[int, dict[int, list[str]]]:
    """The compared runs, by the numbers of their entry and their setting."""
    runs: dict[int, dict[int, list[str]]] = {}
    for entry, setting, run_id in zip(
        *(compared_runs[key].tolist() for key in ("entry", "setting", "run")), strict=True
    ):
        runs.setdefault(entry, {}).setdefault(setting, []).append(run_id)
    return runs


def _choose_settings(
    experiment: ExperimentResults,
    cells: pd.DataFrame,
    chosen: pd.DataFrame,
    evidence: Sequence[Evidence],
    texts: _AxisTexts,
) -> list[str]:
    """Give each entry its best setting, runs and marks. Returns all the runs of those settings, finished or not."""
    block, ran = experiment.block, experiment.compared_runs
    edges = _edges(cells, [axis for axis in block.axes if axis.name in experiment.tuned])
    won = cells[cells["setting"] == cells["entry"].map(chosen["setting"])]
    winning_cells: dict[int, dict[str, int]] = {}  # by entry and run
    for cell, number in zip(won.index.tolist(), won["entry"].tolist(), strict=True):
        winning_cells.setdefault(number, {}).setdefault(block.ids[cell], cell)
    not_finite = ran[ran["score"].isna()].groupby("entry")["setting"].nunique().to_dict()
    compared = _runs_by_setting(ran)
    most_settings = max(of_entry.settings for of_entry in evidence)
    for number, choice in zip(chosen.index.tolist(), chosen.to_dict("records"), strict=True):
        entry, runs = experiment.entries[number], winning_cells[number]
        entry.runs = [run_id for run_id in runs if run_id in experiment.source.summaries]
        if not entry.runs:  # only its tuning runs have finished
            continue
        cell = next(iter(runs.values()))
        entry.repeats = len(runs)
        entry.setting = texts.at(cell, experiment.tuned)
        entry.contenders, entry.seeds, entry.recorded = choice["contenders"], choice["seeds"], choice["recorded"]
        entry.edges = tuple(name for name, at_edge in edges.items() if at_edge[cell])
        tried = entry.contenders + not_finite.get(number, 0)
        if entry.settings > 1:
            entry.validation = choice["score"]
            winners_runs = compared[number].pop(choice["setting"])
            entry.tuning_runs = [winners_runs, *sorted(compared[number].values(), key=len, reverse=True)]
        reasons = {
            Mark.REPEATS: len(entry.runs) < entry.repeats,
            Mark.TUNING: tried < most_settings or (entry.settings > 1 and entry.seeds < evidence[number].seeds),
            Mark.EDGE: bool(entry.edges),
        }
        entry.marks = frozenset(mark for mark, applies in reasons.items() if applies)
    for entry in experiment.entries:
        if entry.number in not_finite:
            entry.marks |= {Mark.NOT_FINITE}
    return [run_id for runs in winning_cells.values() for run_id in runs]


def _count_runs(
    experiment: ExperimentResults, evidence: Sequence[Evidence], chosen: Container[int], winning_runs: list[str]
) -> None:
    """Say which runs the experiment needs, which of those are done, and how many more it will need."""
    needed = [trial.run_id for of_entry in evidence for trial in (*of_entry.first_round, *of_entry.runoff)]
    needed += winning_runs
    needed += [run_id for audit in experiment.audits for run_id in (*audit.tried, *audit.best)]
    experiment.needed = list(dict.fromkeys(needed))
    experiment.done = [run_id for run_id in experiment.needed if run_id in experiment.source.summaries]
    for number, of_entry in enumerate(evidence):
        experiment.undecided += of_entry.tuning_to_come + (0 if number in chosen else of_entry.repeats)


def _fill(experiment: ExperimentResults, scores: Scores) -> None:
    """Give an experiment its entries. `scores` are those of its finished runs, and of its tuning runs."""
    block, manifest, protocol = experiment.block, experiment.source.manifest, experiment.protocol
    cells, texts = _cells(experiment), _AxisTexts(block)
    _add_entries(experiment, cells, texts)
    roles = [replace(axis, role="compared") if axis.name in experiment.compared else axis for axis in block.axes]
    evidence = list(protocol.evidence(replace(block, axes=roles), manifest, experiment.choices, scores))
    for entry, of_entry in zip(experiment.entries, evidence, strict=True):
        entry.basis = of_entry.basis
    first_round = last_round = _finished(
        (trial for of_entry in evidence for trial in of_entry.first_round), cells, scores
    )
    experiment.compared_runs = first_round.assign(screening=True)
    if any(of_entry.runoff for of_entry in evidence):
        last_round = _finished((trial for of_entry in evidence for trial in of_entry.last_round), cells, scores)
        further = _finished((trial for of_entry in evidence for trial in of_entry.runoff), cells, scores)
        experiment.compared_runs = pd.concat([experiment.compared_runs, further.assign(screening=False)])
    experiment.audits = audits_of(block, manifest, experiment.choices, scores)
    chosen = _choices(experiment, first_round, last_round)
    winning_runs = _choose_settings(experiment, cells, chosen, evidence, texts)
    _count_runs(experiment, evidence, set(chosen.index), winning_runs)


def _experiment_of(source: SweepResults, block: Block, reporting: Reporting) -> ExperimentResults:
    """One block's results. Without a rule for selecting, tuned axes are shown like compared ones."""
    tuned = [axis.name for axis in block.axes if axis.role == "tuned" and block.select]
    tuning_block, metric = runoff.tuning_block(block, source.manifest), (block.select or {}).get("metric", "")
    given: dict[str, Any] = {}
    scores = {}
    for run_id in (*block.ids, *(tuning_block.ids if tuning_block else ())):
        if summary := source.summaries.get(run_id):
            given.update(summary.metrics)
            scores[run_id] = selected(summary.metrics, metric)
    experiment = ExperimentResults(
        source=source,
        block=block,
        reporting=reporting,
        compared=[axis.name for axis in block.axes if axis.role != "replicated" and axis.name not in tuned],
        tuned=tuned,
        fixed={name: as_text(value) for name, value in block.params.items() if name not in tuned},
        metrics=list(given),
    )
    if block.ids:
        _fill(experiment, scores)
    for other in source.manifest.blocks:
        if other.pilot_of == block.label and not other.is_tuning:
            experiment.pilot = _experiment_of(source, other, reporting)
    return experiment


def experiments_of(source: SweepResults) -> list[ExperimentResults]:
    """A sweep's experiments, each with its entries and their chosen settings."""
    as_run = [_experiment_of(source, block, block.reporting or Reporting()) for block in source.manifest.experiments]
    return [with_folds_joined(experiment) if experiment.block.folded else experiment for experiment in as_run]
