"""The batched L2 grid against a plain loop over the official protocol.

Method: real probing tasks from SENTLM_DATA are embedded with bert-base's first layer, mean-pooled: a SentEval task
(768 features) and samples of BSO (2304) and SP (3840). `plain_loop` then trains one torch model a strength with
autograd and Adam, and trains the winner again, as the official toolkits do. `fit` gets the same features, first
weights and shuffles. Each is timed once in CPU seconds on one thread, after a warm-up. Embedding is not timed.
"""

import copy
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import report
from sentlm.data.records import SPLITS
from sentlm.probes.classifier import fit
from sentlm.probes.features import examples
from sentlm.probes.tasks import ClassifierSettings

TASKS = {"senteval/past_present": None, "discoeval/BSO/rocstory": 2000, "discoeval/SP/rocstory": 800}


def accuracy(model, x, y):
    model.eval()
    with torch.no_grad():
        right = sum((model(a).argmax(1) == b).sum().item() for a, b in zip(x.split(64), y.split(64), strict=True))
    return right / len(y)


def train_one(train, dev, classes, protocol, l2, seed):
    torch.manual_seed(seed)
    shuffles = np.random.RandomState(seed)
    x, y = train
    if protocol.hidden:
        model = torch.nn.Sequential(
            torch.nn.Linear(x.shape[1], protocol.hidden),
            torch.nn.Dropout(protocol.dropout),
            torch.nn.Sigmoid(),
            torch.nn.Linear(protocol.hidden, classes),
        )
    else:
        model = torch.nn.Linear(x.shape[1], classes)
    optimizer = torch.optim.Adam(model.parameters(), weight_decay=l2)
    best, kept, misses, passes = -1, None, 0, 0
    while misses <= protocol.tenacity and passes <= protocol.max_epoch:
        model.train()
        for _ in range(protocol.epoch_size):
            for rows in torch.from_numpy(shuffles.permutation(len(x))).split(protocol.batch_size):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
                optimizer.step()
        passes += protocol.epoch_size
        if (score := accuracy(model, *dev)) > best:
            best, kept = score, copy.deepcopy(model)
        else:
            misses += 1
    return kept


def plain_loop(splits, classes, protocol, seed):
    """The validation accuracy at each strength, and the test accuracy."""
    train, dev, test = ([torch.from_numpy(each) for each in splits[split]] for split in SPLITS)
    scores = {
        l2: round(100 * accuracy(train_one(train, dev, classes, protocol, l2, seed), *dev), 2)
        for l2 in protocol.strengths
    }
    winner = protocol.strengths[int(np.argmax(list(scores.values())))]
    return scores, round(100 * accuracy(train_one(train, dev, classes, protocol, winner, seed), *test), 2)


def embedded(name, limit, catalogue):
    from sentlm.stages.inputs.probe_tasks import load_task, task_input
    from sentlm.stages.representation import Representation
    from sentlm.sweep.stage import Context

    found = task_input(catalogue, f"{name}@{limit}" if limit else name)
    if found.missing:
        sys.exit(f"Set SENTLM_DATA: {found.missing}")
    stage = Representation(encoder="bert", layer="first")
    catalogue.download = True
    inputs = {key: need.location for key, need in stage.encoder_needs(catalogue).items()}
    catalogue.download = False
    encoder = stage.open_encoder(Context(id="", artifact=Path(), checkpoints=Path(), inputs=inputs))
    task = load_task(found.location)
    rows = {sentence: row for row, sentence in enumerate(dict.fromkeys(task.sentences()))}
    vectors = encoder.encode(list(rows))
    splits = {split: examples(task, split, lambda some: vectors[[rows[s] for s in some]], 1111) for split in SPLITS}
    return splits, len(task.classes)


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def main():
    from sentlm.sweep.catalogue import Catalogue
    from sentlm.sweep.store.paths import Store

    torch.set_num_threads(1)
    gap = 0.0
    with tempfile.TemporaryDirectory() as store:
        catalogue = Catalogue(store=Store(Path(store)), base=Path(), data=Path(os.environ.get("SENTLM_DATA", "data")))
        for name, limit in TASKS.items():
            splits, classes = embedded(name, limit, catalogue)
            plain_loop(splits, classes, ClassifierSettings(epoch_size=1, max_epoch=0), 1111)
            fit(splits, classes, ClassifierSettings(epoch_size=1, max_epoch=0), seed=1111)
            (dev, test), slow = timed(plain_loop, splits, classes, ClassifierSettings(), 1111)
            found, fast = timed(fit, splits, classes, ClassifierSettings(), seed=1111)
            gap = max(gap, abs(test - found.test_accuracy), *(abs(dev[l2] - found.dev_by_l2[l2]) for l2 in dev))
            report(f"probe grid against a plain loop, {name}", slow / fast, "times as fast", ">= 4")
    report("probe grid, largest difference from the loop in any score", gap, "points", "<= 0.2")


if __name__ == "__main__":
    main()
