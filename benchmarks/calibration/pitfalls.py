"""Cases in which a plain test goes wrong. Each gives the share of so many studies in which a true null is rejected."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.calibration import studies
from sentlm.predictions import Predictions
from sentlm.report.analysis import correlating, verdicts
from sentlm.report.analysis.queries import Correlations, Query
from sentlm.report.analysis.statistics import correlate
from tests.report import planted


def _of_scores(manifest, scores):
    """`scores` is (studies, systems, seeds), and then the manifest's further axes."""
    return studies.scores_of(manifest, lambda **at: {"metrics": {"test_score": scores[_index(**at)]}})


def _index(trial, system, seed, task=None):
    return (trial, system, seed) if task is None else (trial, system, seed, task)


def _of_predictions(manifest, predict, metric, own=None):
    def answer(**at):
        kept = predict(**at)
        return {
            "metrics": {"test_mse" if own else metric: kept.score("test_mse" if own else metric)},
            "predictions": kept,
        }

    return studies.scores_of(manifest, answer, own)


def one_model_on_six_tasks(trials):
    generator = np.random.default_rng(10)
    scores = generator.normal(0, 1, (trials, 2, 4, 1)) + generator.normal(0, 0.5, (trials, 2, 4, 6))
    made = _of_scores(studies.grid_of(trials, 4, task=list(range(6))), scores)
    return studies.rejected(studies.contrasts_of(made, "test_score", average={"over": "task"}))


def shared_upstream(trials, gap=0.0):
    """Both sides use their seed's one upstream model."""
    generator = np.random.default_rng(11)
    scores = generator.normal(0, 2, (trials, 1, 4)) + generator.normal(0, 0.3, (trials, 2, 4))
    manifest = planted.with_upstream(
        studies.grid_of(trials, 4), lambda own: {"trial": own["trial"], "seed": own["seed"]}
    )
    return studies.rejected(studies.contrasts_of(_of_scores(manifest, scores), "test_score"), gap)


def two_metrics_of_the_same_runs(trials):
    scores = np.random.default_rng(12).multivariate_normal([0, 0], [[1, -0.9], [-0.9, 1]], (trials, 2, 4))
    made = studies.scores_of(
        studies.grid_of(trials, 4),
        lambda **at: {"metrics": dict(zip(("precision", "recall"), scores[_index(**at)], strict=True))},
    )
    return studies.rejected(studies.contrasts_of(made, "precision", right="recall"))


def _decided(scores, metric):
    """The share of studies in which a rule of that study alone is given a verdict."""
    sides = [{"from": "fit", "metric": metric, "where": {"system": name}} for name in studies.SYSTEMS]
    rule = verdicts.Rule.model_validate({"says": "", "left": sides[0], "right": sides[1], "above": 0})
    pairs = [verdicts.Pair(own.left, own.right, own.difference, own) for own in studies.contrasts_of(scores, metric)]
    for pair in pairs:
        verdicts.decide([pair], rule)
    return float(np.mean([pair.verdict in (verdicts.HOLDS, verdicts.FAILS) for pair in pairs]))


def one_upstream_run(trials):
    """Two equal recipes are each trained once, and then have 4 downstream seeds."""
    generator = np.random.default_rng(13)
    scores = generator.normal(0, 1, (trials, 2, 1)) + generator.normal(0, 0.5, (trials, 2, 4))
    manifest = studies.grid_of(trials, 4)
    planted.with_upstream(manifest, lambda own: {"trial": own["trial"], "system": own["system"], "seed": 0})
    return _decided(_of_scores(manifest, scores), "test_score")


def one_run(trials):
    generator = np.random.default_rng(14)
    scores = generator.normal(50, 1.5, (trials, 2, 1, 1)) + generator.normal(0, 15, (trials, 2, 1, 400))
    made = _of_predictions(
        studies.grid_of(trials, 1),
        lambda **at: Predictions.of_scores({"test_score": scores[_index(**at)]}),
        "test_score",
    )
    return _decided(made, "test_score")


def five_tasks_on_the_same_documents(trials):
    """Each task has labels of its own, and its own order and nine tenths of the documents."""
    generator = np.random.default_rng(15)
    level = generator.standard_normal((trials, 2, 1, 1, 200))
    right = level + generator.standard_normal((trials, 2, 4, 5, 200)) > 0
    labels, kept = generator.integers(0, 3, (5, 200)), [generator.permutation(200)[:180] for _ in range(5)]
    ids = Predictions.of_classes(labels[0], labels[0]).with_ids(range(200)).ids

    def predict(**at):
        own = labels[at["task"]]
        return _named(Predictions.of_classes((own + ~right[_index(**at)]) % 3, own), ids).take(kept[at["task"]])

    made = _of_predictions(studies.grid_of(trials, 4, task=list(range(5))), predict, "test_accuracy")
    return studies.rejected(studies.contrasts_of(made, "test_accuracy", average={"over": "task"}))


def _named(predictions, ids, groups=None):
    """As `with_ids`, for names that are hashed already."""
    return replace(predictions, ids=ids, groups=groups)


def hypotheses_of_one_premise(trials, each):
    generator, premises = np.random.default_rng(16), np.arange(600) // each
    level = generator.normal(0, 1.5, (trials, 2, 1, 600 // each))[..., premises]
    right, true = level + generator.standard_normal((trials, 2, 4, 600)) > 0, np.ones(600, dtype=int)
    names = Predictions.of_classes(true, true).with_ids(range(600), (f"premise {own}" for own in premises))

    def predict(**at):
        return _named(Predictions.of_classes(right[_index(**at)], true), names.ids, names.groups)

    made = _of_predictions(studies.grid_of(trials, 4), predict, "test_accuracy")
    return studies.rejected(studies.contrasts_of(made, "test_accuracy"))


def macro_f1_with_rare_classes(trials):
    """One run on 300 items of 30 classes, whose frequencies follow Zipf's law."""
    generator, shares = np.random.default_rng(17), 1 / np.arange(1, 31)
    labels, guesses = (generator.choice(30, (trials, n, 1, 300), p=shares / shares.sum()) for n in (1, 2))
    predicted = np.where(generator.random(guesses.shape) < 0.6, labels, guesses)
    made = _of_predictions(
        studies.grid_of(trials, 1),
        lambda **at: Predictions.of_classes(predicted[_index(**at)], labels[at["trial"], 0, 0]),
        "test_macro_f1",
    )
    return studies.rejected(studies.contrasts_of(made, "test_macro_f1"))


def few_documents_differ(trials):
    """One run a side, each right on about 2 of 400 documents."""
    right, true = np.random.default_rng(18).random((trials, 2, 1, 400)) < 0.005, np.ones(400, dtype=int)
    made = _of_predictions(
        studies.grid_of(trials, 1), lambda **at: Predictions.of_classes(right[_index(**at)], true), "test_accuracy"
    )
    return studies.rejected(studies.contrasts_of(made, "test_accuracy"))


def unequal_seeds(trials, seeds):
    """The side with fewer seeds varies twice as much."""
    generator = np.random.default_rng(19)
    scores = generator.normal(50, 10, (trials, 2, 1, 200)) + generator.normal(0, 10, (trials, 2, max(seeds), 200))
    scores += generator.normal(0, [[[1.0]], [[0.5]]], (trials, 2, max(seeds), 1))
    made = _of_predictions(
        studies.grid_of(trials, seeds),
        lambda **at: Predictions.of_scores({"test_score": scores[_index(**at)]}),
        "test_score",
    )
    return studies.rejected(studies.contrasts_of(made, "test_score", average={"over": "seed"}))


def median_error(predictions):
    return float(np.median(np.abs(predictions.predicted - predictions.labels)))


def regression(trials, metric, own=None):
    """Scores from 0 to 5, with ties, of 200 pairs."""
    generator = np.random.default_rng(20)
    labels = generator.integers(0, 26, (trials, 1, 1, 200)) / 5
    errors = sum(generator.normal(0, 0.6, (trials, *sizes, 200)) for sizes in ((1, 1), (2, 1), (2, 4)))
    predicted = labels + errors * generator.normal(1, 0.03, (trials, 2, 4, 1))
    made = _of_predictions(
        studies.grid_of(trials, 4),
        lambda **at: Predictions.of_values(predicted[_index(**at)], labels[at["trial"], 0, 0]),
        metric,
        own,
    )
    return studies.rejected(studies.contrasts_of(made, metric))


def multilabel(trials, metric):
    """200 texts with 10 labels, of which the rarest is on 3% of them."""
    generator = np.random.default_rng(21)
    labels = generator.random((trials, 1, 1, 200, 10)) < 0.3 / np.arange(1, 11)
    noise = sum(generator.standard_normal((trials, *sizes, 200, 10), dtype=np.float32) for sizes in ((2, 1), (2, 4)))
    predicted = 4 * labels + noise > 2.5
    made = _of_predictions(
        studies.grid_of(trials, 4),
        lambda **at: Predictions.of_label_sets(predicted[_index(**at)], labels[at["trial"], 0, 0]),
        metric,
    )
    return studies.rejected(studies.contrasts_of(made, metric))


def entries_that_share_an_encoder(trials):
    """5 encoders with 5 views each, and 80% of the variance the encoder's. The report file names no `within`."""
    generator, rejected = np.random.default_rng(22), 0
    scores = 2 * generator.standard_normal((trials, 2, 1, 5, 1)) + generator.standard_normal((trials, 2, 1, 5, 5))
    made = studies.scores_of(
        studies.grid_of(trials, 1, encoder=list(range(5)), view=list(range(5))),
        lambda encoder, view, **at: {"metrics": {"test_score": scores[_index(**at)][encoder, view]}},
    )
    spec = Correlations.model_validate({"x": {"from": "fit"}, "y": {"from": "fit"}, "over": ["encoder", "view"]})
    points = made.points(spec.x)
    for sides in _by_study(points).values():
        [point] = correlating.correlate("", spec, *sides, made.axes).points
        rejected += point.correlation.p < 0.05
    return rejected / trials


def _by_study(points):
    sides = {}
    for point in points:
        sides.setdefault(point.axes["trial"], ([], []))[studies.SYSTEMS.index(point.axes["system"])].append(point)
    return sides


def at_odds(trials):
    """The share of correlations over 7 entries whose interval and p-value disagree about 0."""
    x, apart = np.random.default_rng(23).standard_normal((2, trials, 7))
    found = [correlate(list(xs), list(ys)) for xs, ys in zip(x, 1.5 * x + apart, strict=True)]
    return float(np.mean([(own.p < 0.05) != (own.interval[0] > 0 or own.interval[1] < 0) for own in found]))


def attenuation(trials):
    """Scores of 25 entries with reliabilities 0.7 and 0.9, whose true values correlate 0.9.

    Returns how far the first reliability is off on average, and how often the interval covers 0.9. It is about the
    scores as they were measured, so it is not meant to.
    """
    generator = np.random.default_rng(24)
    true = generator.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], (trials, 1, 25)).transpose(0, 3, 1, 2)
    scores = true + generator.normal(0, 2 * np.sqrt([[[3 / 7]], [[1 / 9]]]), (trials, 2, 4, 25))
    made, stated, covered = _of_scores(studies.grid_of(trials, 4, task=list(range(25))), scores), [], []
    for xs, ys in _by_study(made.points(Query.model_validate({"from": "fit"}))).values():
        stated.append(correlating.reliability(xs, made.contrasts))
        low, high = correlate([x.value for x in xs], [y.value for y in ys], "pearson").interval
        covered.append(low <= 0.9 <= high)
    return abs(np.mean(stated) - 0.7), float(np.mean(covered))


_MEDIAN = {"test_median_error": f"{__name__}:median_error"}
CASES = {
    "each seed's one model on six tasks": (one_model_on_six_tasks, False),
    "each seed's one upstream model": (shared_upstream, False),
    "two metrics of the same runs": (two_metrics_of_the_same_runs, False),
    "verdicts on one upstream run a side": (one_upstream_run, False),
    "verdicts on one run a side": (one_run, False),
    "five tasks on the same documents": (five_tasks_on_the_same_documents, True),
    "3 hypotheses a premise": (partial(hypotheses_of_one_premise, each=3), True),
    "10 hypotheses a premise": (partial(hypotheses_of_one_premise, each=10), True),
    "macro-F1 with rare classes": (macro_f1_with_rare_classes, False),
    "few documents differ": (few_documents_differ, False),
    "2 seeds against 8": (partial(unequal_seeds, seeds=(2, 8)), False),
    "3 seeds against 8": (partial(unequal_seeds, seeds=(3, 8)), False),
    "4 seeds against 8": (partial(unequal_seeds, seeds=(4, 8)), True),
    "Pearson's r of a regression": (partial(regression, metric="test_pearson"), True),
    "Spearman's rho of a regression": (lambda trials: regression(trials // 2, "test_spearman"), True),
    "mean squared error": (partial(regression, metric="test_mse"), True),
    "a median, as a metric of one's own": (lambda trials: regression(trials // 2, *_MEDIAN, _MEDIAN), False),
    "micro-F1 of label sets": (partial(multilabel, metric="test_micro_f1"), True),
    "macro-F1 of label sets": (partial(multilabel, metric="test_macro_f1"), True),
    "a correlation over entries that share an encoder": (entries_that_share_an_encoder, False),
}
"""Each case, and whether it has four seeds and predictions."""
