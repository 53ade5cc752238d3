"""Whatever happens to a file, a reader gives sound records or a clear error."""

import io
import math

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentlm.data.datasets import dataset_source, layouts
from sentlm.errors import InputError
from tests.data.samples import EXPECTED, FILES, jsonl

JUNK = [
    *b'" \t \n \r , ; { } [ ] \\ \0 \xff \xc3 \x81 - 0 ###'.split(b" "),
    b" ",
    b"<eos>",
    b"null",
    b"\\ud800",
    b"1e999",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 0, 1, 5, 40, 10_000]), st.sampled_from([b"", *JUNK])),
    min_size=1,
    max_size=4,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("It ran. It fell."),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("text"), inner),
    max_leaves=5,
)
SHAPES = [
    ("ordering", ["sentences", "split"]),
    ("ordering", ["orig_sents", "shuf_sents"]),
    ("ordering", ["sentence1", "sentence2"]),
    ("ordering", ["text", "doc", "position"]),
    ("labelling", ["sentences", "labels"]),
    ("labelling", ["s1", "s2", "label1", "label2"]),
    ("labelling", ["text", "label", "doc"]),
    ("classification", ["text", "label"]),
    ("classification", ["sentences", "label"]),
    ("nli", ["premise", "hypothesis", "label"]),
    ("multilabel", ["text", "labels"]),
    ("multilabel", ["text", "anger", "fear"]),
    ("regression", ["text", "score"]),
    ("regression", ["sentence1", "sentence2", "score"]),
]


def parquet():
    stream = io.BytesIO()
    rows = [{"sentences": story, "labels": labels} for story, labels in EXPECTED["labelling"]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream)
    return stream.getvalue()


CLEAN = {name: (task, ending, text.encode()) for name, (_, task, ending, text) in FILES.items()} | {
    "parquet": ("labelling", ".parquet", parquet()),
    "utf-16": ("ordering", ".txt", FILES["eos"][3].encode("utf-16")),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def sound_or_refused(path, content, **options):
    path.write_bytes(content)
    files = {split: [str(path)] for split in ("train", "dev", "test")}
    try:
        [dataset], _ = dataset_source.read({"options": options | {"as_published": True}, "files": files})
    except InputError as error:
        assert str(error).startswith(str(path))
        return
    assert dataset_source.decode(dataset_source.encode(dataset), dataset.counts) == dataset
    for example in dataset.splits["test"]:
        count = len(example.sentences)
        assert all(sentence and sentence == " ".join(sentence.split()) for sentence in example.sentences)
        assert len(example.labels) == {"ordering": 0, "labelling": count}.get(dataset.task, 1)
        assert count >= (2 if dataset.task in ("ordering", "nli", "pair_regression") else 1)
        if dataset.task.endswith("regression"):
            assert math.isfinite(example.labels[0])
        else:
            labels = example.labels[0] if dataset.task == "multilabel" else example.labels
            assert all(0 <= label < len(dataset.classes) for label in labels)


@pytest.mark.parametrize("name", CLEAN)
@settings(max_examples=25)
@given(edits=EDITS)
def test_damaged_bytes(folder, name, edits):
    task, ending, content = CLEAN[name]
    for share, removed, inserted in edits:
        at = int(share * len(content))
        content = content[:at] + inserted + content[at + removed :]
    sound_or_refused(folder / f"data{ending}", content, task=task)


@pytest.mark.parametrize(("task", "keys"), SHAPES)
@settings(max_examples=25)
@given(data=st.data())
def test_values_of_the_wrong_type(folder, task, keys, data):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(keys, VALUES)), min_size=1, max_size=2))
    sound_or_refused(folder / "data.jsonl", jsonl(rows).encode(), task=task)


@pytest.mark.parametrize("layout", layouts.READERS)
def test_any_file_under_the_wrong_layout(folder, layout):
    for task, ending, content in CLEAN.values():
        sound_or_refused(folder / f"data{ending}", content, task=task, layout=layout)
