"""`folds`: each document is tested once, no split leaks into another, and examples keep their ids."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.datasets.copies import overlap
from sentlm.data.datasets.example_ids import example_ids
from sentlm.data.datasets.folds import prepare_folds
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import dataset_folds, dataset_input, load_dataset, with_same_text
from sentlm.stages.inputs.probe_tasks import load_task, task_input
from tests.data.samples import catalogue_of, load, table, write

REVIEWS = [(f"Review number {number}", "rare" if number < 10 else "common") for number in range(100)]
SPEC = {"task": "classification", "path": "a.csv", "folds": 5}


def folds_of(folder, name="mine", **spec):
    catalogue = catalogue_of(folder, mine=SPEC | spec)
    locations = [dataset_input(catalogue, fold).location for fold in dataset_folds(catalogue, name)]
    return [load_dataset(json.loads(json.dumps(location))) for location in locations]


@pytest.fixture
def reviews(tmp_path):
    write(tmp_path, {"a.csv": table([("text", "label"), *REVIEWS])})
    return tmp_path


def test_each_document_is_tested_once_and_each_class_is_spread_evenly(reviews):
    folds = folds_of(reviews)
    tested = [[(one.sentences[0], fold.classes[one.labels[0]]) for one in fold.splits["test"]] for fold in folds]
    assert sorted(row for rows in tested for row in rows) == sorted(REVIEWS)
    assert [Counter(label for _, label in rows) for rows in tested] == [{"rare": 2, "common": 18}] * 5
    assert [[len(split) for split in fold.splits.values()] for fold in folds] == [[71, 9, 20]] * 5
    assert len({one for fold in folds for one in fold.splits["dev"]}) > 30, "each fold draws a dev split of its own"


def test_folds_depend_on_the_seed_and_not_on_the_files_splits_or_order(reviews):
    rows = random.Random(0).sample(REVIEWS, 100)
    header = ("text", "label")
    write(reviews, {"b/dev.csv": table([header, *rows[:70]]), "b/test.csv": table([header, *rows[70:]])})
    assert folds_of(reviews, path="b") == folds_of(reviews) != folds_of(reviews, seed=1)


TEXTS = st.builds(str.format, st.sampled_from(["Text {}.", "text {}"]), st.integers(0, 25))


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=50), st.integers(2, 5), st.integers(0, 9))
def test_no_fold_has_a_copy_or_a_premise_in_two_splits_and_ids_are_the_same_in_all(drawn, count, seed):
    pairs = [*drawn, *(pair[::-1] for pair in drawn[:5]), *drawn[:3], *((f"Own {n}", "Other") for n in range(12))]
    documents = [Document(Path(), line, pair, ("en"[line % 2],)) for line, pair in enumerate(pairs)]
    folds = prepare_folds({"all": documents}, count, Options(task="nli", folds=count, seed=seed))
    by_id = []
    for fold in folds:
        assert all(fold.splits.values())
        assert not overlap(fold)
        premises = [{one.sentences[0].lower().strip(".") for one in split} for split in fold.splits.values()]
        assert sum(map(len, premises)) == len(set().union(*premises))
        ids = example_ids(fold)
        by_id.append({name: one for split in ids for name, one in zip(ids[split], fold.splits[split], strict=True)})
    assert sorted(one.sentences for one in by_id[0].values()) == sorted(pairs)
    assert all(examples == by_id[0] for examples in by_id)
    assert sorted(name for fold in folds for name in example_ids(fold)["test"]) == sorted(by_id[0])


def test_the_parts_of_a_divided_document_stay_together():
    documents = [Document(Path(), n, tuple(f"{n} part {part}" for part in "abcd"), tuple("xyxy")) for n in range(12)]
    for fold in prepare_folds({"all": documents}, 3, Options(task="labelling", folds=3, max_sentences=2)):
        for split in fold.splits.values():
            assert set(Counter(one.sentences[0].split()[0] for one in split).values()) == {2}


def test_a_size_limits_the_training_split_of_each_fold(reviews):
    for small, whole in zip(folds_of(reviews, "mine@30"), folds_of(reviews), strict=True):
        assert len(small.splits["train"]) == 30
        assert set(small.splits["train"]) < set(whole.splits["train"])
        assert small.splits["test"] == whole.splits["test"]


def test_folds_share_their_text_unless_they_are_samples(reviews):
    catalogue = catalogue_of(reviews, mine=SPEC)
    assert len({frozenset(fold.sentences()) for fold in folds_of(reviews)}) == 1
    names = ("mine#4", "mine#4@30", "nips@30")
    assert [with_same_text(catalogue, name) for name in names] == ["mine#1", "mine#4@30", "nips@30"]


def test_a_lost_copy_of_a_fold_is_made_again(reviews):
    location = dataset_input(catalogue_of(reviews, mine=SPEC), "mine#3").location
    fold = load_dataset(location)
    Path(location["copy"]).unlink()
    assert load_dataset(location) == fold == folds_of(reviews)[2]


def test_a_fold_is_a_probing_task(reviews):
    task = load_task(task_input(catalogue_of(reviews, mine=SPEC), "corpus/labels/mine#2").location)
    assert [row.parts[0] for row in task.splits["test"]] == [e.sentences for e in folds_of(reviews)[1].splits["test"]]


def test_only_a_whole_dataset_with_folds_has_folds(reviews):
    catalogue = catalogue_of(reviews, mine=SPEC | {"folds": 2}, text={"task": "sentences", "path": "a.csv"})
    assert dataset_folds(catalogue, "mine@30") == ["mine#1@30", "mine#2@30"]
    assert not any(dataset_folds(catalogue, name) for name in ("mine#1", "text", "nips", "unknown"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine", "cannot be read whole.*mine#1"), ("mine#6", "from 1 to 5"), ("nips#1", "Give it `folds: 5`")],
)
def test_a_name_that_is_no_fold_is_refused(reviews, name, message):
    with pytest.raises(InputError, match=message):
        dataset_input(catalogue_of(reviews, mine=SPEC), name)


def test_too_few_documents_are_refused(tmp_path):
    write(tmp_path, {"a.csv": table([("text", "label"), *REVIEWS[8:12]])})
    with pytest.raises(InputError, match="4 different documents are too few for 5 folds"):
        folds_of(tmp_path)


def test_an_id_stays_when_a_label_is_corrected(reviews):
    before = example_ids(load(reviews, task="classification", path="a.csv"))
    write(reviews, {"b.csv": table([("text", "label"), (REVIEWS[0][0], "common"), *REVIEWS[1:]])})
    assert example_ids(load(reviews, task="classification", path="b.csv")) == before


def test_the_data_command_has_a_row_for_each_fold(project):
    sweep = {"datasets": {"mine": SPEC}, "experiments": {"e": {"stage": "embed", "params": {"encoder": "bert"}}}}
    write(project.folder, {"a.csv": table([("text", "label"), *REVIEWS]), "mine.yaml": json.dumps(sweep)})
    rows = json.loads(project.sentlm("data", "mine.yaml", "--json").stdout)
    assert [(row["name"], row["test"]) for row in rows] == [(f"mine#{fold}", 20) for fold in range(1, 6)]
