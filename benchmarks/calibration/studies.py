"""Runs many simulated studies of two systems, A and B, through the report's tests at once."""

import math
import tempfile
from pathlib import Path

import numpy as np
import yaml

from sentlm.config.document import Places
from sentlm.report.analysis.differences import quantile
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.queries import Definitions, Query
from sentlm.report.analysis.scores import Scores
from sentlm.sweep.tuning import runoff
from tests.report import planted

SYSTEMS = ["A", "B"]


def manifest_of(experiment):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "simulation.yaml")
        path.write_text(yaml.safe_dump({"experiments": {"fit": {"stage": "cells:fit", **experiment}}}))
        return planted.manifest_of(path)


def grid_of(trials, seeds, **axes):
    """The manifest of so many studies. `seeds` is a number, or one for each system."""
    shared = {"trial": list(range(trials)), **axes}
    if isinstance(seeds, int):
        return manifest_of({"grid": shared | {"system": SYSTEMS}, "repeats": seeds, "select": {"metric": "dev_score"}})
    grids = [
        shared | {"system": [name], "seed": list(range(count))} for name, count in zip(SYSTEMS, seeds, strict=True)
    ]
    return manifest_of({"grid": grids})


def scores_of(manifest, answer, metrics=None):
    """`answer(trial, system, seed, ...)` gives a run's result. Its system is 0 or 1."""

    def result(experiment, params):
        if experiment is None:
            return {"metrics": {}}
        return answer(**params | {"system": SYSTEMS.index(params["system"])})

    source = planted.in_memory(manifest, result)
    places = Places(Path(__file__), {("metrics", name): (Path(__file__), 1) for name in metrics or ()})
    return Scores(source, experiments_of(source), Definitions.model_validate({"metrics": metrics or {}}), places)


def contrasts_of(scores, metric, right=None, **query):
    """A minus B in each study. With `right`, it is A minus A itself in that metric."""
    sides = []
    for name, own in (("A", metric), ("A", right) if right else ("B", metric)):
        side = {"from": "fit", "metric": own, "where": {"system": name}, **query}
        sides.append(scores.points(Query.model_validate(side)))
    return scores.contrasts.of_pairs(list(zip(*sides, strict=True)))


def rejected(contrasts, gap=0.0):
    """The share of intervals that leave out 0, had A been better by `gap`."""
    return float(np.mean([abs(own.difference.value + gap) > own.difference.margin() for own in contrasts]))


def released_margin(difference):
    """The margin that release 0.2 gave, in closed form: it counted each run's own errors nearly three times."""
    terms, documents = [term for term in difference.terms if term.spread], difference.documents
    spread = sum(term.spread for term in terms)
    degrees = spread**2 / sum(term.spread**2 / (term.repeats - 1) for term in terms)
    degrees = max(degrees / 2, min(term.repeats - 1 for term in terms))
    resampled = documents.variance + sum(term.own_errors * (term.repeats - 1) / term.repeats for term in terms)
    return math.sqrt(resampled * quantile(documents.count - 1) ** 2 + spread * quantile(degrees) ** 2)


def choose(basis, dev, seeds):
    """Each study's setting, and how many runs each setting gives the choice, as the protocols do it.

    `dev` is (studies, settings, runs): first the reported seeds, and then three that are never reported.
    """
    studies, settings, _ = dev.shape
    counts = np.full((studies, settings), seeds if basis == "all seeds" else 1)
    if basis != "run-off":
        return dev[:, :, : counts[0, 0]].mean(axis=2).argmax(axis=1), counts
    size = runoff.default_size(settings)
    finalists = np.argsort(-dev[:, :, seeds], axis=1)[:, : size.finalists]
    np.put_along_axis(counts, finalists, 1 + size.seeds, axis=1)
    means = dev[:, :, seeds : seeds + 1 + size.seeds].mean(axis=2)
    return np.where(counts > 1, means, -np.inf).argmax(axis=1), counts


def attach_tuning(scores, basis, seeds, tunings):
    """Give each entry the runs that chose its setting. `tunings` has each system's dev, test, choices and counts."""
    for point in scores.points(Query.model_validate({"from": "fit", "metric": "dev_score"})):
        entry, trial = point.entry, int(point.axes["trial"])
        dev, test, chosen, counts = (array[trial] for array in tunings[SYSTEMS.index(point.axes["system"])])
        summaries, first = entry.experiment.source.summaries, seeds if basis == "run-off" else 0
        entry.basis, entry.settings, like = basis, len(dev), summaries[entry.runs[0]]
        for setting in [chosen, *(other for other in range(len(dev)) if other != chosen)]:
            runs = {f"{entry.number}/{setting}/{seed}": seed for seed in range(first, first + counts[setting])}
            for run_id, seed in runs.items():
                summaries[run_id] = like._replace(
                    metrics={"dev_score": dev[setting, seed], "test_score": test[setting, seed]}
                )
            entry.tuning_runs.append(list(runs))
