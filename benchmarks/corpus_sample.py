"""The decoder's sample of 2 million sentences is drawn and read in memory that does not follow the corpus's size.

Method: two files of distinct generated sentences, of 3 and of 9 million lines, each go through the stage
`corpus_sample` with the decoder's defaults, in a fresh process. That process then reads 300 random batches from the
sample, as training does, and reports its CPU time and its peak resident memory.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import peak_megabytes, report

SIZES = (3_000_000, 9_000_000)


def measure(folder, lines):
    import numpy as np

    from sentlm.data.corpora.corpus_sample import Sample
    from sentlm.stages.decoder import Decoder
    from tests.support import run_stage
    from tests.trained.small import catalogue_of

    with (folder / "lines.txt").open("w") as stream:
        stream.writelines(
            f"he said it for the {number}th time , and then he left the room .\n" for number in range(lines)
        )
    start = time.process_time()
    run = run_stage(Decoder(encoder="bert", dataset="lines").sample(), catalogue_of(folder, folder / "store"))
    seconds = time.process_time() - start
    train = Sample(run.artifact, "train")
    batches = np.random.default_rng(0).integers(len(train), size=(300, 32))
    numbers = [int(each.split()[5][:-2]) for batch in batches for each in train.take(batch)]
    assert len(train) == 2_000_000 and abs(np.mean(numbers) / lines - 0.5) < 0.02
    return seconds, peak_megabytes()


def main():
    measured = []
    for lines in SIZES:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            measured.append(pool.submit(measure, Path(folder), lines).result())
    (_, small), (seconds, large) = measured
    report("2 million of 9 million sentences: peak memory", large, "MB", "<= 200")
    report("peak memory on 9 million lines over that on 3 million", large / small, "times", "<= 1.1")
    report("drawing the sample, for each million lines of the corpus", seconds * 1e6 / SIZES[1], "CPU s", "<= 10")


if __name__ == "__main__":
    main()
