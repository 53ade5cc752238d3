"""The real files, against their published counts and against a plain reading of them."""

import csv
import json

import pytest

from sentlm.stages.inputs.datasets import dataset_input, dataset_summary, load_dataset
from tests.data.samples import catalogue_of


@pytest.fixture
def read(tmp_path, real_data):
    def read(name, **spec):
        catalogue = catalogue_of(tmp_path, data=real_data, **{name: spec})
        return load_dataset(dataset_input(catalogue, name).location), dataset_summary(catalogue, name)

    return read


def every(dataset):
    return [example for split in dataset.splits.values() for example in split]


def test_csabstruct(read, real_data):
    dataset, summary = read("csabstruct", as_published=True)
    assert [sum(len(one.labels) for one in split) for split in dataset.splits.values()] == [11333, 2026, 1349]
    with open(real_data / "csabstruct/test.jsonl", encoding="utf-8") as lines:
        plain = [(row["sentences"], row["labels"]) for row in map(json.loads, lines)]
    test = dataset.splits["test"]
    assert [(list(one.sentences), [dataset.classes[label] for label in one.labels]) for one in test] == plain
    assert summary["overlap"] == {"test in train": 26, "test in dev": 6}
    assert summary["records"] == "04ac5921bb269e3446becedd74e14dca8e9f768960638ed4e4ddcfabd15ba799"


def test_csabstruct_trains_on_no_abstract_of_dev_or_test(read, real_data):
    plain = {}
    for split in ("train", "dev", "test"):
        with open(real_data / f"csabstruct/{split}.jsonl", encoding="utf-8") as lines:
            plain[split] = [" ".join(" ".join(json.loads(line)["sentences"]).split()) for line in lines]
    held_out = {"train": {*plain["dev"], *plain["test"]}, "dev": set(plain["test"]), "test": set()}
    dataset, summary = read("csabstruct")
    for split, examples in dataset.splits.items():
        expected = [abstract for abstract in plain[split] if abstract not in held_out[split]]
        assert [" ".join(example.sentences) for example in examples] == expected
    assert (summary["counts"], summary["overlap"]) == ({"train_copies": 26, "dev_copies": 6}, {})


def test_nips(read):
    _, summary = read("nips")
    assert [summary[key] for key in ("train", "dev", "test", "max_sentences", "counts")] == [2427, 408, 377, 15, {}]
    assert summary["records"] == "30055594f01b9d2df686d35f7ef90deace9598263d28e4b3bc288c10cabfe18f"


def test_sind_keeps_each_caption_whole(read):
    dataset, _ = read("sind", resplit=True)
    assert [len(example.sentences) for example in every(dataset)] == [5] * (4990 + 5055)


def test_rocstories_equals_a_csv_reading(read, real_data):
    dataset, _ = read("rocstories", resplit=True)
    plain = []
    for name in ("valid.tsv", "test.tsv"):
        with open(real_data / "rocstories/stack" / name, newline="", encoding="utf-8") as lines:
            plain += [tuple(" ".join(cell.split()) for cell in row) for row in csv.reader(lines, delimiter="\t")]
    assert sorted(example.sentences for example in every(dataset)) == sorted(plain)


def test_aan_accounts_for_every_paper(read):
    dataset, summary = read("aan", resplit=True)
    assert len(every(dataset)) + dataset.counts["one_sentence"] == 2 * 1087
    assert round(summary["mean_sentences"], 1) == 4.8


def test_anli_reads_the_same_in_its_release_and_hub_forms(read, real_data):
    release, summary = read("release", task="nli", path=str(real_data / "anli/derived"))
    hub, _ = read("hub", task="nli", path=str(real_data / "anli/hub_layout"))
    assert release == hub
    assert (len(every(hub)), round(summary["mean_sentences"])) == (748, 4)
