"""Trains the 12-layer model: the stock one, or that of the sentlm on PYTHONPATH, today's or the first release's.

It takes a step for each line that it reads, and prints the step's CPU seconds.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from sentlm import Batch, Recipe, Trainer
from sentlm.data.records import Example
from sentlm.models.documents import Documents
from sentlm.models.sentence_level import SentenceLevel
from sentlm.runtime import Execution, Runtime
from sentlm.training.batches import Sampler

try:
    from sentlm.models.downstream_training import Predictor
    from sentlm.models.objectives import objective_for
    from sentlm.models.packing import vector_inputs

    head = objective_for("ordering")
    targets_of = head.targets
except ModuleNotFoundError:
    from sentlm.models.downstream import Predictor

    from sentlm.models.sentence_level import vector_inputs

    head, targets_of = 0, Documents.targets

folder, batch_size, steps = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
lengths = np.load(folder / "lengths.npy")
documents = Documents.of("ordering", [Example(("",) * length) for length in lengths], np.arange(lengths.sum()))
vectors = np.random.default_rng(0).standard_normal((lengths.sum(), 768), dtype=np.float32)
started = []


def documents_of(share):
    input()
    started.append(time.process_time())
    return documents.take(share.indices)


def finished(*_):
    print(time.process_time() - started[-1], flush=True)


def train_with_sentlm(model):
    def collate(share):
        taken = documents_of(share)
        targets = torch.from_numpy(targets_of(taken))
        return Batch(vector_inputs(vectors, taken) | {"targets": targets}, len(targets))

    runtime = Runtime(checkpoints=folder / "checkpoints", execution=Execution(gpus=0), progress=finished)
    recipe = Recipe(epochs=1, max_steps=steps, batch_size=batch_size, lr=3e-5, weight_decay=0.01)
    with Trainer(runtime, recipe, seed=0) as trainer:
        trainer.fit(model, len(documents), collate)


def train_stock(model):
    from benchmarks.training_step import Stock

    stock = Stock(model).train()
    optimizer = torch.optim.AdamW(stock.parameters(), lr=3e-5)
    sampler = Sampler(len(documents), batch_size, 0, rank=0, processes=1, pieces=1)
    for step in range(steps):
        taken = documents_of(sampler.shares(step)[0])
        outputs = stock(torch.from_numpy(vectors[taken.sentences]), taken.lengths)
        torch.nn.functional.mse_loss(outputs[:, 0], torch.from_numpy(targets_of(taken))).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        finished()


torch.set_num_threads(1)
train = train_stock if sys.argv[4] == "stock" else train_with_sentlm
train(Predictor(SentenceLevel("ordering", vector_width=768, longest=0), 768, head))
