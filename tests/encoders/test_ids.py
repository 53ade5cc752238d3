"""Ids of runs that read an encoder. Stores hold them for good, so they must never change by accident."""

import json

import pytest

from sentlm.api.planning import load_profile, make_plan
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store
from tests.encoders.helpers import write_dataset


@pytest.fixture
def ids(project):
    """Planning loads no model, so fixed bytes stand for one: real weights would differ between versions of torch."""
    config = {"model_type": "bert", "hidden_size": 8, "num_hidden_layers": 12, "max_position_embeddings": 64}
    project.write("model/config.json", json.dumps(config))
    project.write("model/vocab.txt", "[PAD]\n[UNK]\n")
    project.write("model/model.safetensors", "weights")
    text = write_dataset(project.folder / "text", [f"Sentence {number}." for number in range(12)])

    def plan(**axes):
        grid = {"encoder": ["./model"], "dataset": ["text"]} | axes
        sweep = {"datasets": {"text": text}, "experiments": {"e": {"stage": "sentence_model", "grid": grid}}}
        loaded = sweep_file.load(str(project.write("sweep.yaml", sweep)))
        return make_plan(loaded, Store(project.store), None, load_profile(None)).manifest.runs

    return plan


def test_the_id_of_an_embed_run_is_pinned(ids):
    assert [run_id for run_id, (block, _) in ids().items() if block.stage == "embed"] == ["d05ff02ad04cea71"]


def test_last_and_its_number_are_one_run(ids):
    assert ids(layer=["last", 12], max_length=[None, 64]).keys() == ids().keys()


def test_adding_a_pooling_changes_no_other_id(ids):
    before, after = (set(ids(layer=["first", "last"], pooling=poolings)) for poolings in (["mean"], ["max", "mean"]))
    assert (len(before), len(after), before < after) == (4, 8, True)
