"""An experiment's entries: one for each combination of its compared axes, with the runs of its best setting."""

import math
import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import pandas as pd

from sentlm.report.analysis import main_metric
from sentlm.report.analysis.audits import Audit
from sentlm.report.analysis.marks import NONE, Marks
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import tuning
from sentlm.sweep.metrics import means_loss
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import ABSENT, Axis, Block
from sentlm.sweep.tuning.interface import Basis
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
                texts, indexes = axis_texts(axis), np.array(axis.index)[self.compared_runs.index]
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
        if not self.by_fold:
            return self.protocol.chooses_from + how
        where = "" if all(entry.folds for entry in self.entries) else " where a dataset has folds"
        return f"within each fold{where}, {self.protocol.chooses_from}{how}"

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


def axis_texts(axis: Axis) -> list[str]:
    """An axis's values as text, in JSON if some would otherwise look alike."""
    texts = [as_text(value) for value in axis.values]
    return texts if len(set(texts)) == len(texts) else [orjson.dumps(value).decode() for value in axis.values]
