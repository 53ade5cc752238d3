"""Finds the run whose model a user means: one entry's chosen setting, at the seed that did best on validation."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from sentlm.api.error_analysis import matching_entries
from sentlm.errors import InputError, unknown
from sentlm.report.results.stored import SweepResults
from sentlm.stages.kept.card import StageName
from sentlm.sweep import metrics
from sentlm.sweep.store.manifest import FOLD
from sentlm.utils.wording import pairs

if TYPE_CHECKING:
    from sentlm.report.analysis.entries import Entry

_MOST_LISTED = 20


def _validation(entry: "Entry", run_id: str) -> float:
    """A run's validation score, with the sign by which more is better. It is the lowest possible if there is none."""
    experiment = entry.experiment
    score = metrics.selected(experiment.source.summaries[run_id].metrics, experiment.selects_on or "")
    if score is None:
        return -math.inf
    return -score if experiment.minimises else score


def _has_a_model(entry: "Entry") -> bool:
    block = entry.experiment.block
    task = entry.axes.get("task", block.params.get("task"))
    return block.stage in get_args(StageName) and (block.stage != "probe" or str(task).startswith("corpus/labels/"))


def _choices(entries: "list[Entry]") -> str:
    """A line for each entry, with the terms that pick it and its validation score."""
    named = [{"experiment": entry.experiment.name, **entry.axes} for entry in entries]
    differing = {axis for terms in named for axis in terms if len({other.get(axis) for other in named}) > 1}
    lines = []
    for entry, terms in zip(entries[:_MOST_LISTED], named, strict=False):
        experiment, line = entry.experiment, pairs({axis: terms[axis] for axis in terms if axis in differing})
        for metric in metrics.alternatives(experiment.selects_on or ""):
            if scores := entry.values(metric):
                line += f"   ({metric} {sum(scores) / len(scores):.2f})"
                break
        lines.append(f"\n  {line}")
    return "".join(lines) + (f"\n  and {len(entries) - _MOST_LISTED:,} more" if len(entries) > _MOST_LISTED else "")


def chosen_run(source: SweepResults, terms: Mapping[str, Any]) -> tuple["Entry", str]:
    """The one entry that the terms match, and the id of its run. The term `seed` names another run than the best.

    On a dataset with folds it is the entry of the first fold that has a run, or of the one that `fold` names.
    """
    from sentlm.report.analysis.entries import as_text

    axes = {axis: value for axis, value in terms.items() if axis not in ("seed", FOLD)}
    entries = matching_entries(source, axes)
    if not entries:
        raise InputError("no run of that entry has finished. `sentlm status` shows where the sweep stands.")
    usable = list(filter(_has_a_model, entries))
    if not usable:
        raise InputError(
            f"the experiment {entries[0].experiment.name} has no model that labels text. Those that do have the stage "
            "sentence_model or token_model, or probe with a task corpus/labels/DATASET."
        )
    if len(usable) > 1:
        raise InputError(f"{len(usable):,} entries have a model. Add the terms of one:{_choices(usable)}")
    [entry] = usable
    folds = {str(number): fold for number, fold in enumerate(entry.folds, 1) if fold.runs}
    if FOLD in terms and as_text(terms[FOLD]) not in folds:
        raise unknown(FOLD, as_text(terms[FOLD]), folds) if folds else InputError("this entry's dataset has no folds.")
    if folds:
        entry = folds[as_text(terms.get(FOLD, next(iter(folds))))]
    runs = entry.runs
    if "seed" in terms:
        seeds = {run_id: as_text(source.manifest.params_of(run_id)["seed"]) for run_id in runs}
        runs = [run_id for run_id in runs if seeds[run_id] == as_text(terms["seed"])]
        if not runs:
            raise unknown("seed", as_text(terms["seed"]), dict.fromkeys(seeds.values()))
    return entry, max(runs, key=lambda run_id: _validation(entry, run_id))
