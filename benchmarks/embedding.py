"""The cost of embedding: seven representations against one, the first layer alone, and sentence-transformers.

Method: the `embed` stage runs in this process, on one thread, from the dataset to the finished vector files, with the
model already loaded. The text is a seeded sample of CSAbstruct from SENTLM_DATA. The contenders take turns, and each
one's time is its least CPU time over the rounds. sentence-transformers encodes the same distinct sentences with
its default batch size and writes nothing; its vectors must agree with ours. bert-base is used for the first two
figures, and all-MiniLM-L6-v2, on more sentences, for the last two, in which pooling
`mean` and pooling `native` each stand against sentence-transformers.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from benchmarks.measure import report
from sentlm.encoders.vectors import Vectors
from sentlm.stages.embed import Embed
from sentlm.stages.inputs.datasets import load_dataset
from sentlm.sweep.catalogue import Catalogue, Declaration
from sentlm.sweep.stage import Context
from sentlm.sweep.store.paths import Store

ROUNDS = 3
FIRST = [("first", pooling) for pooling in ("mean", "max", "cls_before_pooler")]
LAST = [("last", pooling) for pooling in ("mean", "max", "cls", "cls_before_pooler")]


def embed(catalogue, encoder, dataset, views, **more):
    runs = []
    for layer, pooling in views:
        stage = Embed(encoder=encoder, dataset=dataset, layer=layer, pooling=pooling, **more)
        needs = stage.needs(catalogue)
        if missing := next((need.missing for need in needs.values() if need.missing), None):
            raise SystemExit(missing)
        name, inputs = os.urandom(8).hex(), {key: need.location for key, need in needs.items()}
        store = catalogue.store
        context = Context(id=name, artifact=store.artifact(name), checkpoints=store.checkpoints(name, 1), inputs=inputs)
        runs.append((stage, context))
    Embed.run_together(runs)
    return runs[0][1]


def least_seconds(*contenders):
    times = np.empty((ROUNDS, len(contenders)))
    for place in np.ndindex(times.shape):
        start = time.process_time()
        contenders[place[1]]()
        times[place] = time.process_time() - start
    return times.min(axis=0)


def main(folder):
    torch.set_num_threads(1)
    samples = {"few": {"train": 8, "dev": 2, "test": 2}, "more": {"train": 30, "dev": 5, "test": 5}}
    datasets = {
        name: Declaration({"base": "csabstruct", "limit": limit}, folder, name) for name, limit in samples.items()
    }
    data = Path(os.environ.get("SENTLM_DATA", folder)).absolute()
    catalogue = Catalogue(store=Store(folder), base=folder, data=data, datasets=datasets, download=True)

    embed(catalogue, "bert", "few", FIRST)
    one, seven, first = least_seconds(
        *(lambda views=views: embed(catalogue, "bert", "few", views) for views in (LAST[:1], LAST + FIRST, FIRST))
    )
    report("embed: seven representations against one", seven / one, "times the cost", "<= 1.1")
    # One layer of twelve, and what does not shrink: the tokenizer, the embeddings and the files.
    report("embed: the first layer against the last", first / one, "times the cost", "< 2/12")

    context = embed(catalogue, "minilm", "more", LAST[:1], normalize=True)
    sentences, vectors = load_dataset(context.inputs["dataset"]).sentences(), Vectors(context.artifact)
    peer = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    np.testing.assert_allclose(vectors.array[vectors.rows(sentences[:64])], peer.encode(sentences[:64]), atol=1e-5)
    native = [("last", "native")]
    embed(catalogue, "minilm", "more", native)
    ours, as_published, theirs = least_seconds(
        lambda: embed(catalogue, "minilm", "more", LAST[:1], normalize=True),
        lambda: embed(catalogue, "minilm", "more", native),
        lambda: peer.encode(sentences),
    )
    report("embed: against sentence-transformers", theirs / ours, "times the speed", ">= 1")
    report("embed: `native` against sentence-transformers", theirs / as_published, "times the speed", ">= 0.95")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
