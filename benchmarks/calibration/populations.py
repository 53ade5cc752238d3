"""Populations that are fitted to real runs, with the choice of setting inside each simulated study.

The runs are the 939 of real_runs.zip, the study that release 0.2 shipped, whose test sets are small and whose intervals
are wide. The populations are the pairs of its scorecard that have predictions. A simulated study draws the pair's real
test documents with replacement, and gives each run real residuals and a normal seed effect of the measured size. Each
entry has its three real settings, whose scores on the first seed are taken as their true ones. A run's luck on
validation has the entry's measured spread, and correlates 0.5 with its luck on test, as in the study.

The true difference is that between what the two sides' chosen settings score on average, over many repetitions.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.calibration import studies
from benchmarks.measure import HERE
from sentlm.api.reporting import open_results
from sentlm.predictions import Predictions
from sentlm.report import report_file
from sentlm.report.analysis import verdicts
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.forecasts import Forecast
from sentlm.report.analysis.own_metrics import predictions_of
from sentlm.report.analysis.scores import Scores

REAL_RUNS = HERE / "calibration" / "real_runs.zip"
UNREPORTED = 3
SHARED_LUCK = 0.5


@dataclass
class Side:
    residuals: np.ndarray
    """(runs, documents)."""
    run_sd: float
    dev_sd: float
    dev: np.ndarray
    test: np.ndarray
    """The true scores of its settings."""


@dataclass
class Population:
    documents: np.ndarray
    """The true difference on each document, about its mean."""
    sides: list[Side]


def _by_document(point):
    """Each run's score on each document, as a distance from the run's own, and weighted by the document's length."""
    metric = point.axes["@metric"]
    tallies = np.array([predictions_of(point.entry, run_id).tallies(metric) for run_id in point.by_run])
    scores = np.array(list(point.by_run.values()))[:, None]
    return (tallies[..., 0] - scores * tallies[..., 1]) / tallies[0, :, 1].mean()


def _fitted(contrast):
    means, sides = [], []
    for point in (contrast.left, contrast.right):
        entry, by_document = point.entry, _by_document(point)
        means.append(by_document.mean(axis=0))
        residuals = (by_document - means[-1]) * math.sqrt(point.n / (point.n - 1))
        first_seeds = [entry.experiment.source.summaries[runs[0]].metrics for runs in entry.tuning_runs]
        dev, test = (np.array([own[name] for own in first_seeds]) for name in ("dev_accuracy", point.axes["@metric"]))
        run_sd = max(point.sd, residuals.std() / math.sqrt(residuals.shape[1]))
        sides.append(Side(residuals, run_sd, np.std(entry.values("dev_accuracy"), ddof=1), dev, test))
    difference = contrast.difference
    own_share = difference.variances["documents"] / difference.documents.variance  # the rest is the runs' errors
    return Population((means[0] - means[1]) * math.sqrt(own_share), sides)


@cache
def of_the_study():
    source = open_results(str(REAL_RUNS), None)
    file = report_file.for_sweep(source.manifest).file
    scores = Scores(source, experiments_of(source), file)
    pairs = [pair for own in file.findings for rule in own.rules for pair in verdicts.outcome_of(rule, scores).pairs]
    contrasts = [pair.contrast for pair in pairs if pair.contrast and pair.contrast.difference.documents]
    leaves = [(next(own.left.leaves()), next(own.right.leaves())) for own in contrasts]
    return list(map(_fitted, scores.contrasts.of_pairs(leaves)))


def _tuned(basis, seeds, true_dev, true_test, dev_luck, test_luck):
    """One system's runs of all settings, with its choices. Its test scores are about 50 if it chooses as usual."""
    dev, test = true_dev[:, None] + dev_luck, true_test[:, None] + test_luck
    chosen, counts = studies.choose(basis, dev, seeds) if basis != "none" else (np.zeros(len(dev), int), None)
    return dev, 50 + test - true_test[chosen].mean(), chosen, counts


def _normal_luck(generator, shape, dev_sd, test_sd, shared):
    on_test, apart = generator.standard_normal((2, *shape))
    return dev_sd * (shared * on_test + math.sqrt(1 - shared**2) * apart), test_sd * on_test


def _contrasts(basis, seeds, tunings, by_document=None):
    """`by_document` has, for each system, each reported run's distances from its score: (studies, runs, documents)."""

    def answer(trial, system, seed):
        dev, test, chosen, _ = tunings[system]
        metrics = {"dev_score": dev[trial, chosen[trial], seed], "test_score": test[trial, chosen[trial], seed]}
        if by_document is None:
            return {"metrics": metrics}
        kept = Predictions.of_scores({"test_score": metrics["test_score"] + by_document[system][trial, seed]})
        return {"metrics": metrics, "predictions": kept}

    scores = studies.scores_of(studies.grid_of(len(tunings[0][0]), seeds), answer)
    if basis != "none":
        studies.attach_tuning(scores, basis, seeds, tunings)
    return studies.contrasts_of(scores, "test_score")


def _drawn(population, basis, seeds, trials, generator):
    count = len(population.documents)
    drawn = generator.integers(0, count, (trials, 1, count))
    tunings, by_document = [], []
    for side, truth in zip(population.sides, (population.documents[drawn], np.zeros(drawn.shape)), strict=True):
        shape = (trials, len(side.dev), seeds + UNREPORTED)
        dev_luck, test_luck = _normal_luck(generator, shape, side.dev_sd, side.run_sd, SHARED_LUCK)
        test_luck += truth.mean(axis=2, keepdims=True)
        tunings.append(_tuned(basis, seeds, side.dev, side.test, dev_luck, test_luck))
        own = truth + side.residuals[generator.integers(0, len(side.residuals), (trials, seeds, count)), drawn]
        by_document.append(own - own.mean(axis=2, keepdims=True))
    return tunings, by_document


def fitted_to_the_study(basis, trials, seeds=4, every=1):
    """For each pair: the share of true nulls rejected, and the power at 2 points, now and with the margin of 0.2."""
    generator, rates = np.random.default_rng(6), []
    for population in of_the_study()[::every]:
        contrasts = _contrasts(basis, seeds, *_drawn(population, basis, seeds, trials, generator))
        released = np.mean(
            [abs(own.difference.value + 2) > studies.released_margin(own.difference) for own in contrasts]
        )
        rates.append((studies.rejected(contrasts), studies.rejected(contrasts, 2), released))
    return np.array(rates)


def more_seeds(trials, every=1):
    """Forecasts from 4 seeds against what 8 and 16 then decide, and the true nulls that some of the three looks reject.

    The forecasts are for the comparisons that stay open, of true gaps from -8 to 8 points.
    """
    generator, forecasts, some_look = np.random.default_rng(7), [], []
    for population in of_the_study()[::every]:
        drawn = _drawn(population, "none", 16, trials, generator)
        for looks in zip(*(_contrasts("none", seeds, *drawn) for seeds in (4, 8, 16)), strict=True):
            values, margins = zip(*((own.difference.value, own.difference.margin()) for own in looks), strict=True)
            some_look.append(any(np.abs(values) > margins))
            for gap in generator.uniform(-8, 8, 30):
                if abs(values[0] + gap) <= margins[0]:
                    forecast = Forecast(replace(looks[0].difference, value=values[0] + gap))
                    forecasts += [(forecast.chance(8 * n), abs(values[n] + gap) > margins[n]) for n in (1, 2)]
    frame = pd.DataFrame(forecasts, columns=["forecast", "came true"])
    bands = frame.groupby(pd.cut(frame["forecast"], [-1, 0.1, 0.3, 0.6, 1]), observed=True)
    return bands.mean().to_numpy(dtype=float), float(np.mean(some_look))


def sixty_equal_settings(basis, trials, *, predictions):
    """Validation and test share all of a run's luck, whose deviation is 1 for A and 0.2 for B."""
    generator, tunings, by_document = np.random.default_rng(8), [], []
    for deviation in (1.0, 0.2):
        luck = deviation * generator.standard_normal((trials, 60, 4 + UNREPORTED))
        errors = generator.normal(0, 4, (trials, 4, 400))  # a run's own, worth a deviation of 0.2
        documents = generator.normal(0, 8, (trials, 1, 400))
        dev_luck, test_luck = luck + 0.2 * generator.standard_normal((2, *luck.shape))
        test_luck += documents.mean(axis=2, keepdims=True) * predictions
        tunings.append(_tuned(basis, 4, np.zeros(60), np.zeros(60), dev_luck, test_luck))
        by_document.append(documents + errors - (documents + errors).mean(axis=2, keepdims=True))
    return studies.rejected(_contrasts(basis, 4, tunings, by_document if predictions else None))


def sixty_real_settings(basis, trials, pairs=6):
    """For pairs of entries of the table of real runs, the true nulls rejected over seeds alone.

    Each setting's means over its four seeds are its true scores, and its luck is normal with its own covariance.
    """
    table = pd.read_csv(HERE / "tuning_table/scores.csv")
    axes = list(table.columns[:8])
    runs = table.sort_values(axes)[["dev_accuracy", "test_accuracy"]].to_numpy().reshape(-1, 60, 4, 2)
    generator, rates = np.random.default_rng(9), []
    for pair in generator.permutation(len(runs)).reshape(-1, 2)[:pairs]:
        tunings = []
        for own in runs[pair]:
            means = own.mean(axis=1)
            mixes = generator.standard_normal((trials, 60, 4 + UNREPORTED, 4)) / math.sqrt(3)
            luck = np.einsum("tsrk,skm->mtsr", mixes, own - means[:, None])
            tunings.append(_tuned(basis, 4, *means.T, *luck))
        rates.append(studies.rejected(_contrasts(basis, 4, tunings)))
    return np.array(rates)
