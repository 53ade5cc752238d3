"""Whether the interval over a dataset's folds covers what it should, with a real encoder and the real probe.

Method: a pool of labelled sentences from SENTLM_DATA is embedded with BERT-tiny in three ways. Each study draws a small
dataset from the pool, divides it into 5 folds, and fits the probe on each fold with each representation. The runs then
go through `compare`. The truth is the mean difference over all studies: what the two recipes give on a new dataset of
this size. A 95% interval should miss it in 5% of studies. The first fold alone stands for an ordinary split.

It takes about 6 CPU minutes.
"""

import json
import os
import random
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import report
from sentlm.data.datasets.discovery import UNSPLIT
from sentlm.data.datasets.folds import prepare_folds
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.probes import from_labels
from sentlm.probes.evaluation import Evaluator
from sentlm.report.direct_comparison import compare
from sentlm.stages.representation import Representation
from sentlm.sweep.catalogue import Catalogue, Declaration
from sentlm.sweep.stage import Context
from sentlm.sweep.store.manifest import FOLD, Axis, Block, Manifest
from sentlm.sweep.store.paths import Store
from tests.report.planted import in_memory

DATA = Path(os.environ.get("SENTLM_DATA", "data"))
STUDIES, DOCUMENTS, FOLDS, SEEDS = 110, 300, 5, 4
VIEWS = {"last": ("last", "mean"), "first": ("first", "mean"), "cls": ("last", "cls_before_pooler")}
"""The layer and the pooling of each representation. The first is compared with each of the others."""


def pools():
    """The label of each sentence, by task."""
    with (DATA / "csabstruct/train.jsonl").open() as stream:
        abstracts = [json.loads(line) for line in stream]
    yield "CSAbstruct", {s: label for a in abstracts for s, label in zip(a["sentences"], a["labels"], strict=True)}
    lines = next((DATA / "senteval").rglob("past_present.txt")).read_text().splitlines()
    yield "past_present", {sentence: label for _, label, sentence in (line.split("\t") for line in lines)}


def embedded(sentences, layer, pooling):
    """A function that gives the vectors of some of these sentences."""
    stage = Representation(encoder="tiny", layer=layer, pooling=pooling, max_length=64)
    tiny = Declaration({"model": "google/bert_uncased_L-2_H-128_A-2"}, Path(), "tiny")
    with tempfile.TemporaryDirectory() as store:
        catalogue = Catalogue(store=Store(Path(store)), base=Path(), data=DATA, encoders={"tiny": tiny}, download=True)
        inputs = {key: need.location for key, need in stage.encoder_needs(catalogue).items()}
        encoder = stage.open_encoder(Context(id="", artifact=Path(), checkpoints=Path(), inputs=inputs))
        by_sentence = dict(zip(sentences, encoder.encode(sentences), strict=True))
    return lambda some: np.stack([by_sentence[sentence] for sentence in some])


def study(pool, lookups, number):
    """The metrics and predictions of one study's runs, by view, fold and seed."""
    drawn = random.Random(number).sample(sorted(pool), DOCUMENTS)
    documents = [Document(Path(), line, (text,), (pool[text],)) for line, text in enumerate(drawn)]
    runs = {}
    for fold, dataset in enumerate(prepare_folds({UNSPLIT: documents}, FOLDS, Options(task="classification"))):
        task = from_labels.build(dataset)
        same = {"task": task, "protocol": task.kind.protocol, "folds": 10, "device": torch.device("cpu")}
        for view, lookup in lookups.items():
            for seed in range(SEEDS):
                scores = Evaluator(lookup=lookup, seed=number * SEEDS + seed, **same).scores()
                metrics = {"test_accuracy": scores.predictions.score("test_accuracy")}
                runs[view, fold, seed] = {"metrics": metrics, "predictions": scores.predictions}
    return runs


def compared(runs, view):
    """What `compare` says of the first view against another: the difference, and the ends of its interval."""
    axes = []
    for (name, role), column in zip(
        (("view", "compared"), (FOLD, "compared"), ("seed", "replicated")), zip(*runs, strict=True), strict=True
    ):
        values = list(dict.fromkeys(column))
        axes.append(Axis(name=name, role=role, values=values, index=[values.index(value) for value in column]))
    cells = {"ids": [f"{cell:016x}" for cell in range(len(runs))], "requirement_index": [0] * len(runs)}
    block = Block(experiment="e", stage="probe", target="", params={}, axes=axes, folded="task", **cells)
    source = in_memory(Manifest(sweep="s", blocks=[block]), lambda _, at: runs[at["view"], at[FOLD], at["seed"]])
    [item] = compare(source, None, "view=last", f"view={view}", metric=None, pretraining=None).items
    return item["difference"], item["low"], item["high"]


def summarise(name, studies):
    for folds, seeds in ((FOLDS, SEEDS), (FOLDS, 1), (1, SEEDS)):
        design = f"folds={folds} repeats={seeds}"
        of_design = [{key: run for key, run in runs.items() if key[1] < folds and key[2] < seeds} for runs in studies]
        for view in list(VIEWS)[1:]:
            difference, low, high = np.array([compared(runs, view) for runs in of_design], dtype=float).T
            what, truth = f"{name}, against {view}, {design}", difference.mean()
            report(f"{what}: misses the truth", 100 * np.mean(~((low <= truth) & (truth <= high))), "%")
            report(f"{what}: mean margin", np.mean(high - low) / 2, "points")
            report(f"{what}: margin that the studies' spread asks for", 1.96 * difference.std(ddof=1), "points")


def main():
    torch.set_num_threads(1)
    for name, pool in pools():
        lookups = {view: embedded(list(pool), *options) for view, options in VIEWS.items()}
        summarise(name, [study(pool, lookups, number) for number in range(STUDIES)])


if __name__ == "__main__":
    main()
