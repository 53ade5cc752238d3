"""`sentlm predict`: memory stays flat, and labelling a file is nearly as fast as embedding its texts.

Method: a probe with four classes is trained on a random BERT of two layers and width 128, the shape of BERT-tiny. So
small an encoder leaves the least room for all else. Rows have an id and two sentences, about 40 tokens in all. Memory
is the peak of `sentlm predict` as a fresh process, on a CSV file of 20,000 rows and on one of 200,000. Speed is CPU
time in one process that has loaded the model: reading, labelling and writing the smaller file, against the `embed`
stage's own loop on the same texts, which it is handed as a list. Each counts with the least of three rounds, in turn.
"""

import csv
import multiprocessing
import os
import random
import time

from benchmarks import measure
from benchmarks.measure import report
from tests.tiny import WORDS, tiny_bert

SMALL, LARGE = 20_000, 200_000
SHAPE = {"layers": 2, "width": 128, "intermediate_size": 512}


def write_rows(path, count, labelled=False):
    choose, words = random.Random(count), WORDS.split()
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "text", "label"][: 2 + labelled])
        for number in range(count):
            text = " ".join(f"{' '.join(choose.choices(words, k=choose.randint(8, 28))).capitalize()}." for _ in "ab")
            writer.writerow([number, text, "abcd"[len(text) % 4]][: 2 + labelled])


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def speed_against_embedding(folder):
    import sentlm
    from sentlm.encoders.opening import open_location
    from sentlm.encoders.shape import View
    from sentlm.encoders.writing import Target, write_vectors
    from sentlm.runtime import Execution, Runtime

    rows = folder.path / f"{SMALL}.csv"
    with rows.open(newline="") as stream:
        texts = [row["text"] for row in csv.DictReader(stream)]
    model = sentlm.Sweep(folder.path / "sweep.yaml", store=folder.store).load()
    location = {"type": "model", "folder": str(folder.path / "tiny")}
    encoder = open_location(location, Execution(), max_length=128, poolings=["mean"], prompts={})

    def embed(number):
        runtime = Runtime(checkpoints=folder.path / f"checkpoints{number}")
        write_vectors(
            encoder, lambda: texts, [Target(View(layer=2, pooling="mean"), folder.path / str(number), runtime)]
        )

    embedding, labelling = [], []
    for number in range(3):
        embedding.append(cpu_seconds(lambda number=number: embed(number)))
        labelling.append(cpu_seconds(lambda: model.predict_file(rows, folder.path / "out.csv")))
    report("predict: rows labelled", SMALL / min(labelling), "a CPU second")
    return min(embedding) / min(labelling)


def main():
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    with measure.folder() as folder:
        write_rows(folder.path / "train.csv", 500, labelled=True)
        for count in (SMALL, LARGE):
            write_rows(folder.path / f"{count}.csv", count)
        # In a process of its own, since a child's peak of memory starts at its parent's.
        building = multiprocessing.get_context("spawn").Process(
            target=tiny_bert, args=[folder.path / "tiny"], kwargs=SHAPE
        )
        building.start()
        building.join()
        probe = {"stage": "probe", "params": {"encoder": "./tiny", "task": "corpus/labels/mine", "keep_weights": True}}
        datasets = {"mine": {"task": "classification", "path": "train.csv"}}
        folder.write("sweep.yaml", {"datasets": datasets, "experiments": {"probe": probe}})
        folder.sentlm("run", "sweep.yaml", "--workers", "1")
        small, large = (folder.sentlm("predict", "sweep.yaml", f"{n}.csv", "--out", "out.csv") for n in (SMALL, LARGE))
        report(f"predict: peak memory, {SMALL:,} rows", small.megabytes, "MB")
        report(
            f"predict: peak memory, {LARGE:,} rows against {SMALL:,}",
            large.megabytes / small.megabytes,
            "times",
            "<= 1.05",
        )
        report("predict: speed against embedding alone", speed_against_embedding(folder), "times", ">= 0.9")


if __name__ == "__main__":
    main()
