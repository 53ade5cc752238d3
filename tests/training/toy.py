"""A small regression whose examples have unequal numbers of targets, so a mean of means would be wrong."""

import numpy as np
import torch
from torch import nn

from sentlm.models.packing import Packing, slot_indices
from sentlm.models.sentence_level import PackedEncoder
from sentlm.runtime import Execution, Interrupted, Runtime
from sentlm.training.batches import Batch
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe

EXAMPLES = 17  # batches of 8, 8 and 1: the last leaves a process and a micro-batch with nothing
RECIPE = Recipe(epochs=3, batch_size=8, lr=0.01, warmup_ratio=0.2, weight_decay=0.1, clip=0.5)
NUMBERS = ("losses", "scores", "errors", "kept 0", "kept 2")  # of what `train` returns
_random = np.random.default_rng(0)
ROWS = [torch.from_numpy(_random.normal(size=(1 + n % 4, 4))).float() for n in range(EXAMPLES)]


class Toy(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.first = nn.Linear(4, 8)
        self.encoder = PackedEncoder(1, 8, dropout)
        self.last = nn.Linear(8, 1)

    def forward(self, rows, lengths, share=None):
        states = self.encoder(self.first(rows), Packing(**slot_indices(lengths)))
        if share is None:
            return (self.last(states)[:, 0].float() - rows.sum(1)).square().sum()
        mine = (states + self.last(states))[lengths.cumsum() - 1]
        targets = share.start + torch.arange(len(mine))
        return nn.functional.cross_entropy(mine @ share.gather(mine.flip(1)).T, targets, reduction="sum")


def inputs(indices):
    return {"rows": torch.cat([ROWS[i] for i in indices]), "lengths": np.array([len(ROWS[i]) for i in indices])}


def collate(share):
    batch = inputs(share.indices)
    return Batch(batch, len(batch["rows"]))


def contrast(share):
    """Each example against all others of the global batch."""
    return Batch(inputs(share.indices) | {"share": share}, len(share.indices))


def stop_at(runtime, step):
    """Ask the run to stop once it has taken this many steps."""
    done = []
    runtime.progress = lambda step, total: done.append(step)
    runtime.should_stop = lambda: step is not None and bool(done) and done[-1] >= step
    return done


def train(
    folder, *, stop=None, earlier=(), dropout=0.0, seed=0, recipe=RECIPE, collate=collate, runtime=(), **execution
):
    """What the run gave, as JSON: for one that was stopped, the step it reached."""
    runtime = Runtime(
        checkpoints=folder, earlier_checkpoints=earlier, execution=Execution(gpus=0, **execution), **dict(runtime)
    )
    done = stop_at(runtime, stop)
    try:
        with Trainer(runtime, recipe, seed=seed) as trainer:
            model = Toy(dropout)

            def errors(model):
                return trainer.predict(model, 7, lambda some: [model(**inputs([i])).item() for i in some], 2)

            history = trainer.fit(model, EXAMPLES, collate, validate=lambda m: -sum(errors(m)), keep_steps=[0, 2])
            result = {"losses": history.losses, "scores": list(history.scores.values()), "errors": errors(model)}
            if trainer.is_main:
                for step in (0, 2):
                    trainer.load_kept(model, step)
                    result[f"kept {step}"] = model.last.weight[0].tolist()
    except Interrupted:
        return {"stopped": done[-1]}
    return result | {"details": runtime.details, "steps taken": len(done)}


def last_word(sentences):
    """An encoder whose vectors are learnt from quickly: far apart, and no larger than position embeddings."""
    return np.stack([np.random.default_rng(list(each.split()[-1].encode())).normal(0, 0.02, 32) for each in sentences])
