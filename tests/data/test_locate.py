"""From an entry in a sweep file to files, an identity, and back to records."""

import re
import shutil

import pytest

from sentlm.data.datasets import dataset_source
from sentlm.data.datasets.known import KNOWN
from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import (
    check_datasets,
    dataset_input,
    dataset_summary,
    dataset_task,
    load_dataset,
)
from tests.data.samples import catalogue_of, load, resolve, stories, write


def folder_of(tmp_path, counts):
    """Files with these numbers of different documents."""
    write(tmp_path, {name: stories(count, start=100 * index) for index, (name, count) in enumerate(counts.items())})


def sizes(tmp_path, **spec):
    return [len(split) for split in load(tmp_path, **{"task": "ordering"} | spec).splits.values()]


@pytest.mark.parametrize(
    "files",
    [
        {"train.lower": 5, "val.lower": 2, "test.lower": 3, "train.eg": 9, "vocab.txt": 9, "derived/test_2.lower": 9},
        {"My Train.TXT": 5, "my_validation.txt": 2, "my-test.txt": 3, "._my-test.txt": 9, "README.txt": 9},
        {"v1/R1/train.txt": 4, "v1/R2/train.txt": 1, "v1/R1/dev.txt": 2, "v1/R2/test.txt": 3, "__MACOSX/test.txt": 9},
        {"train_r1-00000-of-00001.txt": 4, "train_r2-00000-of-00001.txt": 1, "dev_r1.txt": 2, "test_r1.txt": 3},
        {"trainset.txt": 5, "myDevData.txt": 2, "testdata.txt": 3},
        {"train/a.txt": 4, "train/b.txt": 1, "valid/a.txt": 2, "test/a.txt": 3},
    ],
)
def test_splits_are_found_by_name(tmp_path, files):
    folder_of(tmp_path / "mine [2]", files)
    assert sizes(tmp_path, path="mine [2]") == [5, 2, 3]


def test_an_entry_without_a_path_is_read_from_the_data_folder(tmp_path):
    folder_of(tmp_path / "data/mine", {"2016.txt": 4, "2017.txt": 6})
    assert sizes(tmp_path) == [8, 1, 1]


def test_files_can_be_given_split_by_split(tmp_path):
    folder_of(tmp_path / "x", {"a1.txt": 4, "a2.txt": 1, "b.txt": 2, "c.txt": 3, "test.txt": 7})
    assert sizes(tmp_path, train="x/a*.txt", dev=["x/b.txt"], test="x/c.txt") == [5, 2, 3]
    assert sizes(tmp_path, path="x", train=["a1.txt", "a2.txt"], dev="b.txt") == [5, 2, 7]
    assert "x/d.txt" in resolve(tmp_path, task="ordering", train="x/a1.txt", test="x/d.txt").missing
    with pytest.raises(InputError, match=r"a1\.txt is named twice"):
        sizes(tmp_path, train="x/a*.txt", test="x/a1.txt")


@pytest.mark.parametrize("other", ["train_old.txt", "train (1).txt", "train.tsv"])
def test_two_candidates_for_a_split_are_refused_until_one_is_named(tmp_path, other):
    folder_of(tmp_path / "mine", {"train.txt": 5, other: 9, "dev.txt": 2, "test.txt": 3})
    with pytest.raises(InputError, match=r"several files could be the train split .* with `train:`"):
        sizes(tmp_path, path="mine")
    assert sizes(tmp_path, path="mine", train="train.txt") == [5, 2, 3]


def test_two_candidate_folders_are_refused(tmp_path):
    folder_of(tmp_path / "mine", {"old/train.txt": 5, "new/train.txt": 5})
    with pytest.raises(InputError, match=r"several folders hold data \(new, old\)"):
        sizes(tmp_path, path="mine")


def test_an_entry_adds_to_a_built_in_dataset(tmp_path):
    folder_of(tmp_path, {"data/nips/train.txt": 5, "data/nips/val.txt": 2, "data/nips/test.txt": 3, "other.txt": 4})
    assert sizes(tmp_path, base="nips", test="other.txt") == [5, 2, 4]
    found = dataset_input(catalogue_of(tmp_path, nips={"limit": 2}), "nips")
    assert [len(split) for split in load_dataset(found.location).splits.values()] == [2, 2, 2]


def test_a_built_in_dataset_that_lacks_a_split_is_missing_and_names_the_option(tmp_path):
    folder_of(tmp_path / "data/sind", {"train.tsv": 5, "test.tsv": 5})
    missing = dataset_input(catalogue_of(tmp_path), "sind").missing
    assert "has no dev split" in missing
    assert "datasets.sind.resplit=true" in missing


def test_missing_datasets_have_a_task_and_say_where_they_belong(tmp_path):
    catalogue = catalogue_of(tmp_path)
    names = [name for name in KNOWN if name != "docstrings"]
    assert [dataset_task(catalogue, name) for name in names] == ["ordering"] * 4 + ["labelling", "nli"]
    assert len({str(dataset_input(catalogue, name).identity) for name in names}) == 6
    for name in names:
        missing = dataset_input(catalogue, name).missing
        assert str(tmp_path / "data" / name) in missing
        assert ("sentlm fetch" in missing) == (name not in ("aan", "rocstories"))
        assert dataset_summary(catalogue, name) is None
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"task": "ordering", "pth": "x"}, "Did you mean 'path'?"),
        ({"task": "labeling"}, "Did you mean 'labelling'?"),
        ({"path": "x"}, "'task' is required"),
        ({"base": "nip"}, "Did you mean 'nips'?"),
        ({"task": "nli", "layout": "parquett"}, "Did you mean 'parquet'?"),
        ({"task": "nli", "columns": {"premis": "a"}}, "Did you mean 'premise'?"),
        ({"task": "nli", "limit": {"trian": 5}}, "Did you mean 'train'?"),
        ({"task": "nli", "limit": 0}, "limit"),
        ({"task": "nli", "limit": "many"}, "limit"),
        ({"task": "nli", "shares": [1, 0, 1]}, "shares"),
        ({"task": "nli", "train": []}, "train"),
        ({"task": ["nli"]}, "task"),
        ({"task": "nli", "url": "file:///data.csv"}, "For a file on this machine, use `path`"),
    ],
)
def test_a_mistake_in_an_entry_is_refused_even_if_nothing_uses_it(tmp_path, spec, message):
    with pytest.raises(InputError, match=rf"^sweep.yaml:3: datasets.mine.*{re.escape(message)}"):
        check_datasets(catalogue_of(tmp_path, mine=spec))


def test_an_unknown_name_gets_the_nearest(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'csabstruct'"):
        dataset_input(catalogue_of(tmp_path), "csabstract")


def test_files_are_read_once_until_they_change(tmp_path, monkeypatch):
    reads, read = [], dataset_source.read
    monkeypatch.setattr(dataset_source, "read", lambda found: reads.append(found) or read(found))
    spec = {"task": "ordering", "path": "a.txt"}
    write(tmp_path, {"a.txt": stories(10)})
    first = resolve(tmp_path, **spec)
    load(tmp_path, **spec)
    assert (len(reads), dataset_summary(catalogue_of(tmp_path, mine=spec), "mine")["distinct_sentences"]) == (1, 30)
    write(tmp_path, {"a.txt": stories(11)})
    assert resolve(tmp_path, **spec).identity != first.identity


def test_a_run_gets_the_records_of_its_id_or_an_error(tmp_path):
    write(tmp_path, {"a.txt": stories(10)})
    location = resolve(tmp_path, task="ordering", path="a.txt").location
    launched = load_dataset(location)
    shutil.rmtree(tmp_path / "store/cache")
    assert load_dataset(location) == launched

    write(tmp_path, {"a.txt": stories(11)})
    assert load_dataset(location) == launched
    write(tmp_path, {location["copy"]: "damaged"})
    with pytest.raises(InputError, match="has changed since the sweep was launched"):
        load_dataset(location)


def test_a_tilde_that_names_no_user_is_part_of_the_path(tmp_path):
    assert f"there is no data in {tmp_path}/~data/mine" in resolve(tmp_path, task="ordering", path="~data/mine").missing


def test_a_malformed_address_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not an address"):
        resolve(tmp_path, task="ordering", url="http://[unclosed/data.csv")
