"""The probes of scores and of sets of labels, against tuned scikit-learn models on the same vectors.

Method: the encoder is all-MiniLM-L6-v2. The scores are those of STSBenchmark's pairs. The sets of labels are made from
CSAbstruct, whose sentences each have a role: a text is two neighbouring sentences, and its labels are their roles.
scikit-learn gets the vectors that the probe read, with and without standardising, and for pairs both kinds of
features. Its ridge or one-against-the-rest logistic regression, with the threshold, is tuned on validation by the very
metric that is reported. Each model is scored once on test. SENTLM_DATA names the folder of the datasets.
"""

import itertools
import json
import os
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from benchmarks import measure
from benchmarks.measure import report
from sentlm.data.benchmark_files import read_sts_benchmark
from sentlm.encoders.vectors import Vectors
from sentlm.stages.inputs.probe_tasks import load_task, task_input
from sentlm.stages.probe import Probe
from tests.support import catalogue_with, run_stage

SPLITS = ("train", "dev", "test")


def write_datasets(data, folder):
    for split in SPLITS:
        pairs = [row for _, row in read_sts_benchmark(data / f"mteb/stsbenchmark/sts-{split}.csv")]
        passages = [
            {
                "text": " ".join(abstract["sentences"][at : at + 2]),
                "labels": sorted(set(abstract["labels"][at : at + 2])),
            }
            for abstract in map(json.loads, (data / f"csabstruct/{split}.jsonl").read_text().splitlines())
            for at in range(0, len(abstract["sentences"]), 2)
        ]
        for name, rows in {"regression": pairs, "multilabel": passages}.items():
            (folder / name).mkdir(exist_ok=True)
            (folder / name / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def both_scalings(features):
    scaler = StandardScaler().fit(features["train"])
    return features, {split: scaler.transform(rows) for split, rows in features.items()}


def tuned_ridge(parts, labels):
    compared = {split: np.hstack([u * v, np.abs(u - v)]) for split, (u, v) in parts.items()}
    with_vectors = {split: np.hstack([*parts[split], compared[split]]) for split in SPLITS}
    scores = []
    for x, alpha in itertools.product([*both_scalings(compared), *both_scalings(with_vectors)], np.logspace(-2, 6, 17)):
        model = Ridge(alpha).fit(x["train"], labels["train"])
        scores.append([100 * spearmanr(model.predict(x[split]), labels[split]).statistic for split in SPLITS[1:]])
    return max(scores, key=lambda dev_and_test: dev_and_test[0])[1]


def tuned_logistic_regression(parts, labels):
    flags = MultiLabelBinarizer().fit(labels["train"]).transform
    scores = []
    for x, c in itertools.product(
        both_scalings({split: own[0] for split, own in parts.items()}), np.logspace(-4, 2, 13)
    ):
        model = OneVsRestClassifier(LogisticRegression(C=c, max_iter=1000)).fit(x["train"], flags(labels["train"]))
        shares = {split: (flags(labels[split]), model.predict_proba(x[split])) for split in SPLITS[1:]}
        for threshold in np.arange(0.1, 0.7, 0.02):
            scores.append([100 * f1_score(true, given > threshold, average="micro") for true, given in shares.values()])
    return max(scores, key=lambda dev_and_test: dev_and_test[0])[1]


def main():
    data = Path(os.environ["SENTLM_DATA"])
    rivals = {"regression": ("test_spearman", tuned_ridge), "multilabel": ("test_micro_f1", tuned_logistic_regression)}
    with measure.folder() as folder:
        write_datasets(data, folder.path)
        datasets = {name: {"task": name, "path": name} for name in rivals}
        catalogue = catalogue_with(folder.path, datasets=datasets, download=True)
        for name, (metric, rival) in rivals.items():
            probe = Probe(encoder="minilm", task=f"corpus/labels/{name}")
            ours, embed = run_stage(probe, catalogue).metrics[metric], probe.needs(catalogue)["vectors"]
            vectors = Vectors(catalogue.once(("test run", type(embed), embed.model_dump_json()), None).artifact)
            splits = load_task(task_input(catalogue, probe.task).location).splits
            parts = {
                split: [
                    vectors.array[vectors.rows(text for (text,) in part)]
                    for part in zip(*(row.parts for row in rows), strict=True)
                ]
                for split, rows in splits.items()
            }
            theirs = rival(parts, {split: [json.loads(row.label) for row in rows] for split, rows in splits.items()})
            report(f"{name}: the probe's {metric}", ours, "points")
            report(f"{name}: scikit-learn's {metric}", theirs, "points")
            report(f"{name}: the probe is behind by", theirs - ours, "points", "<= 2")


if __name__ == "__main__":
    main()
