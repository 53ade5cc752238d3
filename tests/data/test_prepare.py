"""Splits, samples, and the rules for short and long documents."""

import logging
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.datasets.prepare import prepare
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.errors import InputError
from tests.data.samples import jsonl, load, load_file, records, resolve, stories, table, write


def sizes(dataset):
    return [len(split) for split in dataset.splits.values()]


def test_a_dataset_without_splits_is_split_by_its_seed(tmp_path):
    lines = stories(200).splitlines(keepends=True)
    write(tmp_path, {"a.txt": "".join(lines), "b.txt": "".join(random.Random(0).sample(lines, 200))})
    first = load(tmp_path, task="ordering", path="a.txt")
    assert sizes(first) == [160, 20, 20]
    assert load(tmp_path, task="ordering", path="b.txt") == first
    assert load(tmp_path, task="ordering", path="a.txt", seed=1).splits["test"] != first.splits["test"]
    assert sizes(load(tmp_path, task="ordering", path="a.txt", shares=[2, 1, 1])) == [100, 50, 50]


@given(st.lists(st.integers(0, 30), min_size=3, max_size=80).filter(lambda ids: len(set(ids)) > 2), st.integers())
def test_drawn_splits_lose_nothing_and_share_no_premise(premises, seed):
    pairs = [(f"Premise {premise}", f"Hypothesis {number}") for number, premise in enumerate(premises)]
    documents = [Document("file", number, pair, ("en"[number % 2],)) for number, pair in enumerate(pairs)]
    dataset, _ = prepare({"all": documents}, Options(task="nli", seed=seed))
    assert all(sizes(dataset))
    assert sorted(one.sentences for split in dataset.splits.values() for one in split) == sorted(pairs)
    assert sum(len({one.sentences[0] for one in split}) for split in dataset.splits.values()) == len(set(premises))


def test_an_absent_dev_split_is_held_out_of_train_and_test_is_untouched(tmp_path, caplog):
    write(tmp_path, {"mine/train.txt": stories(90), "mine/test.txt": stories(7, start=500)})
    dataset = load(tmp_path, task="ordering", path="mine")
    assert sizes(dataset) == [80, 10, 7]
    assert "it has no dev file" in caplog.text
    assert [one.sentences[0] for one in dataset.splits["test"]] == [f"Part 0 of story {n}." for n in range(500, 507)]


def test_resplit_pools_the_splits_and_keeps_copies_together(tmp_path):
    write(tmp_path, {"mine/dev.txt": stories(50), "mine/test.txt": stories(50)})
    dataset = load(tmp_path, task="ordering", path="mine", resplit=True)
    assert sizes(dataset) == [80, 10, 10]
    assert [len(set(split)) for split in dataset.splits.values()] == [40, 5, 5]


def test_a_split_column_is_followed(tmp_path):
    names = ["Train", "train", "validation", "TEST"]
    rows = [("text", "split"), *zip(stories(4).splitlines(), names, strict=True)]
    write(tmp_path, {"all.csv": table(rows), "typo.csv": table([*rows, ("A. <eos> B.", "tset")])})
    dataset = load(tmp_path, task="ordering", path="all.csv")
    assert (sizes(dataset), dataset.splits["dev"][0].sentences[0]) == ([2, 1, 1], "Part 0 of story 2.")
    with pytest.raises(InputError, match="line 6: the split is 'tset'"):
        load(tmp_path, task="ordering", path="typo.csv")
    with pytest.raises(InputError, match="line 4: this train file holds rows of several splits"):
        load(tmp_path, task="ordering", train="all.csv")


def test_a_limit_takes_a_seeded_sample_that_grows_with_it(tmp_path):
    whole = load_file(tmp_path, "ordering", ".txt", stories(100)).splits["train"]
    small, large, other = (
        load(tmp_path, task="ordering", path="mine", as_published=True, **options)
        for options in ({"limit": 10}, {"limit": {"train": 30}}, {"limit": 10, "seed": 1})
    )
    assert (sizes(small), sizes(large)) == ([10, 10, 10], [30, 100, 100])
    assert set(small.splits["train"]) < set(large.splits["train"]) < set(whole)
    assert small.splits["train"] not in (whole[:10], other.splits["train"])


def test_too_few_documents_to_split(tmp_path):
    write(tmp_path, {"a.txt": stories(2) * 5})
    with pytest.raises(InputError, match="2 different documents are too few to make 3 splits"):
        load(tmp_path, task="ordering", path="a.txt")


def test_ordering_leaves_out_one_sentence_documents_and_cuts_long_ones_aloud(tmp_path, caplog):
    text = stories(2) + "Alone.\n" + "First. <eos>  <eos> Last.\n" + stories(1, length=9)
    dataset = load_file(tmp_path, "ordering", ".txt", text, max_sentences=4)
    assert [len(one.sentences) for one in dataset.splits["test"]] == [3, 3, 2, 4]
    assert dataset.splits["test"][3].sentences[-1] == "Part 3 of story 0."
    assert dataset.counts == {"empty_sentences": 3, "one_sentence": 3, "shortened": 3}
    caplog.clear()
    with caplog.at_level(logging.WARNING):  # a later plan reads the cache, and must still say so
        resolve(tmp_path, task="ordering", path="mine", max_sentences=4, as_published=True)
    assert "documents of fewer than two sentences left out (3); documents cut" in caplog.text


def test_labelling_keeps_every_sentence(tmp_path):
    rows = [{"sentences": ["Alone."], "labels": ["x"]}, {"sentences": list("ABCDE"), "labels": list("xyxyy")}]
    dataset = load_file(tmp_path, "labelling", ".jsonl", jsonl(rows), max_sentences=3)
    assert records(dataset) == [(tuple("ABC"), tuple("xyx")), (("Alone.",), ("x",)), (tuple("DE"), tuple("yy"))]
    assert dataset.counts == {"divided": 3}


def test_nli_splits_the_premise_but_not_the_hypothesis_and_counts_unlabelled_pairs(tmp_path):
    pair = {"premise": "It rained.<br>We left. We ate. We slept.", "hypothesis": "It was wet. We went."}
    rows = jsonl(pair | {"label": label} for label in ("e", "-", -1, "c"))
    dataset = load_file(tmp_path, "nli", ".jsonl", rows, max_sentences=4)
    assert dataset.splits["test"][0].sentences == ("It rained.", "We left.", "We ate.", "It was wet. We went.")
    assert (dataset.classes, dataset.counts) == (("entailment", "contradiction"), {"unlabelled": 6, "shortened": 6})


def test_a_test_label_never_seen_in_training_is_refused(tmp_path):
    good = {"sentences": ["One.", "Two."], "labels": ["method", "result"]}
    files = {"train.jsonl": [good], "dev.jsonl": [good], "test.jsonl": [good, good | {"labels": ["method", "results"]}]}
    write(tmp_path / "mine", {name: jsonl(rows) for name, rows in files.items()})
    message = r"test.jsonl, line 2: the test label 'results' never occurs in training. Did you mean 'result'\?"
    with pytest.raises(InputError, match=message):
        load(tmp_path, task="labelling", path="mine")


def test_a_label_that_occurs_once_is_pointed_out(tmp_path, caplog):
    rows = [{"sentences": [f"One {n}.", "Two."], "labels": ["method", "result" if n else "reslut"]} for n in range(60)]
    write(tmp_path, {"all.jsonl": jsonl(rows)})
    load(tmp_path, task="labelling", path="all.jsonl")
    assert "may be misspelt: reslut" in caplog.text


@pytest.mark.parametrize(("key", "value"), [("shares", [2, 1, 1]), ("sheet", "2024")])
def test_a_key_that_can_have_no_effect_on_the_files_is_refused(tmp_path, key, value):
    with pytest.raises(InputError, match=f"`{key}` has no effect"):
        load_file(tmp_path, "ordering", ".txt", stories(9), **{key: value})
