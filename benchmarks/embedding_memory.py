"""Embedding a million sentences: memory stays flat, and an interrupted run is continued.

Method: a corpus of distinct generated sentences, one a line, goes through the `embed` stage with a random one-layer
BERT of width 64, so that the vectors take 256 MB. Each attempt is a fresh process, which reports its peak resident
memory. The first embeds a tenth of the corpus. The second starts on the whole, and is asked to stop a fifth of the way
through. The third continues from it, and counts the sentences that reach the model. A sample of the stored vectors,
from before and after the stop, must equal those encoded afresh. `--sentences N` changes the size.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import peak_megabytes, report
from tests.tiny import WORDS, tiny_bert

VOCABULARY = WORDS.split()


def sentence(number):
    return " ".join(VOCABULARY[number // len(VOCABULARY) ** place % len(VOCABULARY)] for place in range(5))


def attempt(folder, size, number, stop_at):
    import numpy as np

    from sentlm.encoders.vectors import Vectors
    from sentlm.runtime import Interrupted
    from sentlm.stages.embed import Embed
    from tests.encoders.helpers import catalogue_of, context_of, counting_sentences

    corpus = folder / f"{size}.txt"
    if not corpus.exists():
        with corpus.open("w") as stream:
            stream.writelines(f"{sentence(each)}\n" for each in range(size))
    if not (folder / "tiny").exists():
        tiny_bert(folder / "tiny", layers=1, width=64)
    catalogue = catalogue_of(folder, datasets={"corpus": {"task": "sentences", "path": str(corpus)}})
    stage, seen, reached = Embed(encoder="tiny", dataset="corpus"), [], [0]
    context = context_of(stage, catalogue, str(size), number, should_stop=lambda: reached[0] >= stop_at)
    context.progress = lambda done, total: reached.__setitem__(0, done)
    try:
        with counting_sentences(seen):
            stage.run(context)
    except Interrupted:
        return {"peak": peak_megabytes(), "encoded": sum(seen)}
    peak = peak_megabytes()
    sample, vectors = [sentence(each) for each in range(0, size, max(1, size // 500))], Vectors(context.artifact)
    np.testing.assert_allclose(
        vectors.array[vectors.rows(sample)], stage.open_encoder(context).encode(sample), atol=1e-5
    )
    return {"peak": peak, "encoded": sum(seen)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sentences", type=int, default=1_000_000)
    size = parser.parse_args().sentences
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        plans = [(size // 10, 1, size), (size, 1, size // 5), (size, 2, size)]
        tenth, stopped, continued = (pool.submit(attempt, Path(folder), *plan).result() for plan in plans)
    print(f"peaks: {tenth['peak']:.0f}, {stopped['peak']:.0f} and {continued['peak']:.0f} MB", file=sys.stderr)
    growth = max(stopped["peak"], continued["peak"]) / tenth["peak"]
    twice = stopped["encoded"] + continued["encoded"] - size
    assert 0 < stopped["encoded"] < size and twice >= 0
    report(f"embed: peak memory, {size:,} sentences against a tenth", growth, "times", "<= 1.1")
    report("embed: encoded twice after an interruption", twice, "sentences", "<= 0")


if __name__ == "__main__":
    main()
