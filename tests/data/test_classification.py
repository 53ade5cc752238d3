"""One label for a whole document, and a dataset's size as part of its name."""

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import dataset_input, dataset_task, load_dataset
from tests.data.samples import catalogue_of, jsonl, load, load_file, records, resolve, stories, table, write

REVIEWS = [(f"I saw film {n}. It was {('bad', 'good')[n % 2]}.", (-1, 1)[n % 2]) for n in range(40)]


def test_one_sentence_is_a_document_and_minus_one_is_a_class(tmp_path):
    dataset = load_file(tmp_path, "classification", ".csv", table([("text", "label"), ("Bad", -1), ("Good.", 1)]))
    assert records(dataset) == [(("Bad",), ("-1",)), (("Good.",), ("1",))]


def test_long_documents_are_cut_and_unlabelled_ones_left_out_and_both_are_counted(tmp_path):
    rows = [("text", "label"), ("It began. It ran. It ended.", "a"), ("Short.", "b"), ("Who knows?", "-")]
    dataset = load_file(tmp_path, "classification", ".csv", table(rows), max_sentences=2)
    assert records(dataset) == [(("It began.", "It ran."), ("a",)), (("Short.",), ("b",))]
    assert dataset.counts == {"unlabelled": 3, "shortened": 3}


def test_a_draw_is_the_same_whether_or_not_the_file_marks_sentences(tmp_path):
    marked = [(text.replace(". ", ". <eos> "), label) for text, label in REVIEWS]
    listed = jsonl({"sentences": text.split(" <eos> "), "label": label} for text, label in marked)
    write(tmp_path, {"a.csv": table([("text", "label"), *REVIEWS]), "b.tsv": table(marked, "\t"), "c.jsonl": listed})
    found = [resolve(tmp_path, task="classification", path=name, limit=9) for name in ("a.csv", "b.tsv", "c.jsonl")]
    assert found[0].identity == found[1].identity == found[2].identity


@pytest.mark.parametrize("row", [{"text": " "}, {"sentences": []}])
def test_an_empty_document_is_refused(tmp_path, row):
    with pytest.raises(InputError, match="line 1: a sentence or a label is empty"):
        load_file(tmp_path, "classification", ".jsonl", jsonl([row | {"label": "a"}]))


def test_banking77_reads_as_published(tmp_path, real_data):
    dataset = load(tmp_path, task="classification", path=str(real_data / "mteb/banking77"), limit={"train": 50})
    assert (len(dataset.classes), len(dataset.splits["test"])) == (77, 3080)


def test_a_size_in_the_name_samples_train_alone_and_gives_the_id_of_the_named_entry(tmp_path):
    write(tmp_path, {"all.txt": stories(50)})
    mine = {"task": "ordering", "path": "all.txt"}
    catalogue = catalogue_of(tmp_path, mine=mine, ten=mine | {"limit": {"train": 10}})
    assert dataset_input(catalogue, "mine@10").identity == dataset_input(catalogue, "ten").identity
    assert dataset_task(catalogue, "csabstruct@5") == "labelling"
    five, ten, whole = (load_dataset(dataset_input(catalogue, f"mine{end}").location) for end in ("@5", "@10", ""))
    assert set(five.splits["train"]) < set(ten.splits["train"]) < set(whole.splits["train"])
    assert (five.splits["dev"], five.splits["test"]) == (whole.splits["dev"], whole.splits["test"])
    assert catalogue.warnings == []
    assert dataset_input(catalogue, "mine@40").identity == dataset_input(catalogue, "mine").identity
    with pytest.raises(InputError, match="mine@99 asks for 99 training documents, and there are only 40"):
        dataset_input(catalogue, "mine@99")
    with pytest.raises(InputError, match="no training documents"):
        dataset_input(catalogue, "mine@0")
