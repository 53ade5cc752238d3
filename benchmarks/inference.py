"""How often the report's tests reject a true null, and how often its intervals cover the truth. Every draw is seeded.

The designs here are the paper's: 4 seeds, 5 pretraining seeds, a test split of 400 documents of 5 sentences, and 7
encoders or 3 encoders that share 7 views. A sentence is right when a normal score is above 0. That score has a part for
the document, for the document under this system, for the pretraining seed, for the run, and for the sentence, so the
true accuracy is known. Differences go through the code of `sentlm compare`, and rules through analysis/paper.yaml.
calibration/populations.py adds populations that are fitted to real runs, with tuning inside each study, and
calibration/pitfalls.py the cases in which a plain test goes wrong.

Most figures are of 500 or 1,000 simulated studies, and a number on the command line replaces the 500. Further
arguments choose some of `PARTS`.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from benchmarks.calibration import pitfalls, populations
from benchmarks.calibration.studies import manifest_of
from benchmarks.measure import report
from sentlm.api.reporting import built_in_reporting
from sentlm.predictions import Predictions
from sentlm.report import direct_comparison, report_file
from sentlm.report.analysis import verdicts
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.queries import Definitions, Query
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.statistics import CorrelationGap, correlate
from sentlm.report.exhibits import tested_cells
from sentlm.report.results import upgrade
from sentlm.utils import shipped
from tests.report import planted

SENTENCES = 5


@dataclass(frozen=True)
class Design:
    """The standard deviation of each part of a sentence's score, beside 1 for the sentence's own."""

    system: float = 0.3
    run: float = 0.02
    pretraining: float = 0.0
    shared: float = 0.0
    """Of a pretraining seed, on both systems alike."""
    documents: int = 400
    seeds: int = 4
    checkpoints: int = 1
    paired: bool = True
    predictions: bool = True
    noisier: float = 1.0
    """How much more A's runs vary than B's."""
    studies: float = 2.0
    """Times the usual number of studies. Welch's test is nearest the limit where spreads are unequal."""


DESIGNS = {
    "documents and 4 seeds": Design(),
    "documents and 4 seeds, documents dominate": Design(system=2.0, run=0.0),
    "documents and 4 seeds, seeds dominate": Design(system=0.0, run=0.3, noisier=3, studies=4),
    "20 documents and 4 seeds": Design(system=2.0, documents=20),
    "documents and 3 seeds": Design(seeds=3),
    "documents and 2 seeds": Design(seeds=2),
    "documents and one run": Design(seeds=1, run=0.0),
    "4 seeds alone": Design(system=0.0, run=0.1, predictions=False),
    "4 seeds alone, unequal spreads": Design(system=0.0, run=0.1, predictions=False, noisier=3, studies=4),
    "5 pretraining seeds, paired": Design(checkpoints=5, pretraining=0.2, shared=0.2, studies=0.8),
    "5 pretraining seeds, unpaired": Design(checkpoints=5, pretraining=0.2, paired=False, studies=0.8),
}


def _simulated(design, trials, gaps):
    """The results of `trials` studies, each with a system A that leads B by its gap on the normal scale."""
    generator, drawn = np.random.default_rng(1), {}
    labels, lengths = np.ones(design.documents * SENTENCES, dtype=int), np.full(design.documents, SENTENCES)

    def part(deviation, size, *key):
        if key not in drawn:
            drawn[key] = generator.normal(0, deviation, size)
        return drawn[key]

    def answer(_, params):
        trial, system, checkpoint = params["trial"], params["system"], params["checkpoint"]
        level = gaps[trial] * (system == "A") + generator.normal(
            0, design.run * (design.noisier if system == "A" else 1)
        )
        level += part(design.pretraining, None, "own", trial, system, checkpoint)
        level += part(design.shared, None, "shared", trial, checkpoint)
        level += part(0.7, design.documents, "document", trial) + part(design.system, design.documents, trial, system)
        right = np.repeat(level, SENTENCES) + generator.standard_normal(len(labels)) > 0
        kept = {"predictions": Predictions.of_classes(right, labels, lengths)} if design.predictions else {}
        return {"metrics": {"test_accuracy": 100 * float(right.mean())}, **kept}

    grid = []
    for system, first in (("A", 0), ("B", 0 if design.paired else design.checkpoints)):
        checkpoints = list(range(first, first + design.checkpoints))
        grid.append({"trial": list(range(trials)), "system": [system], "checkpoint": checkpoints})
    return planted.in_memory(manifest_of({"grid": grid, "repeats": design.seeds}), answer)


def differences(design, trials):
    """The shares of true nulls rejected, and of true gaps covered, in `trials` studies of each kind."""
    gaps = [0.0] * trials + [0.3] * trials
    items = direct_comparison.compare(
        _simulated(design, len(gaps), gaps), None, "system=A", "system=B", metric=None, pretraining="checkpoint"
    ).items
    parts = (1, 0.7, design.system, design.run * design.noisier, design.pretraining, design.shared)
    truth = 100 * (ndtr(0.3 / math.hypot(*parts)) - 0.5)
    rejected = np.mean([item["p"] < 0.05 for item in items[:trials]])
    return float(rejected), float(np.mean([item["low"] <= truth <= item["high"] for item in items[trials:]]))


def _correlated(generator, rho, groups, n, shared):
    """`shared` is the share of each score's variance that is its view's, the same in every group."""

    def scores():
        views = math.sqrt(shared) * generator.standard_normal(n)
        return (views + math.sqrt(1 - shared) * generator.standard_normal((groups, n))).ravel()

    x = scores()
    return x, rho * x + math.sqrt(1 - rho**2) * scores()


def _true_coefficient(rho, method):
    return {"pearson": rho, "spearman": 6 / math.pi * math.asin(rho / 2), "kendall": 2 / math.pi * math.asin(rho)}[
        method
    ]


CORRELATIONS = {
    "Spearman over 7 encoders": {},
    "Spearman over 25 representations": {"n": 25},
    "Pearson over 7 encoders": {"method": "pearson"},
    "Kendall over 7 encoders": {"method": "kendall"},
    "within 3 encoders, views shared": {"groups": 3, "shared": 0.8},
    "within 3 encoders, views apart": {"groups": 3},
}


def coefficients(trials, method="spearman", groups=1, n=7, shared=0.0):
    """The share of true nulls rejected, and the lower share covered of two true correlations."""
    generator = np.random.default_rng(2)
    within, views = ([str(each // n) for each in range(groups * n)], list(range(n)) * groups)

    def found(rho):
        for _ in range(trials if rho else 4 * trials):
            x, y = _correlated(generator, rho, groups, n, shared)
            yield correlate(list(x), list(y), method, within if groups > 1 else None, views)

    covered = [
        np.mean([each.interval[0] <= _true_coefficient(rho, method) <= each.interval[1] for each in found(rho)])
        for rho in (0.4, 0.8)
    ]
    return float(np.mean([each.p < 0.05 for each in found(0.0)])), float(min(covered))


def gaps_between_coefficients(trials, between):
    """The share of intervals that cover 0, where two probes correlate with each other and neither with the task."""
    generator, covered = np.random.default_rng(3), 0
    for _ in range(trials):
        y, sides = generator.standard_normal(7), []
        for x in _correlated(generator, between, 1, 7, 0.0):
            sides.append(correlate(list(x), list(y)))
            sides[-1].scores = dict(enumerate(zip(x, y, strict=True)))
        low, high = CorrelationGap(*sides).bounds()
        covered += low <= 0 <= high
    return covered / trials


def _studies(manifest, answer, file, trials):
    """Scores for each of many studies. Nothing is tuned, so their entries are the same."""
    source = upgrade.sweep_results(planted.in_memory(manifest, answer), built_in_reporting)
    experiments = experiments_of(source)
    for _ in range(trials):
        drawn = planted.in_memory(manifest, answer)
        source.summaries, source.read, source.read_predictions = drawn.summaries, drawn.read, drawn.read_predictions
        yield Scores(source, experiments, file)


def table_marks(trials):
    """Among 7 equal encoders on 2 datasets, the share of tables in which some number is marked as unlike a baseline,
    and the share of columns in which some number is shown as behind the best."""
    generator, shown, wrong = np.random.default_rng(4), ["encoder", "dataset"], np.zeros(2)
    manifest = manifest_of({"grid": {"encoder": list(range(7)), "dataset": [0, 1]}, "repeats": 4})
    for scores in _studies(manifest, lambda *_: {"metrics": {"test": generator.normal()}}, Definitions(), trials):
        points = scores.points(Query.model_validate({"from": "fit"}))
        baseline = tested_cells.against_baseline(points, shown, {"encoder": 0}, scores)
        best = tested_cells.against_best(points, shown, ["encoder"], scores)
        behind = {point.axes["dataset"] for point in points if point not in {*best.marks, *best.bold}}
        wrong += min(baseline.p_holm.values()) < 0.05, len(behind) / 2
    return wrong / trials


def _at_the_margins(experiment, params):
    """Shifts that make each rule which says "no worse than" or "comparable" false, but as nearly true as can be.

    All but one of the pairs that a rule needs meet it by far, and its other pairs lie exactly on its margin.
    """
    dataset, encoder = params.get("dataset"), params.get("encoder")
    if experiment == "token_level":
        return 0.5 if dataset == "nips" else -5
    if encoder == "cmlm":
        return 2 if dataset in ("sind", "rocstories", "anli") else -5
    if params.get("layer") == "first":
        return -0.5 if dataset in ("nips", "aan") else 5
    return 2 if (encoder, params.get("pooling")) == ("bert", "cls_before_pooler") else 0


def rules(trials, *, of_equality):
    """How often each of the paper's rules holds where it is false, with scores compared over seeds alone.

    Most are false on pure noise. Those that equal systems meet (`of_equality`) are tried on their margin instead.
    """
    file = report_file.load(shipped.find("analysis", "paper")).file
    one_setting = ["vars.settings={batch_size: [32], lr: [2e-5]}", "vars.mteb_tasks=[STS12, SciFact]"]
    generator, held = np.random.default_rng(5), Counter()

    def answer(experiment, params):
        names = ("test_accuracy", "test_tau", "score", "bleu", "rouge1", "rouge2", "rougeL", "bertscore")
        scores = generator.normal(50 + _at_the_margins(experiment, params) * of_equality, 0.6, len(names))
        epochs = 15 if experiment == "token_level" else 10
        details = {"task_type": "any", "best_epoch": int(generator.integers(1, epochs + 1))}
        return {"metrics": dict(zip(names, scores.tolist(), strict=True)), "details": details, "seconds": scores[0]}

    tried = {
        f"{number}.{place}": rule
        for number, finding in enumerate(file.findings, 1)
        for place, rule in enumerate(finding.rules, 1)
        if ((rule.above or 0) < 0 if of_equality else not rule.limits[0] < 0 < rule.limits[1])
    }
    for scores in _studies(planted.manifest_of("paper", one_setting), answer, file, trials):
        for name, rule in tried.items():
            verdict = verdicts.outcome_of(rule, scores).verdict
            assert verdict is not verdicts.UNKNOWN, name
            held[name] += verdict is verdicts.HOLDS
    return {name: held[name] / trials for name in tried}


CEILING, FLOOR = "<= 7", ">= 2.5"


def _size(name, rejected, *, sharp=False):
    """With `sharp`, the design has four seeds and predictions, and so must not be too cautious either."""
    report(f"inference: {name}: true nulls rejected", 100 * rejected, "%", CEILING)
    if sharp:
        report(f"inference: {name}: the same, against its floor", 100 * rejected, "%", FLOOR)


def _designs(trials):
    for name, design in DESIGNS.items():
        rejected, covered = differences(design, round(trials * design.studies))
        _size(name, rejected, sharp=design.predictions and design.seeds == 4)
        report(f"inference: {name}: true gaps covered", 100 * covered, "%", ">= 92")


def _tuning(trials):
    protocols = {"none": "nothing tuned", "run-off": "a run-off", "all seeds": "full"}
    for basis, protocol in protocols.items():
        name, rates = f"the study's pairs, {protocol}", populations.fitted_to_the_study(basis, 2 * trials)
        rejected, power, released = rates.mean(axis=0)
        _size(name, rejected, sharp=True)
        report(f"inference: {name}: the worst of {len(rates)} pairs", 100 * rates[:, 0].max(), "%")
        report(f"inference: {name}: power at 2 points", 100 * power, "%")
        report(f"inference: {name}: that power against release 0.2's", power / released, "times", ">= 1.3")
        if basis != "none":
            for predictions, kind in ((True, "with predictions"), (False, "over seeds alone")):
                rejected = populations.sixty_equal_settings(basis, 4 * trials, predictions=predictions)
                _size(f"60 equal settings, {protocol}, {kind}", rejected, sharp=predictions)
            _size(f"60 real settings, {protocol}", populations.sixty_real_settings(basis, trials).mean())
    rejected = populations.fitted_to_the_study("first seed", trials // 2)[:, 0].mean()
    report("inference: the study's pairs, chosen on seed 0 by release 0.2: true nulls rejected", 100 * rejected, "%")


def _forecasts(trials):
    bands, some_look = populations.more_seeds(trials // 5)
    for forecast, came_true in bands:
        name = f"inference: forecasts of {forecast:.0%} came true in {came_true:.0%}: off by"
        report(name, 100 * abs(forecast - came_true), "points", "<= 10")
    report("inference: looking at 4, 8 and 16 seeds in turn: true nulls rejected", 100 * some_look, "%")


def _pitfalls(trials):
    for name, (case, sharp) in pitfalls.CASES.items():
        _size(name, case(2 * trials), sharp=sharp)
    power = pitfalls.shared_upstream(2 * trials, gap=1.5)
    report("inference: each seed's one upstream model: power at 1.5 points", 100 * power, "%", ">= 95")


def _correlations(trials):
    for name, design in CORRELATIONS.items():
        rejected, covered = coefficients(trials, **design)
        _size(name, rejected)
        report(f"inference: {name}: true coefficients covered", 100 * covered, "%", ">= 92")
    covered = min(gaps_between_coefficients(trials, between) for between in (-0.9, 0.0, 0.9))
    report("inference: gap between two correlations: covered", 100 * covered, "%", ">= 92")
    report("inference: correlations whose p and interval disagree", 100 * pitfalls.at_odds(trials), "%", "<= 0")
    off, covered = pitfalls.attenuation(trials // 5)
    report("inference: a reliability of 0.7 over 25 entries: off on average by", off, "", "<= 0.05")
    report("inference: the correlation of 0.9 behind those noisy scores: covered", 100 * covered, "%")


def _verdicts(trials):
    of_baseline, of_best = table_marks(2 * trials)
    report("inference: tables with a wrong mark against a baseline", 100 * of_baseline, "%", CEILING)
    report("inference: columns with an equal shown as behind the best", 100 * of_best, "%", CEILING)
    for world, of_equality in (("on pure noise", False), ("on its margin", True)):
        held = rules(trials if of_equality else trials // 5, of_equality=of_equality)
        worst = max(held, key=held.get)
        report(f"inference: the worst of {len(held)} rules ({worst}) holds {world}", 100 * held[worst], "%", CEILING)


PARTS = {
    "designs": _designs,
    "tuning": _tuning,
    "forecasts": _forecasts,
    "pitfalls": _pitfalls,
    "correlations": _correlations,
    "verdicts": _verdicts,
}


def main(trials=500, *parts):
    for name in parts or PARTS:
        PARTS[name](int(trials))


if __name__ == "__main__":
    main(*sys.argv[1:])
