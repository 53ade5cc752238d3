"""What the tuning protocols cost and change, by replaying a full table of real runs through the engine and the report.

The table is tuning_table/scores.csv: 12 representations, 2 datasets, 60 settings and 4 seeds. To make it anew, run
tuning_table/table.yaml and give this script its store as an argument.

Each of 24 draws has its own pilot entries, and its own order of the table's seeds. The table has no seeds to spare, so
the last of that order also answer for the tuning seeds, and accuracies are compared on the others. `full`, to which
they are compared, is computed from the table directly, and one replay of it checks that computation. Its noise is the
difference between its results on two disjoint pairs of seeds.
"""

import contextlib
import itertools
import shutil
import sys
import warnings

import numpy as np
import pandas as pd

import sentlm
from benchmarks.measure import HERE, folder, report
from benchmarks.tuning_table import replayed

TABLE = HERE / "tuning_table"
ENTRY, SETTING = list(replayed.AXES[:4]), list(replayed.AXES[4:7])
ORDERING = ["nips", "aan", "sind", "rocstories"]


def keep_scores(store):
    runs = sentlm.load_results(TABLE / "table.yaml", store)[[*replayed.AXES, "dev_accuracy", "test_accuracy"]]
    runs.sort_values(list(replayed.AXES)).round({"dev_accuracy": 3, "test_accuracy": 3}).to_csv(
        TABLE / "scores.csv", index=False
    )


def replay(experiments):
    """Every run, and the setting that the report gives each entry."""
    tuned = {"tune": "${vars.settings}", "select": {"metric": "dev_accuracy"}, "repeats": 4}
    with folder() as work, contextlib.chdir(work.path), warnings.catch_warnings(action="ignore"):
        for name in ("replayed.py", "scores.csv"):
            shutil.copy(TABLE / name, work.path)
        filled = {name: tuned | experiment for name, experiment in experiments.items()}
        work.write("replay.yaml", {"include": ["parts/training.yaml"], "experiments": filled})
        work.write("report.yaml", {"appendix": False})
        work.sentlm("run", "replay.yaml", "--workers", 1)
        study = sentlm.Sweep("replay.yaml", store=work.store)
        entries = pd.read_csv(study.report(file="report.yaml", tables_only=True) / "entries.csv")
        runs = study.results().drop_duplicates("id")  # a pilot entry's runs are its screening too
    entries = entries[entries["metric"] == "test_accuracy"]
    return runs, runs.set_index("id").loc[[ids.split()[0] for ids in entries["runs"]]]


def on_the_table(protocol, draws):
    grid = {"draw": draws} | {axis: list(table[axis].unique()) for axis in ENTRY}
    options = {"protocol": protocol, "shortlist": {"per": ["draw", "dataset"]}}
    return replay({"table": {"stage": "replayed:run", "grid": grid} | options})


def by_the_full_grid(chosen_on, scored_on):
    """Each entry's test accuracy."""
    validation = table[table["seed"].isin(chosen_on)].groupby(ENTRY + SETTING)["dev_accuracy"].mean().round(9)
    return accuracy_of(validation.groupby(ENTRY).idxmax().tolist(), scored_on)


def accuracy_of(settings, seeds):
    means = table[table["seed"].isin(seeds)].groupby(ENTRY + SETTING)["test_accuracy"].mean()
    return means.loc[settings].droplevel(SETTING).sort_index()


def settings_of(chosen):
    return list(chosen[ENTRY + SETTING].itertuples(index=False, name=None))


def changes(chosen, tuning_seeds):
    """From `full` on the seeds that did not answer for tuning: a row for each entry, and a column for each draw."""
    columns = []
    for draw, of_draw in chosen.groupby("draw"):
        seeds = replayed.ORDERS[draw][:-tuning_seeds]
        columns.append(accuracy_of(settings_of(of_draw), seeds) - by_the_full_grid(every_seed, seeds))
    return pd.concat(columns, axis=1)


def favour(change, axis):
    """The widest gap between two values' mean changes, and how often shuffled entries give one as wide."""
    codes, values = pd.factorize(change.index.get_level_values(axis))[0], change.to_numpy()

    def gap(of):
        return np.ptp(np.bincount(codes, of) / np.bincount(codes))

    chance = np.random.default_rng(0)
    return gap(values), np.mean([gap(chance.permutation(values)) >= gap(values) for _ in range(10_000)])


def saving_on_the_paper():
    """As `paper_shortlist` tunes: 25 entries on each of six datasets, whose shortlists serve 70 more on four."""
    sizes = pd.read_csv(HERE.parent / "analysis/published/sancheti-table3.csv").set_index("dataset")[
        "details.data.train"
    ]

    def experiment(datasets, entries):
        together = {"dataset": list(datasets), "documents": sizes[datasets].tolist()}
        grid = {"zip": together, "entry": {"range": entries}}
        return {"stage": "replayed:run_of_paper", "grid": grid, "protocol": "shortlist"}

    borrowing = experiment(ORDERING, [25, 95]) | {"shortlist": {"from": "downstream"}}
    runs, chosen = replay({"downstream": experiment(sizes.index, [0, 25]), "multiberts": borrowing})
    batch_sizes = table.drop_duplicates([*SETTING, "seed"])["batch_size"]
    in_full = sum(replayed.steps(documents, size) for documents in chosen["documents"] for size in batch_sizes)
    report("the paper's entries in full", in_full, "steps")
    return in_full / runs["steps"].sum()


if sys.argv[1:]:
    keep_scores(sys.argv[1])
table = pd.read_csv(TABLE / "scores.csv")
every_seed = range(4)
full_runs, full_chosen = on_the_table("full", [0])
assert np.allclose(accuracy_of(settings_of(full_chosen), every_seed), by_the_full_grid(every_seed, every_seed))
halves = [((0, other), tuple({1, 2, 3} - {other})) for other in (1, 2, 3)]
noise = np.mean([abs(by_the_full_grid(one, one) - by_the_full_grid(two, two)) for one, two in halves])
report("full against itself, on disjoint seeds", noise, "points")
by_choice = np.mean([abs(by_the_full_grid(one, every_seed) - by_the_full_grid(two, every_seed)) for one, two in halves])
report("the same, with both choices scored on all seeds", by_choice, "points")
middle = [(*entry, 16, 2e-5, 0.06) for entry in itertools.product(*(table[axis].unique() for axis in ENTRY))]
lost = by_the_full_grid(every_seed, every_seed) - accuracy_of(middle, every_seed)
report("one middle setting for all: mean loss", lost.mean(), "points")

for protocol, draws, tuning_seeds in (
    ("winner", [0, 9, 16, 18], 3),  # each seed comes first, and last
    ("shortlist", list(range(24)), 2),
):
    runs, chosen = on_the_table(protocol, draws)
    savings = full_runs["steps"].sum() / runs.groupby("draw")["steps"].sum()
    is_held_to_targets = protocol == "shortlist"
    report(f"{protocol}: fewer steps on 12 entries", savings.mean(), "times")
    report(f"{protocol}: the same, in the worst draw", savings.min(), "times", ">= 5" if is_held_to_targets else None)
    change = changes(chosen, tuning_seeds)
    moved = change.abs().to_numpy().mean()
    report(f"{protocol}: mean change in test accuracy, either way", moved, "points")
    report(f"{protocol}: that over full's own", moved / noise, "times", "<= 1.25" if is_held_to_targets else None)
    report(f"{protocol}: mean change with its sign", change.to_numpy().mean(), "points")
    for axis in ("encoder", "pooling"):
        gap, p = favour(change.mean(axis=1), axis)
        report(f"{protocol}: widest gap in the change between two {axis}s", gap, "points")
        report(f"{protocol}: p of that gap, by permutation", p, "", ">= 0.05" if is_held_to_targets else None)
report("shortlist: fewer steps on the paper's entries and sizes", saving_on_the_paper(), "times", ">= 8")
