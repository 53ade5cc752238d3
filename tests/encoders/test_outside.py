"""Encoders that are a Python function, or vectors computed elsewhere."""

import json
import sys

import numpy as np
import pytest

from sentlm.errors import InputError
from tests.encoders.helpers import Opener, catalogue_of, identity, make_sentences, opened, write_dataset

SENTENCES = [*make_sentences(11), 'A "café" costs 3 €.']
OWN = """
def lengths(sentences, scale=1):
    return [[scale * len(each), each.count(" ")] for each in sentences]
def one_row(sentences): return [[1.0, 2.0]]
def flat(sentences): return [1.0 for each in sentences]
def ragged(sentences): return [[1.0] * len(each) for each in sentences]
def not_finite(sentences): return [[float("nan") if each == "dog" else 1.0] for each in sentences]
"""


def lengths(sentences):
    return np.array([[len(each), each.count(" ")] for each in sentences], np.float32)


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_encoders.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda name, **entry: catalogue_of(tmp_path, mine={"function": f"own_encoders:{name}"} | entry)
    sys.modules.pop("own_encoders", None)


def test_a_function_is_imported_only_when_it_runs(own):
    catalogue = own("lengths", params={"scale": 2})
    assert Opener(encoder="mine").needs(catalogue)["encoder"].code == ("own_encoders:lengths",)
    assert "own_encoders" not in sys.modules
    encoder = opened(catalogue, "mine")
    assert encoder.width == 2
    np.testing.assert_array_equal(encoder.encode(SENTENCES * 2), lengths(SENTENCES * 2) * [2, 1])


def test_a_function_s_name_parameters_and_version_make_its_id(own):
    forms = [own("lengths"), own("flat"), own("lengths", version=2), own("lengths", params={"scale": 2})]
    assert len({repr(identity(Opener(encoder="mine"), each)) for each in forms}) == 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("one_row", r"returned shape \(1, 2\) for 2 sentences"),
        ("flat", "Return one row a sentence"),
        ("ragged", "not a table of numbers"),
        ("not_finite", "NaN or infinity for 'dog'"),
        ("lenghts", "Did you mean 'lengths'"),
    ],
)
def test_a_function_that_misbehaves(own, name, message):
    with pytest.raises(InputError, match=message):
        opened(own(name), "mine").encode(["a cat", "dog"])


@pytest.mark.parametrize("choice", [{"layer": "first"}, {"pooling": "max"}, {"max_length": 10}])
def test_a_function_has_no_layer_or_pooling(own, choice):
    with pytest.raises(InputError, match="one vector a sentence"):
        Opener(encoder="mine", **choice).needs(own("lengths"))


def stored(folder, array, lines):
    np.save(folder / "v.npy", array)
    (folder / "s.txt").write_text("\r\n".join(lines), encoding="utf-16")
    return catalogue_of(folder, mine={"vectors": "v.npy", "sentences": "s.txt"})


def test_stored_vectors_are_found_by_their_sentence(tmp_path):
    encoder = opened(stored(tmp_path, lengths(SENTENCES).astype(np.float16), SENTENCES), "mine")
    np.testing.assert_array_equal(encoder.encode(SENTENCES[::-1]), lengths(SENTENCES[::-1]))
    with pytest.raises(InputError, match=r"no vector for the sentence 'new'.*sentlm sentences"):
        encoder.encode(["new"])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 4)), "has 3 rows, and .* has 2 sentences"),
        (np.ones(2), r"of shape \(2,\)"),
        (np.array([[{}], [{}]]), "not a whole .npy file"),
    ],
)
def test_stored_vectors_that_do_not_fit_are_refused_when_planning(tmp_path, array, message):
    with pytest.raises(InputError, match=message):
        Opener(encoder="mine").needs(stored(tmp_path, array, ["a", "b"]))


@pytest.mark.slow
def test_export_embed_elsewhere_and_run(project):
    sweep = {
        "encoders": {"elsewhere": {"vectors": "v.npy", "sentences": "list.jsonl"}, "here": {"function": "own:lengths"}},
        "datasets": {"text": write_dataset(project.folder / "text", SENTENCES)},
        "experiments": {"e": {"stage": "embed", "grid": {"encoder": ["elsewhere", "here"], "dataset": ["text"]}}},
    }
    project.write("own.py", OWN)
    project.write("sweep.yaml", sweep)
    project.sentlm("sentences", "sweep.yaml", "--out", "list.jsonl")
    listed = [json.loads(line)["text"] for line in (project.folder / "list.jsonl").read_text().splitlines()]
    assert listed == SENTENCES
    np.save(project.folder / "v.npy", lengths(listed))
    project.sentlm("run", "sweep.yaml", "--workers", 1)

    from sentlm.encoders.vectors import Vectors

    results = project.results("sweep.yaml")
    assert len(results) == 2
    for result in results:
        vectors = Vectors(project.store / "artifacts" / result["id"])
        np.testing.assert_array_equal(vectors.array[vectors.rows(SENTENCES)], lengths(SENTENCES))
