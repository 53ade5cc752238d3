"""The command that exports a sweep's sentences."""

import json

import pytest

from sentlm.cli.commands.sentences import sentences
from sentlm.errors import InputError
from tests.encoders.helpers import make_sentences, write_dataset

ONE, TWO = make_sentences(12), make_sentences(12, seed=1)


@pytest.fixture
def export(project, capsys):
    project.write("books.txt", "\n".join(f"Line {number}." for number in range(30)))
    decoder = {"encoder": "c", "model": "./absent", "dataset": "books", "sentences": 5, "held_out": 2}
    sweep = {
        "encoders": {name: {"vectors": f"{name}.npy", "sentences": f"{name}.jsonl"} for name in "abc"},
        "datasets": {
            "one": write_dataset(project.folder / "one", ONE),
            "two": write_dataset(project.folder / "two", [*TWO, *ONE[:3]]),
            "books": {"task": "sentences", "path": "books.txt"},
        },
        "experiments": {
            "x": {"stage": "sentence_model", "grid": {"encoder": ["a"], "dataset": ["one", "two", "rocstories"]}},
            "y": {"stage": "embed", "params": {"encoder": "b", "dataset": "one"}},
            "z": {"stage": "decoder", "params": decoder | {"bertscore_model": None}},
        },
    }
    path = str(project.write("sweep.yaml", sweep))

    def run(**options):
        sentences(path, store=project.store, **options)
        printed = capsys.readouterr()
        return [json.loads(line)["text"] for line in printed.out.splitlines()], printed.err

    return run


def test_each_sentence_is_listed_once_and_missing_data_is_named(export):
    listed, warnings = export(encoder="a")
    assert sorted(listed) == sorted({*ONE, *TWO})
    assert "left out of the list: dataset rocstories" in warnings
    assert export(encoder="b")[0] == ONE


def test_a_decoder_lists_only_its_sample(export):
    assert len(set(export(encoder="c")[0])) == 5 + 2 + 2


def test_another_list_is_never_overwritten(export, tmp_path):
    out = tmp_path / "list.jsonl"
    for _ in range(2):
        export(encoder="b", out=out)
    before = out.read_bytes()
    with pytest.raises(InputError, match="holds another list"):
        export(out=out)
    assert out.read_bytes() == before
    assert not list(tmp_path.glob("*.tmp"))


@pytest.mark.parametrize(("out", "message"), [("list.txt", "Name it list.jsonl"), ("no/list.jsonl", "cannot write")])
def test_a_bad_place_for_the_list(export, tmp_path, out, message):
    with pytest.raises(InputError, match=message):
        export(out=tmp_path / out)
