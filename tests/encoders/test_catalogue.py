"""Names, entries, and choices that an encoder cannot offer."""

import pytest
from pydantic import ValidationError

from sentlm.errors import InputError
from sentlm.stages.embed import Embed
from sentlm.stages.inputs.encoders import check_encoders
from sentlm.stages.pretrained import model_needs
from tests.encoders.helpers import Opener, catalogue_of, identity


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"modle": "x"}, "encoders.mine: unknown key 'modle'. Did you mean 'model'"),
        ({"model": "x", "lower_case": True}, "Did you mean 'lowercase'"),
        ({}, "say where the encoder comes from"),
        ({"model": "x", "function": "a:b"}, "one source"),
        ({"model": 3}, "encoders.mine.model: got 3"),
        ({"function": "encode"}, "write it as module:name"),
        ({"vectors": "v.npy"}, "'sentences' is required"),
        ({"stage": "simcs"}, "Did you mean 'simcse'"),
        ({"stage": "simcse", "params": {"encodr": "bert"}}, "mine.params.encodr: .*Did you mean 'encoder'"),
        ({"stage": "simcse", "params": {"encoder": "bert"}, "step": 250}, "keeps no step 250"),
        ({"stage": "simcse", "params": {"encoder": "mine"}}, "trained from itself"),
    ],
)
def test_a_bad_entry_is_refused_even_if_unused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        check_encoders(catalogue_of(tmp_path, mine=entry))


def test_an_entry_called_bert_is_a_circle_only_if_it_starts_from_bert(tmp_path):
    with pytest.raises(InputError, match="trained from itself"):
        check_encoders(catalogue_of(tmp_path, bert={"stage": "simcse"}))
    check_encoders(catalogue_of(tmp_path, bert={"stage": "discourse_encoder", "params": {"epochs": 2}}))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"encoder": "scibret"}, "Did you mean 'scibert'"),
        ({"encoder": "owner/" + "long" * 100}, "File name too long"),
        ({"encoder": "owner/\0"}, "model: got"),
        ({"pooling": "maen"}, "Did you mean 'mean'"),
        ({"layer": "lsat"}, "Did you mean 'last'"),
        ({"layer": 0.5}, "0 is the embedding layer.*from 0% to 100%"),
        ({"layer": "150%"}, "unknown layer"),
        ({"layer": -5}, "no layer -5"),
        ({"layer": -2, "pooling": "native"}, "only the last layer"),
        ({"dim": 33}, "dim is 33, and the vectors have 32"),
        ({"revision": "v2"}, "is a folder, so it has no revision"),
        ({"revision": "../x"}, "give a branch, tag or commit"),
        ({"encoder": "absent_module", "revision": 1}, "only a hub model or a trained encoder has revisions"),
        ({"layer": True}, "unknown layer"),
        ({"layer": 4}, "no layer 4. Its layers are 0, the embeddings, to 3"),
        ({"layer": "first", "pooling": "cls"}, "only the last layer"),
        ({"layer": "mean", "pooling": "cls"}, "only the last layer"),
        ({"encoder": "not/here/yet", "layer": "first", "pooling": "cls"}, "only the last layer"),
        ({"max_length": 49}, "at most 48 tokens"),
        ({"encoder": "absent_module"}, "unknown module 'no_such_module'"),
    ],
)
def test_a_choice_that_means_nothing(tmp_path, bert, monkeypatch, parameters, message):
    monkeypatch.syspath_prepend(tmp_path)
    catalogue = catalogue_of(tmp_path, absent_module={"function": "no_such_module:encode"})
    with pytest.raises((InputError, ValidationError), match=message):
        Opener(**{"encoder": str(bert)} | parameters).needs(catalogue)


@pytest.mark.parametrize("text", [{}, {"dataset": "nips", "task": "senteval/tree_depth"}])
def test_embed_takes_one_text(text):
    with pytest.raises(ValidationError, match="a `dataset` or a `task`"):
        Embed(encoder="bert", **text)


def test_an_absent_folder_is_missing_and_is_never_looked_for_on_the_hub(tmp_path):
    catalogue = catalogue_of(tmp_path, download=True, mine={"model": "./later"})
    assert f"no model folder at {tmp_path / 'later'}" in model_needs(catalogue, "mine")["model"].missing


def test_an_entry_takes_the_place_of_a_built_in_name_upstream_too(tmp_path, bert):
    catalogue = catalogue_of(tmp_path, multiberts_0={"model": str(bert)})
    needs = Opener(encoder="multiberts_simcse_0").needs(catalogue)
    assert needs["encoder_run"].encoder == "multiberts_0"
    assert needs["representation"].identity["layer"] == 3


def test_the_steps_of_one_run_are_different_encoders(tmp_path, bert):
    run = {"stage": "simcse", "params": {"encoder": str(bert), "save_steps": [1, 5]}}
    catalogue = catalogue_of(tmp_path, early=run | {"step": 1}, later=run | {"step": 5}, final=run)
    needs = [identity(Opener(encoder=name), catalogue)[1] for name in ("early", "later", "final")]
    assert len({repr(each) for each in needs}) == 3
    assert len({repr(each["encoder_run"]) for each in needs}) == 1
    assert [identity(Opener(encoder="early", revision=step), catalogue)[1] for step in (1, 5, "final")] == needs
