"""A stage that answers from the table, in place of training."""

import csv
import functools
import itertools
import math

ORDERS = list(itertools.permutations(range(4)))
"""For each draw, the table's seeds that answer for the sweep's. From its end, they answer for the tuning seeds too."""
FIRST_TUNING_SEED = 1000
AXES = ("dataset", "encoder", "layer", "pooling", "batch_size", "lr", "warmup_ratio", "seed")
REPRESENTATIONS = list(
    itertools.product(["minilm", "distilbert"], ["first", "last"], ["mean", "max", "cls_before_pooler"])
)
EPOCHS = 10
TABLE_DOCUMENTS = 200


@functools.cache
def scores():
    with open("scores.csv", newline="") as stream:
        return {
            (*(row[axis] for axis in AXES[:4]), *(float(row[axis]) for axis in AXES[4:])): row
            for row in csv.DictReader(stream)
        }


def steps(documents, batch_size):
    return EPOCHS * math.ceil(documents / batch_size)


def run(dataset, encoder, layer, pooling, batch_size, lr, warmup_ratio, seed, draw=0, documents=TABLE_DOCUMENTS):
    place = seed if seed < FIRST_TUNING_SEED else -1 - (seed - FIRST_TUNING_SEED)
    row = scores()[dataset, encoder, layer, pooling, batch_size, lr, warmup_ratio, ORDERS[draw][place]]
    accuracies = {name: float(row[name]) for name in ("dev_accuracy", "test_accuracy")}
    return accuracies | {"steps": steps(documents, batch_size)}


def run_of_paper(dataset, documents, entry, batch_size, lr, warmup_ratio, seed):
    """The table's representations stand in turn for any number of entries, and NIPS for every ordering dataset."""
    draw, place = divmod(entry, len(REPRESENTATIONS))
    table = "csabstruct" if dataset in ("csabstruct", "anli") else "nips"
    return run(table, *REPRESENTATIONS[place], batch_size, lr, warmup_ratio, seed, draw, documents)
