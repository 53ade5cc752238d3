"""No example that a model is tested on is one that it was trained on, or chosen by."""

import json
import shutil

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import load_dataset
from sentlm.sweep.plan import sweep_file
from tests.data.samples import jsonl, load, resolve, stories, write

ROWS = {
    "ordering": lambda one, two, label: {"sentences": [one, two]},
    "labelling": lambda one, two, label: {"sentences": [one, two], "labels": [label, label]},
    "nli": lambda one, two, label: {"premise": one, "hypothesis": two, "label": label},
    "classification": lambda one, two, label: {"text": f"{one} {two}", "label": label},
}


def write_splits(folder, **splits):
    write(folder / "mine", {f"{split}.jsonl": jsonl(rows) for split, rows in splits.items()})


def numbers(dataset):
    """For each split, the number that ends each example."""
    return [[int(one.sentences[-1].split()[-1].rstrip(".")) for one in split] for split in dataset.splits.values()]


@pytest.mark.parametrize("task", ROWS)
def test_copies_leave_train_and_dev_and_the_test_split_stays_whole(tmp_path, caplog, task):
    def rows(*chosen):
        return [ROWS[task]("It rained.", f"That was day {number}.", "ab"[number % 2]) for number in chosen]

    write_splits(tmp_path, train=rows(0, 1, 2, 2, 3, 4, 5), dev=rows(1, 6, 7), test=rows(2, 3, 3, 7, 8))
    dataset = load(tmp_path, task=task, path="mine")
    assert numbers(dataset) == [[0, 4, 5], [1, 6], [2, 3, 3, 7, 8]]
    assert dataset.counts == {"train_copies": 4, "dev_copies": 1}
    assert "training examples left out because dev or test has them (4)" in caplog.text
    published = load(tmp_path, task=task, path="mine", as_published=True)
    assert (numbers(published), published.counts) == ([[0, 1, 2, 2, 3, 4, 5], [1, 6, 7], [2, 3, 3, 7, 8]], {})


@pytest.mark.parametrize(
    ("trained", "tested", "is_copy"),
    [
        ("IT IS  GOOD", "it is good", True),
        ("It isn't good, is it?", "it is n't good , is it ?", True),
        ("“It isn\u2019t ﬁne” — no…", '"It isn\'t fine" - no...', True),
        ("很好。", "很好", True),
        ("It is good.", "It is not good.", False),
        (":)", ":(", False),
    ],
)
def test_case_spacing_punctuation_and_the_label_do_not_hide_a_copy(tmp_path, trained, tested, is_copy):
    def rows(*texts):
        return [{"text": text, "label": "ab"[number % 2]} for number, text in enumerate(texts)]

    write_splits(tmp_path, train=rows("One.", "Two.", "Three.", trained), dev=rows("Four."), test=rows(tested))
    assert len(load(tmp_path, task="classification", path="mine").splits["train"]) == 4 - is_copy


def test_a_pair_is_a_copy_if_it_has_both_texts_in_either_order(tmp_path):
    def rows(*pairs):
        return [ROWS["nli"](*pair, "ab"[number % 2]) for number, pair in enumerate(pairs)]

    kept = [("We ran", "home fast"), ("We ran home", "slowly"), ("They ran", "fast")]
    train = rows(*kept, ("we ran home.", "Fast"), ("fast", "We ran home"))
    write_splits(tmp_path, train=train, dev=rows(("x", "y")), test=rows(("We ran home", "fast")))
    assert [one.sentences for one in load(tmp_path, task="nli", path="mine").splits["train"]] == kept


def test_documents_that_are_alike_once_cut_are_copies(tmp_path):
    write(tmp_path / "mine", {"train.txt": stories(5, length=4), "dev.txt": stories(1, 9), "test.txt": stories(2)})
    assert numbers(load(tmp_path, task="ordering", path="mine", max_sentences=3))[0] == [2, 3, 4]


def test_drawn_splits_share_no_example_that_differs_only_in_case(tmp_path):
    write(tmp_path, {"all.txt": stories(50) + stories(50).lower()})
    train, dev, test = map(set, numbers(load(tmp_path, task="ordering", path="all.txt")))
    assert not (train & dev or train & test or dev & test)
    assert train | dev | test == set(range(50))


def test_a_limit_is_filled_with_other_documents(tmp_path):
    write(tmp_path / "mine", {"train.txt": stories(40), "dev.txt": stories(2, 50), "test.txt": stories(20)})
    small, large = (numbers(load(tmp_path, task="ordering", path="mine", limit={"train": n}))[0] for n in (5, 15))
    assert (len(small), len(large)) == (5, 15)
    assert set(small) < set(large) < set(range(20, 40))


def test_the_id_changes_only_if_an_example_is_left_out(tmp_path):
    def same_id():
        default, published = (resolve(tmp_path, task="ordering", path="mine", as_published=on) for on in (False, True))
        return default.identity == published.identity

    write(tmp_path / "mine", {"train.txt": stories(9), "dev.txt": stories(2, 20), "test.txt": stories(2, 30)})
    assert same_id()
    write(tmp_path / "mine", {"test.txt": stories(3, 8)})
    assert not same_id()


@pytest.mark.parametrize(("split", "others"), [("train", "dev or test"), ("dev", "test")])
def test_a_split_of_nothing_but_copies_is_refused(tmp_path, split, others):
    files = {"train.txt": stories(5, 10), "dev.txt": stories(2, 20), "test.txt": stories(4), f"{split}.txt": stories(3)}
    write(tmp_path / "mine", files)
    with pytest.raises(InputError, match=f"every {split} example is in {others} too.*`resplit: true`"):
        load(tmp_path, task="ordering", path="mine")


def test_a_launch_of_an_earlier_release_gets_its_records_again(tmp_path):
    write(tmp_path / "mine", {"train.txt": stories(9), "dev.txt": stories(2, 20), "test.txt": stories(2)})
    location = json.loads(json.dumps(resolve(tmp_path, task="ordering", path="mine", as_published=True).location))
    del location["source"]["options"]["as_published"]
    location["source"]["options"]["drop_seen"] = False
    shutil.rmtree(tmp_path / "store/cache")
    assert numbers(load_dataset(location))[0] == list(range(9))


@pytest.mark.parametrize("name", ["paper", "paper_shortlist", "downstream", "multiberts", "token_level", "nips"])
def test_the_sweeps_that_compare_with_the_paper_keep_its_splits(name):
    datasets = sweep_file.load(name).definition["datasets"]
    assert datasets["nips"] == {"as_published": True}
    assert all(entry == {"as_published": True} for entry in datasets.values())
