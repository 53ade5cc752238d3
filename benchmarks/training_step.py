"""Steps a CPU second of the 12-layer sentence-level model, against transformers' BertEncoder with default AdamW.

Both start from the same weights and train on the same batches of NIPS training abstracts, in fp32 on one thread, with
dropout and clipping. Sentence vectors are random, since only the abstracts' lengths bear on speed. sentlm's steps go
through its whole training loop; the stock model pads each batch to its longest abstract. The two take turns, step by
step, so a busy machine slows both, and the first step of each, which allocates the optimiser, is not counted.
The first release, taken from git, is timed in the same way. On AMD processors the target against it is 1.15.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertEncoder

from benchmarks.measure import HERE, report
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Predictor
from sentlm.models.packing import Frame, vector_inputs
from sentlm.models.sentence_level import SentenceLevel
from sentlm.onednn import advantage
from sentlm.runtime import Execution, Runtime
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.store.paths import Store
from sentlm.training.batches import Batch, Sampler
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe

CASES = [(4, 20, 2.0), (32, 8, 1.7)]  # batch size, steps counted, target
FIRST_RELEASE = "2cd1bba"
NAMES = {
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


class Stock(torch.nn.Module):
    """The ordering model as one would write it with transformers, holding the weights of `model`."""

    def __init__(self, model):
        super().__init__()
        layers, width = model.body.encoder.layers, model.body.width
        config = BertConfig(
            hidden_size=width,
            num_hidden_layers=len(layers),
            num_attention_heads=layers[0].heads,
            intermediate_size=4 * width,
            attn_implementation="sdpa",
        )
        self.norm, self.head = torch.nn.LayerNorm(width, eps=config.layer_norm_eps), torch.nn.Linear(width, 1)
        self.dropout, self.encoder = torch.nn.Dropout(config.hidden_dropout_prob), BertEncoder(config)
        self.norm.load_state_dict(model.body.norm.state_dict())
        self.head.load_state_dict(model.head.state_dict())
        for ours, theirs in zip(layers, self.encoder.layer, strict=True):
            for name, stock_name in NAMES.items():
                theirs.get_submodule(stock_name).load_state_dict(ours.get_submodule(name).state_dict())
            for part, name in enumerate(("query", "key", "value")):
                thirds = {key: each.chunk(3)[part] for key, each in ours.query_key_value.state_dict().items()}
                theirs.get_submodule(f"attention.self.{name}").load_state_dict(thirds)

    def forward(self, vectors, lengths):
        padded = torch.nn.utils.rnn.pad_sequence(vectors.split(lengths.tolist()), batch_first=True)
        real = torch.arange(padded.shape[1]) < torch.from_numpy(lengths)[:, None]
        mask = torch.where(real, 0.0, torch.finfo(torch.float32).min)[:, None, None, :]
        return self.of_padded(padded, mask)[real]

    def of_padded(self, vectors, mask=None):
        return self.head(self.encoder(self.dropout(self.norm(vectors)), attention_mask=mask).last_hidden_state)


def measure(documents, vectors, batch_size, steps, folder):
    """CPU seconds of sentlm and of the stock model, and the largest difference between their outputs."""
    batches, ours, theirs, mark = [], [], [], [0.0]

    def collate(share):
        taken = documents.take(share.indices)
        inputs, targets = vector_inputs(vectors, taken), torch.from_numpy(taken.targets())
        batches.append((inputs["vectors"], taken.lengths, targets))
        return Batch(inputs | {"targets": targets}, len(targets))

    def stock_turn(done, total):
        ours.append(time.process_time() - mark[0])
        start = time.process_time()
        rows, lengths, targets = batches[-1]
        torch.nn.functional.mse_loss(stock(rows, lengths)[:, 0], targets).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        mark[0] = time.process_time()
        theirs.append(mark[0] - start)

    runtime = Runtime(checkpoints=folder, execution=Execution(gpus=0), progress=stock_turn)
    recipe = Recipe(epochs=1, max_steps=steps + 1, batch_size=batch_size, lr=3e-5, weight_decay=0.01)
    with Trainer(runtime, recipe, seed=0) as trainer:
        model = Predictor(SentenceLevel("ordering", vector_width=768, longest=0), 768, 0)
        stock = Stock(model)
        optimizer = torch.optim.AdamW(stock.parameters(), lr=3e-5)
        with torch.no_grad():
            some = vector_inputs(vectors, documents.take(np.arange(batch_size)))
            difference = (
                (model.eval()(**some) - stock.eval()(some["vectors"], documents.lengths[:batch_size]))
                .abs()
                .max()
                .item()
            )
        stock.train()
        trainer.fit(model, len(documents), collate)
    return sum(ours[1:]), sum(theirs[1:]), difference


def against_the_first_release(documents, batch_size, steps, folder):
    """How many times as fast today's step is. Each runs in a process of its own, and they take turns."""
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "sentlm"], cwd=HERE.parent, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    np.save(folder / "lengths.npy", documents.lengths)
    command = [sys.executable, HERE / "peers" / "step_by_step.py", folder, str(batch_size), str(steps + 2)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(folder)}, **pipes) as released,
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(HERE.parent)}, **pipes) as today,
    ):
        seconds = {released: [], today: []}
        for _ in range(steps + 2):
            for process, taken in seconds.items():
                process.stdin.write("\n")
                taken.append(float(process.stdout.readline()))
    return sum(seconds[released][2:]) / sum(seconds[today][2:])


def padding(documents, vectors, batch_size):
    """The rows that a graphed run adds over ten epochs, in percent, and the shapes that it has."""
    sampler = Sampler(len(documents), batch_size, 0, rank=0, processes=1, pieces=1)
    frame = Frame.around(documents.lengths, batch_size)
    steps = Recipe(epochs=10, batch_size=batch_size, lr=1).steps(len(documents))
    batches = (documents.take(sampler.shares(step)[0].indices) for step in range(steps))
    rows = [len(vector_inputs(vectors, batch, frame)["vectors"]) for batch in batches]
    return 100 * (sum(rows) / (10 * documents.lengths.sum()) - 1), len(set(rows))


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        catalogue = Catalogue(store=Store(folder), base=folder, data=Path(os.environ.get("SENTLM_DATA", "data")))
        if (nips := dataset_input(catalogue, "nips")).missing:
            raise SystemExit(nips.missing)
        examples = load_dataset(nips.location).splits["train"]
        rows = sum(len(example.sentences) for example in examples)
        documents = Documents.of("ordering", examples, np.arange(rows)).shuffled([0])
        vectors = np.random.default_rng(0).standard_normal((rows, 768), dtype=np.float32)
        for batch_size, steps, target in CASES:
            ours, theirs, difference = measure(documents, vectors, batch_size, steps, folder)
            at = f"batch {batch_size}"
            added, shapes = padding(documents, vectors, batch_size)
            report(
                f"rows added for graphs, {at}", added, f"%, in {shapes} shapes", "<= 15" if batch_size == 32 else None
            )
            report(f"training step, {at}", ours / steps, "CPU s")
            ratio = theirs / ours
            report(f"steps a second against BertEncoder, {at}", ratio, "times", f">= {target}")
            report(f"outputs against BertEncoder, {at}", difference, "largest difference", "<= 1e-4")
            ratio = against_the_first_release(documents, batch_size, steps, folder)
            report(
                f"steps a second against the first release, {at}", ratio, "times", ">= 1.15" if advantage() else ">= 1"
            )


if __name__ == "__main__":
    main()
