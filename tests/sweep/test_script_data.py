"""The built-in stages' datasets as a command gets them, and the predictions by which it is paired with those stages."""

import csv
import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import sentlm
from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.stages.inputs.command_data import exported
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.script import predictions_file
from sentlm.sweep.script.exported import ExportedDataset
from tests.support import ROOT, catalogue_with
from tests.tiny import tiny_bert


def dataset_of(labels, classes=(), form="class"):
    by_id = {f"x{number}": label for number, label in enumerate(labels)}
    return ExportedDataset(files={}, form=form, classes=classes, test_labels=by_id, test_groups=None)


@pytest.fixture
def read(tmp_path):
    def read(lines, dataset=None):
        (tmp_path / "p.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return predictions_file.read(tmp_path / "p.jsonl", dataset)

    return read


PAIRS = st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abcd")), min_size=1, max_size=12)


@given(PAIRS, st.permutations(range(4)), st.randoms(use_true_random=False))
def test_neither_the_order_nor_the_numbers_of_classes_matter(read, pairs, numbers, generator):
    labels, predicted = zip(*pairs, ("a", "a"), strict=True)
    own = dict(zip("abcd", numbers, strict=True))
    lines = [{"id": f"x{at}", "label": own[label], "predicted": own[predicted[at]]} for at, label in enumerate(labels)]
    generator.shuffle(lines)
    kept = read(lines, dataset_of(labels, "abcd"))
    assert (kept.predicted == kept.labels).tolist() == [a == b for a, b in zip(labels, predicted, strict=True)]
    assert [kept.classes[number] for number in kept.labels] == list(labels)
    expected = 100 * metrics.f1_score(labels, predicted, average="macro")
    assert kept.score("test_macro_f1") == pytest.approx(expected) == read(lines).score("test_macro_f1")


SETS = st.lists(st.sampled_from("abc"), unique=True)


@given(st.lists(st.tuples(SETS, SETS), min_size=1, max_size=8), st.permutations(range(3)))
def test_sets_of_classes_under_numbers_of_ones_own(read, pairs, numbers):
    own = dict(zip("abc", numbers, strict=True))
    pairs = [*pairs, (["a"], [])]
    lines = [
        {"id": f"x{at}", "label": [own[name] for name in label], "predicted": [own[name] for name in predicted]}
        for at, (label, predicted) in enumerate(pairs)
    ]
    kept = read(lines, dataset_of([label for label, _ in pairs], "abc", "set of classes"))
    true, guessed = ([[name in pair[side] for name in "abc"] for pair in pairs] for side in (0, 1))
    for average in ("micro", "macro"):
        expected = 100 * metrics.f1_score(true, guessed, average=average, zero_division=0)
        assert kept.score(f"test_{average}_f1") == pytest.approx(expected)


def test_scores_and_groups_without_a_dataset(read):
    kept = read([{"id": number, "rouge": number / 4, "group": number // 2, "text": "x"} for number in (3, 1, 2, 0)])
    assert (kept.metrics, kept.score("test_rouge")) == (("test_rouge",), 0.375)
    assert len(set(kept.groups)) == 2
    assert set(kept.groups).isdisjoint(kept.ids)


GOOD = [{"id": f"x{at}", "label": label, "predicted": 0} for at, label in enumerate([0, 1, 0])]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (GOOD[:2], "lacks 1 test example of 3, such as the id 'x2' on line 3 of the test split"),
        ([*GOOD, GOOD[1]], "line 4: the id 'x1' is on line 2 too"),
        ([GOOD[0], GOOD[1] | {"id": 7}], "line 2: no test example has the id '7'"),
        ([GOOD[0], {"predicted": 1}], "line 2: there is no `id`"),
        ([*GOOD[:2], {"id": "x2", "label": 0}], "line 3: there is no `predicted`"),
        ([*GOOD[:2], GOOD[2] | {"label": 1}], "line 3: its `label` is '1' and the test split has 'a'.* line 1"),
        ([line | {"label": 0} for line in GOOD], "line 2: its `label` is '0' and the test split has 'b'.* line 1"),
        ([line | {"predicted": "yes"} for line in GOOD], "no `predicted` in the file is any `label`"),
        ([{"id": line["id"], "predicted": 0} for line in GOOD], "line 1: '0' is none of the classes a, b"),
        ([line | {"predicted": [0.2, 0.8]} for line in GOOD], "line 1: `predicted` has .* no name or number"),
        ([{"id": line["id"]} for line in GOOD], "neither `predicted` nor a score"),
        ([{"id": line["id"], "f1": float("nan")} for line in GOOD], "line 1: `f1` is nan"),
        ([GOOD[0], [1]], "line 2: each line must hold one JSON object"),
        ([], "is empty"),
    ],
)
def test_predictions_that_are_refused(read, lines, said):
    with pytest.raises(InputError, match=said):
        read(lines, dataset_of("aba", "ab"))


def document(number):
    return [f"Text {number} has part {part}." for part in range(3)]


ROWS = {
    "classification": lambda n: {"text": " ".join(document(n)), "label": ["Good", "Bad"][n % 2]},
    "multilabel": lambda n: {"text": document(n)[0], "labels": ["a", "b", "c"][n % 2 : n % 4]},
    "regression": lambda n: {"text": document(n)[0], "label": n / 7},
    "nli": lambda n: {"premise": document(n // 2)[0], "hypothesis": document(n)[1], "label": "ec"[n % 2]},
    "labelling": lambda n: {"sentences": document(n), "labels": ["a", "b", "ab"[n % 2]]},
    "ordering": lambda n: {"sentences": document(n)},
}


@pytest.mark.parametrize("task", ROWS)
def test_the_files_hold_the_built_in_stages_examples_and_their_labels_score_in_full(tmp_path, read, task):
    (tmp_path / "d.jsonl").write_text("".join(json.dumps(ROWS[task](number)) + "\n" for number in range(120)))
    catalogue = catalogue_with(tmp_path, datasets={"d": {"task": task, "path": "d.jsonl"}})
    location = dataset_input(catalogue, "d@20").location
    exported(location)
    shutil.rmtree(tmp_path / "store" / "cache")
    dataset = exported(location)
    for split, examples in load_dataset(location).splits.items():
        records = [json.loads(line) for line in dataset.files[split].read_text().splitlines()]
        texts = [record.get("sentences") or [record["premise"], record["hypothesis"]] for record in records]
        if task == "ordering":
            assert any(record["label"] != [0, 1, 2] for record in records)
            texts = [np.array(record["sentences"])[np.argsort(record["label"])].tolist() for record in records]
        assert texts == [list(example.sentences) for example in examples]
        assert split != "train" or len(records) == 20
    kept = read([{"id": record["id"], "predicted": record["label"]} for record in reversed(records)], dataset)
    assert kept.score(kept.metrics[0]) == pytest.approx(100)
    assert (kept.groups is not None) == (task == "nli")


BASELINE = """
import json, sys
train, test, predictions, out = sys.argv[1:]
train, test = ([json.loads(line) for line in open(path)] for path in (train, test))
assert {row["id"] for row in train}.isdisjoint(row["id"] for row in test)
number = {"good": 0, "bad": 1}
lines = [{"id": row["id"], "label": number[row["label"]], "predicted": len(row["text"]) % 2} for row in test]
open(predictions, "w").writelines(json.dumps(line) + "\\n" for line in reversed(lines))
right = sum(line["label"] == line["predicted"] for line in lines) / len(lines)
json.dump({"test_accuracy": right, "test_macro_f1": -5}, open(out, "w"))
"""
WORDS = ["python", "baseline.py", "{dataset.train}", "{dataset.test}", "{predictions}", "{metrics}"]


def test_a_datasets_content_counts_in_the_key_and_its_name_does_not(plan, project):
    project.write("baseline.py", BASELINE)
    reviews = {"task": "classification", "path": str(ROOT / "examples" / "reviews.csv")}
    experiment = {"command": WORDS, "grid": {"dataset": ["one", "other", "one@10", "nips"]}}
    manifest = plan({"datasets": {"one": reviews, "other": reviews}, "experiments": {"e": experiment}})
    one, other, smaller, missing = manifest.blocks[0].ids
    assert one == other != smaller
    assert missing.startswith("?")


@pytest.mark.slow
def test_a_script_and_a_probe_are_paired_and_meet_in_one_table(project, monkeypatch):
    project.write("baseline.py", BASELINE)
    with (ROOT / "examples" / "reviews.csv").open() as stream:
        reviews = list(csv.DictReader(stream))
    random.Random(0).shuffle(reviews)
    project.write(
        "all.jsonl", "".join(json.dumps({key: row[key] for key in ("text", "label")}) + "\n" for row in reviews)
    )
    tiny_bert(project.folder / "tiny")
    datasets = {
        "plain": {"task": "classification", "path": str(ROOT / "examples" / "reviews.csv")},
        "folded": {"task": "classification", "path": "all.jsonl", "folds": 2},
    }
    experiments = {
        "probes": {
            "stage": "probe",
            "grid": {"task": [f"corpus/labels/{name}" for name in datasets]},
            "params": {"encoder": "tiny"},
        },
        "words": {"command": WORDS, "grid": {"dataset": list(datasets)}},
    }
    project.write(
        "sweep.yaml", {"encoders": {"tiny": {"model": "./tiny"}}, "datasets": datasets, "experiments": experiments}
    )
    project.sentlm("run", "sweep", "--workers", 1)
    kept = [Predictions.decode(path.read_bytes()) for path in project.store.glob("predictions/*/*.bin")]
    assert sorted(sum(np.array_equal(one.ids, other.ids) for other in kept) for one in kept) == [2] * 6

    monkeypatch.chdir(project.folder)
    frame = sentlm.Sweep("sweep", store=project.store).predictions()
    compared = json.loads(project.sentlm("compare", "sweep", "experiment=probes", "experiment=words", "--json").stdout)
    assert [row["dataset"] for row in compared] == list(datasets)
    for row in compared:
        of_probe = frame[frame["task"] == f"corpus/labels/{row['dataset']}"].set_index("text")["correct"]
        of_script = frame[frame["dataset"] == row["dataset"]].set_index("text")["correct"]
        gaps = 100 * (of_probe.astype(float) - of_script.astype(float))
        assert row["difference"] == pytest.approx(gaps.mean(), abs=0.01)
        assert row["p"] == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue, abs=0.01)

    printed = project.sentlm("report", "sweep", "--tables-only", "--out", "report").stdout
    assert "own test scores differ" in " ".join(printed.split())
    with next(project.folder.glob("report/**/by_dataset.csv")).open() as stream:
        places = {(row["experiment"], row["dataset"]) for row in csv.DictReader(stream)}
    assert places == {(experiment, dataset) for experiment in experiments for dataset in datasets}
