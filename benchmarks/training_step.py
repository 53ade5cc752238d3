"""Steps a CPU second of the 12-layer sentence-level model, against a stock BertEncoder and the first release.

All train on the same batches of NIPS training abstracts, in fp32 on one thread, with dropout and clipping. Sentence
vectors are random, since only the abstracts' lengths bear on speed. sentlm's steps go through its whole training loop;
the stock model has default AdamW, and pads each batch to its longest abstract. Each has a process of its own, since
sentlm changes how its process keeps memory. They take turns, step by step, so a busy machine slows all three, and the
first two steps, which allocate, are not counted. The first release is taken from git.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertEncoder

from benchmarks.measure import HERE, report, unpack_release
from sentlm.hardware.onednn import advantage
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Predictor
from sentlm.models.objectives import objective_for
from sentlm.models.packing import Frame, vector_inputs
from sentlm.models.sentence_level import SentenceLevel
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.store.paths import Store
from sentlm.training.batches import Sampler
from sentlm.training.recipe import Recipe

CASES = [(4, 20, 2.0), (32, 8, 1.7)]  # batch size, steps counted, target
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


def seconds_a_step(documents, batch_size, steps, folder):
    """CPU seconds of today's step, the stock model's and the first release's."""
    unpack_release(folder)
    np.save(folder / "lengths.npy", documents.lengths)
    command = [sys.executable, HERE / "peers" / "step_by_step.py", folder, str(batch_size), str(steps + 2)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with contextlib.ExitStack() as running:
        seconds = {}
        for model, code in [("sentlm", HERE.parent), ("stock", HERE.parent), ("sentlm", folder)]:
            process = subprocess.Popen([*command, model], env=os.environ | {"PYTHONPATH": str(code)}, **pipes)
            seconds[running.enter_context(process)] = []
        for _ in range(steps + 2):
            for process, taken in seconds.items():
                process.stdin.write("\n")
                taken.append(float(process.stdout.readline()))
    return [np.mean(taken[2:]) for taken in seconds.values()]


@torch.no_grad()
def largest_difference(documents, vectors):
    """Between the outputs of sentlm's model and the stock one, given the same weights."""
    model = Predictor(SentenceLevel("ordering", vector_width=768, longest=0), 768, objective_for("ordering")).eval()
    inputs = vector_inputs(vectors, documents)
    return (model(**inputs) - Stock(model).eval()(inputs["vectors"], documents.lengths)).abs().max().item()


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
        difference = largest_difference(documents.take(np.arange(32)), vectors)
        report("outputs against BertEncoder", difference, "largest difference", "<= 1e-4")
        for batch_size, steps, target in CASES:
            at = f"batch {batch_size}"
            added, shapes = padding(documents, vectors, batch_size)
            most = "<= 15" if batch_size == 32 else None
            report(f"rows added for graphs, {at}", added, f"%, in {shapes} shapes", most)
            ours, stock, released = seconds_a_step(documents, batch_size, steps, folder)
            report(f"training step, {at}", ours, "CPU s")
            report(f"steps a second against BertEncoder, {at}", stock / ours, "times", f">= {target}")
            least = ">= 1.15" if advantage() else ">= 1"
            report(f"steps a second against the first release, {at}", released / ours, "times", least)


if __name__ == "__main__":
    main()
