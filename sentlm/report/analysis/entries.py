"""An experiment's entries: one for each combination of its compared axes, with the runs of its best setting."""

import math
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import orjson
import pandas as pd

from sentlm.report.analysis import joined_runs, main_metric, selection
from sentlm.report.analysis.audits import Audit, audits_of
from sentlm.report.analysis.marks import NONE, Mark, Marks, union
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import identity, tuning
from sentlm.sweep.metrics import means_loss, selected
from sentlm.sweep.placeholders import JSON_NUMBER
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import ABSENT, FOLD, Axis, Block
from sentlm.sweep.tuning import runoff
from sentlm.sweep.tuning.interface import Basis, Evidence, Scores, Trial
from sentlm.utils.wording import counted


def as_text(value: Any) -> str:
    """How a parameter's value is shown and matched. `3e-5` and `0.00003` give the same text, and so do 1 and 1.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", repr(value).removesuffix(".0"))
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode()


@dataclass(kw_only=True, eq=False, slots=True, repr=False)
class Entry:
    """One combination of an experiment's compared axes, with its best setting and that setting's runs."""

    experiment: "ExperimentResults"
    number: int
    """Its index among the experiment's entries."""
    axes: dict[str, str]
    settings: int
    """How many settings its grid has."""
    repeats: int
    """How many runs its best setting should have."""
    blocked: bool = False
    """Whether its data or model was missing at launch, so that no result is on its way."""
    runs: list[str] = field(default_factory=list)
    """The finished runs of its best setting. On a dataset with folds, the joined run of each seed that has them all."""
    folds: list["Entry"] = field(default_factory=list)
    """On a dataset with folds, the entry of each in `experiment.by_fold`, with its own setting and runs."""
    setting: dict[str, str] = field(default_factory=dict)
    basis: Basis = "none"
    """What the setting is chosen on. With `all seeds` and `first seed`, those runs are also reported."""
    tuning_runs: list[list[str]] = field(default_factory=list)
    """The finished runs by which each setting was compared, in order of seed: the winner's, then the finalists'."""
    validation: float = math.nan
    """The score that won, among `contenders` settings, as a mean over `seeds` seeds."""
    contenders: int = 0
    seeds: int = 0
    recorded: bool = False
    """Whether the setting is the one that the protocol put on record."""
    edges: tuple[str, ...] = ()
    marks: Marks = NONE

    def __str__(self) -> str:
        return spelt(self.axes) or self.experiment.name

    @property
    def data(self) -> str:
        """The dataset or task that it was measured on. Empty if its experiment has no such axis."""
        return " ".join(self.axes[axis] for axis in self.experiment.reporting.measured_on if axis in self.axes)

    @property
    def stored_runs(self) -> list[str]:
        """Its finished runs as the store has them, with those of its folds apart."""
        return [run_id for fold in self.folds or [self] for run_id in fold.runs]

    @property
    def chosen_on(self) -> str:
        """The end of "best of 12 settings on ..."."""
        seeds = counted(self.seeds, "unreported seed" if self.basis == "run-off" else "seed")
        within = f", within each of {len(self.folds)} folds" if self.folds else ""
        return ("the first seed" if self.basis == "first seed" else seeds) + within

    def values(self, metric: str) -> list[float]:
        """One metric of each run, where it is finite."""
        summaries = self.experiment.source.summaries
        return [value for run in self.runs if (value := summaries[run].metrics.get(metric)) is not None]


@dataclass(kw_only=True, eq=False, repr=False)
class ExperimentResults:
    """An experiment's entries, and how many of the runs that it needs are done."""

    source: SweepResults
    block: Block
    reporting: Reporting
    compared: list[str]
    tuned: list[str]
    fixed: dict[str, str]
    metrics: list[str]
    entries: list[Entry] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    """Every finished run, whether or not its setting won."""
    needed: list[str] = field(default_factory=list)
    """The runs that it is known to need."""
    undecided: int = 0
    """How many more it will need once its settings are chosen."""
    compared_runs: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The finished runs among which settings were chosen: `run`, `entry`, `setting`, `seed` and `score`, with
    `screening` false for those of a run-off. A row's index is a cell of the block that has its entry and setting."""
    audits: list[Audit] = field(default_factory=list)
    pilot: "ExperimentResults | None" = None
    """Its own pilot runs, as an experiment that tries every setting."""
    by_fold: "ExperimentResults | None" = None
    """If a dataset of it has folds, the same experiment with an entry for each fold, as it was run and tuned."""

    @property
    def wanted(self) -> int:
        return len(self.needed) + self.undecided

    @cached_property
    def varying(self) -> list[str]:
        """The compared axes that have several values."""
        return [axis for axis in self.compared if len({entry.axes.get(axis) for entry in self.entries}) > 1]

    @cached_property
    def tried(self) -> dict[int, dict[str, list[str]]]:
        """By the number of an entry, the values of each tuned axis that have a finished run."""
        tried: dict[int, dict[str, list[str]]] = {}
        for axis in self.block.axes:
            if axis.name in self.tuned:
                texts, indexes = _texts(axis), np.array(axis.index)[self.compared_runs.index]
                for entry, at in sorted(set(zip(self.compared_runs["entry"].tolist(), indexes.tolist(), strict=True))):
                    if at != ABSENT:
                        tried.setdefault(entry, {}).setdefault(axis.name, []).append(texts[at])
        return tried

    @property
    def minimises(self) -> bool:
        return (self.block.select or {}).get("mode") == "min"

    def lower_is_better(self, metric: str) -> bool:
        """As `select` says of its metric and of that one's twin on the test split. Of others, as their name says."""
        if self.selects_on and main_metric.are_twins(metric, self.selects_on):
            return self.minimises
        return means_loss(metric)

    @property
    def name(self) -> str:
        return self.block.label

    @property
    def protocol(self) -> tuning.TuningProtocol:
        return tuning.of(self.block)

    @property
    def choices(self) -> tuning.Choices:
        return self.source.choices.get(self.name) or tuning.Choices()

    @property
    def selects_on(self) -> str | None:
        return self.block.select["metric"] if self.block.select else None

    @cached_property
    def choice_in_words(self) -> str:
        """How its settings are chosen, as the words after "Settings are chosen"."""
        metric, bases = self.selects_on, [entry.basis for entry in self.entries]
        on_first_seed = f"on the first seed’s {metric}"  # noqa: RUF001
        if self.protocol.runs_every_cell:
            how = f"on mean {metric}"
        elif "run-off" not in bases:
            how = on_first_seed
        else:
            how = f"on the {metric} of seeds that are not reported"
            if earlier := bases.count("first seed"):
                how += f", but in {counted(earlier, 'entry')} {on_first_seed}"
        return ("within each fold, " if self.by_fold else "") + self.protocol.chooses_from + how

    @cached_property
    def headline(self) -> list[str]:
        """The metrics that matter most, the main one first: the declared ones, else the test scores."""
        declared = [name for name in self.reporting.headline if name in self.metrics]
        return declared or main_metric.worth_showing(self.metrics, self.selects_on)

    def _main_among(self, given: Container[str]) -> list[str]:
        declared = [name for name in self.reporting.headline if name in given]
        if declared:
            return declared[:1]
        names = [name for name in self.metrics if name in given]
        return [name for name in main_metric.candidates(names, self.selects_on) if name in self.headline]

    @cached_property
    def _main_by_data(self) -> dict[str, list[str]]:
        given: dict[str, set[str]] = {}
        for entry in self.entries:
            names = given.setdefault(entry.data, set())
            for run_id in entry.runs:
                names.update(self.source.summaries[run_id].metrics)
        of_all = self._main_among(self.metrics)
        return {data: self._main_among(names) or of_all[:1] for data, names in given.items()}

    def main_metrics_of(self, entry: Entry) -> list[str]:
        """An entry's main metric, or several if any could be it. Each dataset or task has its own."""
        return self._main_by_data[entry.data]

    @cached_property
    def main_metrics(self) -> list[str]:
        """The main metrics of all its datasets or tasks, each once."""
        return list(dict.fromkeys(name for names in self._main_by_data.values() for name in names))

    @property
    def rival_metrics(self) -> list[str]:
        """The metrics between which only the user can choose the main one. Empty where it is plain."""
        return next((names for names in self._main_by_data.values() if len(names) > 1), [])


def spelt(axes: dict[str, str]) -> str:
    """Axes and their values as text, such as `encoder=bert layer=12`."""
    return " ".join(f"{axis}={value}" for axis, value in axes.items())


def _texts(axis: Axis) -> list[str]:
    texts = [as_text(value) for value in axis.values]
    return texts if len(set(texts)) == len(texts) else [orjson.dumps(value).decode() for value in axis.values]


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
        self._axes = {axis.name: (_texts(axis), axis.index) for axis in block.axes}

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


def _with_folds_joined(by_fold: ExperimentResults) -> ExperimentResults:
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


def experiments_of(source: SweepResults) -> list[ExperimentResults]:
    """A sweep's experiments, each with its entries and their chosen settings."""
    as_run = [_experiment_of(source, block, block.reporting or Reporting()) for block in source.manifest.experiments]
    return [_with_folds_joined(experiment) if experiment.block.folded else experiment for experiment in as_run]
