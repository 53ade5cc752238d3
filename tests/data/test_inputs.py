"""The files of an `Input`, and the locations in the manifests of earlier releases."""

import pytest

from sentlm.stages.inputs.corpora import corpus_input
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.probe_tasks import task_input
from sentlm.sweep.catalogue import Input
from tests.data.samples import catalogue_of, write


def digested_in_needs(catalogue, path):
    return Input(catalogue.digest(path))


def built_once(catalogue, path):
    return catalogue.once(path, lambda: Input(catalogue.digest(path)))


def digested_once(catalogue, path):
    return Input(catalogue.once(path, lambda: catalogue.digest(path)[:6]))


def built_once_among_others(catalogue, path):
    return catalogue.once(path, lambda: {"text": Input(catalogue.digest(path))})["text"]


def built_from_another(catalogue, path):
    return Input([built_once(catalogue, path).identity, "lower case"])


@pytest.mark.parametrize(
    "build", [digested_in_needs, built_once, digested_once, built_once_among_others, built_from_another]
)
def test_each_run_of_a_users_stage_has_the_file_that_it_digested_and_no_other(tmp_path, build):
    write(tmp_path, {"a": "one", "b": "two"})
    catalogue = catalogue_of(tmp_path)
    for path in (tmp_path / name for name in "abab"):
        needs = catalogue.noting_files(lambda catalogue, path=path: {"text": build(catalogue, path)})
        assert list(needs["text"].files) == [str(path)]


def test_a_task_has_the_files_of_the_corpus_that_it_is_built_from(tmp_path):
    write(tmp_path, {"a.txt": "".join(f"This is sentence number {number} of the text .\n" for number in range(200))})
    catalogue = catalogue_of(tmp_path, mine={"task": "sentences", "path": "a.txt"})
    files = corpus_input(catalogue, "mine", "sentences").files
    assert list(files) == [str(tmp_path / "a.txt")]
    assert task_input(catalogue, "corpus/bigram_shift/mine@20").files == files


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("name records copy counts source", "dataset"),
        ("task column layout paths files", "corpus"),
        ("files digests name limit", "official task"),
        ("kind form dataset", "derived task"),
        ("hub", "mteb copy"),
        ("files digests unscored", "mteb files"),
        ("folder files lowercase origin", "model"),
        ("part loader", "trained"),
        ("function params base", "function"),
        ("vectors sentences files", "vectors"),
    ],
)
def test_a_location_of_an_earlier_release_has_a_type(keys, expected):
    assert type_of(dict.fromkeys(keys.split())) == expected
