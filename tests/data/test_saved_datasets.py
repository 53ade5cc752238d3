"""Folders that the `datasets` library saved, and datasets of a hub on loopback."""

import io
import json
import socket
import sys

import pyarrow
import pyarrow.parquet
import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.corpora import corpus_input, corpus_sentences
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from tests.data.samples import EXPECTED, TEXTS, catalogue_of, load, records, resolve
from tests.servers import DatasetHub, serving, use_as_hub

datasets = pytest.importorskip("datasets")
NAMES = ["science", "daily life"]
COMMIT = "c" * 40


def reviews(unlabelled=0):
    rows = {"text": [text for text, _ in TEXTS], "label": [NAMES.index(topic) for _, topic in TEXTS]}
    rows["label"][:unlabelled] = [-1] * unlabelled
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=NAMES))
    return datasets.Dataset.from_dict(rows, features)


def test_saved_splits_take_their_class_names_whatever_their_format(tmp_path):
    splits = {"train": reviews(1), "validation": reviews().with_format("numpy", columns=["label"]), "test": reviews()}
    datasets.DatasetDict(splits | {"unsupervised": reviews(4)}).save_to_disk(str(tmp_path / "saved"))
    dataset = load(tmp_path, task="classification", path="saved", as_published=True)
    assert records(dataset, "dev") == records(dataset) == sorted(EXPECTED["classification"])
    assert (len(dataset.splits["train"]), dataset.counts) == (3, {"unlabelled": 1})
    corpus = corpus_input(catalogue_of(tmp_path, mine={"task": "sentences", "path": "saved"}), "mine", "sentences")
    assert list(corpus_sentences(corpus.location)) == [text for text, _ in TEXTS]


def test_one_saved_split_is_a_whole_dataset_and_a_change_is_seen(tmp_path):
    identities = []
    for rows in (range(4), range(3)):
        reviews().select(rows).save_to_disk(str(tmp_path / "test"), num_shards=2)
        assert sum(map(len, load(tmp_path, task="ordering", path="test").splits.values())) == len(rows)
        identities.append(resolve(tmp_path, task="ordering", path="test").identity)
    assert identities[0] != identities[1]
    (tmp_path / "test/data-00000-of-00002.arrow").write_text("damaged")
    with pytest.raises(InputError, match="`datasets` cannot load this"):
        load(tmp_path, task="ordering", path="test")


def test_without_the_library_a_saved_dataset_is_missing_and_says_how_to_install_it(tmp_path, monkeypatch):
    reviews().save_to_disk(str(tmp_path / "saved"))
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert "sentlm[datasets]" in resolve(tmp_path, task="classification", path="saved").missing


def parquet(dataset):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(dataset.data.table, stream)
    return stream.getvalue()


class Hub(DatasetHub):
    def do_GET(self):
        self.server.asked.append(self.path)
        super().do_GET()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    with serving(Hub) as server:
        server.repository, server.commit, server.asked = "lab/reviews", COMMIT, []
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
        use_as_hub(server, monkeypatch, tmp_path / "cache")
        splits = {"train": reviews(), "validation": reviews(), "test": reviews(4)}
        files = [{"split": split, "path": f"en/{split}.parquet"} for split in splits]
        card = {"configs": [{"config_name": name, "data_files": files} for name in ("en", "fr")]}
        server.files = {f"en/{split}.parquet": parquet(each) for split, each in splits.items()}
        server.files["README.md"] = f"---\n{json.dumps(card)}\n---\n".encode()
        yield server


def test_a_hub_dataset_is_downloaded_once_and_never_by_a_plan(tmp_path, hub):
    def found(download, **more):
        spec = {"task": "classification", "hub": "lab/reviews", "config": "en", "test": "validation"} | more
        spec["as_published"] = True
        return dataset_input(catalogue_of(tmp_path, download=download, mine=spec), "mine")

    assert "not downloaded yet" in found(False).missing and not hub.asked
    first = found(True)
    assert not first.missing
    assert records(load_dataset(first.location)) == sorted(EXPECTED["classification"])
    hub.asked.clear()
    assert found(False).identity == found(True).identity == first.identity and not hub.asked

    assert found(True, test=None).identity == first.identity, "its test labels are secret, so validation is the test"
    assert "['en', 'fr']" in found(True, config=None).missing
    assert "cannot download lab/other" in found(True, hub="lab/other").missing
    assert [path.name for path in (tmp_path / "data/hub").glob("*/*/*")] == ["en@main"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"hub": "../up"}, "owner/name"),
        ({"hub": "a/b", "path": "c"}, "one source"),
        ({"config": "en"}, "named by `hub`"),
    ],
)
def test_a_wrong_hub_entry_is_refused(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        resolve(tmp_path, task="classification", **spec)
