"""The labels of `regression` and `multilabel`, and a classification whose labels belong to one of those."""

import json

import pytest

from sentlm.data.datasets import dataset_source
from sentlm.errors import InputError
from sentlm.stages.inputs.datasets import dataset_task
from tests.data.samples import catalogue_of, jsonl, load_file, resolve, table, write

TEXTS = ["It rained, then cleared.", "We won.", "Nothing happened.", "We lost."]
SETS = [["anger", "good cheer"], ["good cheer"], [], ["anger", "fear", "good cheer"]]
NAMES = ("anger", "fear", "good cheer")
FLAGS = [[int(name in labels) for name in NAMES] for labels in SETS]
SCORES = [0.5, 1250, -3.25, 4]


def with_texts(header, cells, delimiter=","):
    return table([*header, *([text, *row] for text, row in zip(TEXTS, cells, strict=True))], delimiter)


def column(cells, name="labels", delimiter=","):
    return with_texts([("text", name)], [[cell] for cell in cells], delimiter)


def objects(cells, name="labels"):
    return jsonl({"text": text, name: cell} for text, cell in zip(TEXTS, cells, strict=True))


def label_sets(dataset):
    return [[dataset.classes[index] for index in one.labels[0]] for one in dataset.splits["test"]]


SET_FORMS = {
    "lists": (".jsonl", objects(SETS), {}),
    "lists with repeats and null": (".jsonl", objects([[*each, *map(str.upper, each)] or None for each in SETS]), {}),
    "objects": (".jsonl", objects([dict(zip(NAMES, row, strict=True)) for row in FLAGS]), {}),
    "lists as pandas writes them": (".csv", column(SETS), {}),
    "sets as pandas writes them": (".csv", column(map(set, SETS)), {}),
    "brackets": (".csv", column(f"[{', '.join(each)}]" for each in SETS), {}),
    **{f"joined by {mark}": (".csv", column(map(mark.join, SETS), "Tags"), {}) for mark in (",", "; ", "|")},
    "joined by +": (".csv", column(map("+".join, SETS)), {"separator": "+"}),
    "no header": (".tsv", with_texts([], [[",".join(each)] for each in SETS], "\t"), {}),
    "a column each": (".csv", with_texts([("text", "id", *NAMES)], [[n, *row] for n, row in enumerate(FLAGS)]), {}),
    "crosses": (".csv", with_texts([("text", *NAMES)], [["x" * flag for flag in row] for row in FLAGS]), {}),
    "named columns": (
        ".csv",
        with_texts([("text", "author", *NAMES)], [["Ann", *map(bool, row)] for row in FLAGS]),
        {"columns": {"labels": list(NAMES)}},
    ),
    "numbered columns": (".csv", with_texts([("text", "tag1", "tag2", "tag3")], SETS), {}),
}


@pytest.mark.parametrize("name", SET_FORMS)
def test_each_form_of_several_labels_gives_the_same_sets(tmp_path, name):
    ending, content, spec = SET_FORMS[name]
    assert label_sets(load_file(tmp_path, "multilabel", ending, content, **spec)) == SETS


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (".jsonl", objects(FLAGS)),
        (".csv", column(["0 2", "2", "", "0 1 2"])),
        (".csv", column(["0,2", "2.0", "", "2,1,0"], delimiter=";")),
    ],
    ids=["a flag for each class", "spaces", "commas"],
)
def test_several_numbered_labels(tmp_path, ending, content):
    assert label_sets(load_file(tmp_path, "multilabel", ending, content)) == [["0", "2"], ["2"], [], ["0", "1", "2"]]


def test_fasttext_holds_several_labels(tmp_path):
    content = "__label__a __label__b One .\n__label__b Two .\n"
    assert label_sets(load_file(tmp_path, "multilabel", ".txt", content)) == [["a", "b"], ["b"]]


@pytest.mark.parametrize(
    ("ending", "content", "spec"),
    [
        (".jsonl", objects(SCORES, "label"), {}),
        (".csv", column(SCORES, "Rating"), {}),
        (".csv", column(["0,5", "1\N{NO-BREAK SPACE}250", "\N{MINUS SIGN}3,25", "4,0"], "score", ";"), {}),
        (".csv", column(["0.5", "1,250", "-3.25", "4e0"], "price"), {"columns": {"score": "price"}}),
        (".tsv", with_texts([], [[score] for score in SCORES], "\t"), {}),
        (".txt", "".join(f"{score} {text}\n" for score, text in zip(SCORES, TEXTS, strict=True)), {}),
    ],
    ids=["json", "csv", "decimal commas", "thousands", "no header", "a score and a space"],
)
def test_each_form_of_scores_gives_the_same_numbers(tmp_path, ending, content, spec):
    dataset = load_file(tmp_path, "regression", ending, content, **spec)
    assert dataset.task == "regression"
    assert [(*one.sentences, *one.labels) for one in dataset.splits["test"]] == list(zip(TEXTS, SCORES, strict=True))


PAIRS = [(text, f'A 5" nail, number {n}.', score) for n, (text, score) in enumerate(zip(TEXTS, SCORES, strict=True))]


@pytest.mark.parametrize(
    ("content", "spec"),
    [
        (table([("sentence1", "sentence2", "score"), *PAIRS, ("Not.", "Scored.", "")]), {}),
        (table(PAIRS), {"columns": {"premise": 1, "hypothesis": 2, "label": 3}}),
        ("".join(f"main-news\tfile\t2012\t7\t{score}\t{a}\t{b}\n" for a, b, score in PAIRS), {}),
    ],
    ids=["header", "positions", "the STS benchmark's own"],
)
def test_a_regression_is_of_pairs_if_its_columns_are(tmp_path, content, spec):
    dataset = load_file(tmp_path, "regression", ".csv", content, **spec)
    assert [(*one.sentences, *one.labels) for one in dataset.splits["test"]] == PAIRS
    catalogue = catalogue_of(tmp_path, mine={"task": "regression", "path": "mine", "folds": 2, **spec})
    assert dataset.task == dataset_task(catalogue, "mine") == "pair_regression"


REFUSED = [
    ("regression", column(["1", "2", "1,250", "3"], "score"), "line 4: the score is '1,250'. Its comma may mark"),
    ("regression", column(["1.5", "2,5", "1", "3"], "score"), "line 3: the score is '2,5'. Write a number as the rest"),
    ("regression", column(["850", "1.100", "12", "3"], "score"), "line 3: .*Its point may mark decimals or thousands"),
    ("regression", column([1, 2, 3, 4.5], "score") + "Total,10.5\n", "line 6: this row holds the sum of the others"),
    ("regression", column(["1", "good", "1", "3"], "score"), "line 3: .*`task: classification`"),
    ("regression", column(["1", "inf", "1", "3"], "score"), "line 3: .*not a number"),
    ("regression", with_texts([("text", "label", "score")], [[1, 2]] * 4), "`score` and `label` could each be"),
    ("multilabel", column(["a b", "a", "b c", "c"]), "line 2: .*'a b' may be one label or more.*`separator: ' '`"),
    ("multilabel", column(["a|b, c", "a", "b, c", "a"]), "line 2: labels are joined by ',' and '|'"),
    ("multilabel", column(["3", "3.7", "7", "7"]), "line 3: .*'3.7' may be one label or more"),
    ("multilabel", "text,label\nOne.,a\nOne.,b\nTwo.,a\n", "line 3: this text has a row for each of its labels"),
    ("multilabel", column(SETS) + "```\n", "line 6: the row '```' is no example"),
    ("multilabel", SET_FORMS["named columns"][1], r"`author` must hold 0 or 1.*labels: \[anger, fear, good cheer\]"),
    ("classification", column(["3", "7", "3,7", "7"]), "line 4: the label '3,7' holds several.*`task: multilabel`"),
    ("classification", column(["a", "b", "a|b", "b"]), "line 4: .*`task: multilabel`"),
    ("classification", column(["a", "b", "a, b", "b"]), "line 4: .*`task: multilabel`"),
    ("classification", column(["['a']", "['b']", "['a' 'b']", "['b']"]), "line 4: .*`task: multilabel`"),
    ("classification", column(["0,5", "3,25", "4", "5"]), "line 2: .*`task: regression`"),
    ("classification", column(SETS[:2] * 2), "line 2: .*`task: multilabel`"),
    ("classification", column([0.5, 3.25, 4, 5]), "line 2: the label '0.5' is a score.*`task: regression`"),
    ("classification", column(["2", "2,5", "5", "4"]), "line 3: .*`task: regression`"),
    ("classification", "text,label\n" + "".join(f"Text {n}.,{n + 18}\n" for n in range(30)), "`task: regression`"),
]


@pytest.mark.parametrize(("task", "content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_labels_that_are_ambiguous_or_of_another_task_are_refused(tmp_path, task, content, message):
    with pytest.raises(InputError, match=message):
        load_file(tmp_path, task, ".csv", content)


def test_a_list_in_json_and_a_combination_that_training_lacks_name_the_task_that_fits(tmp_path):
    with pytest.raises(InputError, match=r"line 1: `labels` must hold a label.*`task: multilabel`"):
        load_file(tmp_path, "classification", ".jsonl", objects(SETS))
    write(tmp_path, {"b/train.csv": column(["a|b", "c", "c", "c"]), "b/test.csv": column(["c", "b|d", "c", "c"])})
    with pytest.raises(InputError, match=r"test\.csv, line 3: the label 'b\|d' holds several"):
        resolve(tmp_path, task="classification", path="b")


def test_the_user_can_insist_on_classes_and_so_does_a_launch_of_an_earlier_release(tmp_path):
    dataset = load_file(tmp_path, "classification", ".csv", column([0.5, 1, 0.5, 1]), as_classes=True)
    assert dataset.classes == ("0.5", "1")
    files = {split: [str(tmp_path / f"mine/{split}.csv")] for split in dataset.splits}
    earlier = dataset_source.upgraded({"files": files, "options": {"task": "classification"}})
    assert dataset_source.read(earlier)[0] == [dataset]


@pytest.mark.parametrize(
    ("task", "key"), [("classification", {"separator": "|"}), ("regression", {"as_classes": True})]
)
def test_a_key_of_another_task_is_refused(tmp_path, task, key):
    with pytest.raises(InputError, match=f"`{next(iter(key))}`.*Remove it"):
        resolve(tmp_path, task=task, path="a.csv", **key)


def test_the_data_command_describes_scores_and_label_sets(project):
    contents = {"sets": objects(SETS), "scores": objects([1, 2, 3, 6], "score")}
    for name, content in contents.items():
        write(project.folder / name, {f"{split}.jsonl": content for split in ("train", "dev", "test")})
    tasks = {"sets": "multilabel", "scores": "regression"}
    datasets = {name: {"task": task, "path": name, "as_published": True} for name, task in tasks.items()}
    experiments = {"e": {"stage": "embed", "params": {"encoder": "bert", "dataset": "sets"}}}
    write(project.folder, {"mine.yaml": json.dumps({"datasets": datasets, "experiments": experiments})})
    shown = project.sentlm("data", "mine.yaml").stdout
    assert "3 classes, with their counts in train: anger (2), fear (1), good cheer (3)" in shown
    assert "1.50 labels on average and 3 at most. Examples with none: 1" in shown
    assert "from 1 to 6, with mean 3 and standard deviation 1.871" in shown
