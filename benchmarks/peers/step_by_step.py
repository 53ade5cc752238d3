"""Trains the 12-layer model with the sentlm on PYTHONPATH, today's or the first release's.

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

try:
    from sentlm.models.downstream_training import Predictor
    from sentlm.models.packing import vector_inputs
except ModuleNotFoundError:
    from sentlm.models.downstream import Predictor

    from sentlm.models.sentence_level import vector_inputs

folder, batch_size, steps = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
lengths = np.load(folder / "lengths.npy")
documents = Documents.of("ordering", [Example(("",) * length) for length in lengths], np.arange(lengths.sum()))
vectors = np.random.default_rng(0).standard_normal((lengths.sum(), 768), dtype=np.float32)
started = []


def collate(share):
    input()
    started.append(time.process_time())
    taken = documents.take(share.indices)
    return Batch(vector_inputs(vectors, taken) | {"targets": torch.from_numpy(taken.targets())}, len(taken.sentences))


def progress(done, total):
    print(time.process_time() - started[-1], flush=True)


torch.set_num_threads(1)
runtime = Runtime(checkpoints=folder / "checkpoints", execution=Execution(gpus=0), progress=progress)
with Trainer(
    runtime, Recipe(epochs=1, max_steps=steps, batch_size=batch_size, lr=3e-5, weight_decay=0.01), seed=0
) as trainer:
    trainer.fit(Predictor(SentenceLevel("ordering", vector_width=768, longest=0), 768, 0), len(documents), collate)
