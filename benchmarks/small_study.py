"""A whole small study in sentlm, against the script that a careful researcher would write (peers/by_hand.py).

Method: sentence ordering on the standard library's docstrings. Seven representations of all-MiniLM-L6-v2, two learning
rates and three seeds, under a one-layer model of width 128. Both sides get the same documents, two single-threaded
processes and an empty cache, and are charged the CPU time of their whole process tree. Each picks a representation's
rate on validation. Agreement is the largest gap between the two sides' mean test accuracies, and their mean gap, in
units of the standard deviation over seeds (pooled over the representations and both sides).
"""

import json
import sys

import pandas as pd

from benchmarks.measure import HERE, folder, report, timed
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.catalogue import Catalogue, Declaration
from sentlm.sweep.store.paths import Store

VIEWS = [(layer, pooling) for layer in (1, 6) for pooling in ("mean", "max", "cls_before_pooler")] + [(3, "mean")]
STUDY = {"model": "sentence-transformers/all-MiniLM-L6-v2", "views": VIEWS, "rates": [1e-3, 4e-3], "seeds": 3}
STUDY |= {"width": 128, "epochs": 6, "batch_size": 32}
DATASET = {"shares": [0.6, 0.15, 0.25]}


def chosen(rows):
    """For each representation, the mean and variance of the test accuracy at the rate that is best on validation."""
    means = pd.DataFrame(rows).groupby(["layer", "pooling", "lr"], as_index=False)
    means = means.agg(dev=("dev_accuracy", "mean"), mean=("test_accuracy", "mean"), variance=("test_accuracy", "var"))
    return means.loc[means.groupby(["layer", "pooling"])["dev"].idxmax()].set_index(["layer", "pooling"])


def main():
    with folder() as here:
        entries = {"docstrings": Declaration(DATASET, here.path, "the benchmark")}
        catalogue = Catalogue(store=Store(here.path / "other"), base=here.path, data=here.path, datasets=entries)
        dataset = load_dataset(dataset_input(catalogue, "docstrings").location)
        splits = {name: [one.sentences for one in examples] for name, examples in dataset.splits.items()}
        (here.path / "study.json").write_text(json.dumps(STUDY | {"splits": splits}))
        experiment = {
            "stage": "sentence_model",
            "grid": {"zip": {"layer": [view[0] for view in VIEWS], "pooling": [view[1] for view in VIEWS]}},
            "tune": {"lr": STUDY["rates"]},
            "repeats": STUDY["seeds"],
            "params": {"encoder": "minilm", "dataset": "docstrings", "model_layers": 1, "model_width": STUDY["width"]},
        }
        experiment["params"] |= {name: STUDY[name] for name in ("epochs", "batch_size")}
        here.write("sweep.yaml", {"datasets": {"docstrings": DATASET}, "experiments": {"e": experiment}})
        our_cost = here.sentlm("run", "sweep", "--workers", 2)
        ours = chosen(
            [each["params"] | each["metrics"] for each in here.records() if each["stage"] == "sentence_model"]
        )
        command = [sys.executable, HERE / "peers" / "by_hand.py", "study.json"]
        their_cost = timed(command, here.path, env={"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"})
        theirs = chosen(json.loads((here.path / "scores.json").read_text()))
    gaps, spread = ours["mean"] - theirs["mean"], pd.concat([ours, theirs])["variance"].mean() ** 0.5
    assert len(gaps.dropna()) == len(VIEWS)
    report("small study: sentlm", our_cost.cpu, "CPU s")
    report("small study: by hand", their_cost.cpu, "CPU s")
    report("small study, against the script", their_cost.cpu / our_cost.cpu, "times less CPU", ">= 4")
    report("small study: deviation over seeds", spread, "points")
    report("small study: mean gap in accuracy", gaps.abs().mean() / spread, "deviations", "<= 1")
    report("small study: largest gap in accuracy", gaps.abs().max() / spread, "deviations")


if __name__ == "__main__":
    main()
