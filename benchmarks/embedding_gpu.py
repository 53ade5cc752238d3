"""Embedding on a GPU: the speed in each precision, how far its vectors move, and seven representations against one.

Method: a BERT-base with random weights embeds 40,000 generated sentences of up to 60 words, through the `embed` stage,
from the text file to the vector files. A run on a few sentences is timed too and taken off, which leaves out loading
the model. Times are wall times. Nothing is downloaded. Without a GPU, nothing is measured.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import report
from sentlm.encoders.vectors import Vectors
from sentlm.runtime import Execution
from sentlm.stages.embed import Embed
from tests.encoders.helpers import SEVEN, catalogue_of, context_of, make_sentences
from tests.tiny import tiny_bert

FEW = 64


def main(folder, *, count=40_000, layers=12, width=768, gpus=1):
    heads = max(1, width // 64)
    tiny_bert(folder / "bert", layers=layers, width=width, num_attention_heads=heads, intermediate_size=4 * width)
    sentences = make_sentences(count, longest=60)
    for name, some in {"few": sentences[:FEW], "all": sentences}.items():
        (folder / f"{name}.txt").write_text("\n".join(some))
    datasets = {name: {"task": "sentences", "path": f"{name}.txt"} for name in ("few", "all")}
    catalogue = catalogue_of(folder, datasets=datasets, random={"model": "bert"})

    def embed(dataset, precision, views):
        execution = Execution(gpus=gpus, embed_precision=precision)
        stages = [Embed(encoder="random", dataset=dataset, layer=layer, pooling=pooling) for layer, pooling in views]
        runs = [(stage, context_of(stage, catalogue, os.urandom(8).hex(), execution=execution)) for stage in stages]
        start = time.perf_counter()
        Embed.run_together(runs)
        return time.perf_counter() - start, runs[0][1]

    def measure(precision, views=SEVEN[:1]):
        embed("few", precision, views)
        loading, (whole, context) = embed("few", precision, views)[0], embed("all", precision, views)
        vectors = Vectors(context.artifact)
        return whole - loading, vectors.array[vectors.rows(sentences[:1000])], context.details

    one, exact, details = measure("fp32")
    report(f"embed on {details['device']}: fp32", (count - FEW) / one, "sentences a second")
    for precision in ("tf32", "bf16"):
        seconds, vectors, details = measure(precision)
        if details["precision"] == precision:
            moved = np.linalg.norm(vectors - exact, axis=1) / np.linalg.norm(exact, axis=1)
            report(f"embed: {precision} against fp32", one / seconds, "times the speed", ">= 1")
            report(f"embed: the most that {precision} moves a vector", moved.max(), "of its length")
    report("embed: seven representations against one", measure("fp32", SEVEN)[0] / one, "times the cost")


if __name__ == "__main__":
    if torch.cuda.is_available():
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary))
    else:
        print("embedding_gpu: skipped, since torch sees no GPU.", file=sys.stderr)
