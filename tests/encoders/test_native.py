"""A sentence-transformers model runs as published, unless a pooling is named, which says what it leaves out."""

import json

import numpy as np
import pytest

from sentlm.encoders.vectors import Vectors
from sentlm.errors import InputError
from sentlm.stages.embed import Embed
from sentlm.stages.mteb import Mteb
from tests.encoders.helpers import (
    Opener,
    assert_close,
    catalogue_of,
    context_of,
    counting_sentences,
    identity,
    make_sentences,
    opened,
    write_dataset,
)
from tests.encoders.published import edit, publish, put_json
from tests.support import run_stage

SENTENCES = [*make_sentences(10), " The Cat ", "cat " * 80]
PROMPTS = {"task": "the first ", "query": "is it ", "document": "we show that "}


def warnings_of(folder, pooling="mean", roles=("text",), **entry):
    catalogue = catalogue_of(folder.parent, mine={"model": str(folder)} | entry)
    Opener(encoder="mine", pooling=pooling).encoder_needs(catalogue, roles)
    return " ".join(catalogue.warnings)


@pytest.mark.parametrize(
    ("pipeline", "pooling", "left_out"),
    [
        ({"dense": 8}, "mean", "its Dense module"),
        ({"pooling": "cls_token"}, "mean", "its own pooling (cls)"),
        ({"pooling": "cls_token"}, "cls", "its own pooling (cls)"),
        ({"prompts": PROMPTS, "default": "task"}, "mean", "its prompt 'the first '"),
    ],
)
def test_what_a_pooling_leaves_out_is_a_warning(bert_copy, pipeline, pooling, left_out):
    catalogue = catalogue_of(publish(bert_copy, **pipeline).parent)
    Opener(encoder="copy", pooling=pooling).needs(catalogue)
    [warning] = catalogue.warnings
    assert f"does not apply {left_out}. Leave `pooling` out" in warning
    assert warnings_of(bert_copy, "native") == warnings_of(bert_copy, pooling, ignore_pipeline=True) == ""


def test_what_was_plainly_chosen_is_no_warning(bert_copy):
    publish(bert_copy, prompts=PROMPTS)
    assert warnings_of(bert_copy) == warnings_of(bert_copy, "max") == ""
    assert "'is it ' or its prompt 'we show that '" in warnings_of(bert_copy, roles=("query", "passage"))
    assert warnings_of(bert_copy, roles=("query", "passage"), prompt="") == ""
    assert warnings_of(publish(bert_copy, pooling="cls_token"), "cls_before_pooler") == ""


@pytest.mark.parametrize(
    "pipeline",
    [
        {"dense": 8, "prompts": PROMPTS, "default": "task"},
        {"pooling": "weightedmean_tokens", "prompts": PROMPTS, "default": "task", "include_prompt": False},
        None,
    ],
)
def test_native_equals_sentence_transformers(catalogue, bert_copy, library, pipeline):
    model = library(str(publish(bert_copy, **pipeline) if pipeline else bert_copy), device="cpu")
    encoder = opened(catalogue, bert_copy, pooling="native")
    assert_close(encoder.encode(SENTENCES), model.encode(SENTENCES))
    assert encoder.truncated == 1


@pytest.mark.parametrize(
    "pipeline",
    [
        {"dense": 8},
        {"pooling": "cls_token"},
        {"pooling": "weightedmean_tokens"},
        {"prompts": PROMPTS, "default": "task"},
    ],
    ids=str,
)
def test_with_no_pooling_a_model_runs_as_published(catalogue, bert_copy, library, pipeline):
    model = library(str(publish(bert_copy, **pipeline)), device="cpu")
    assert_close(opened(catalogue, bert_copy).encode(SENTENCES), model.encode(SENTENCES))
    assert catalogue.warnings == []


def test_with_no_pooling_an_entrys_prompt_stays_out_of_a_mean_that_excludes_it(tmp_path, bert_copy, library):
    model = library(str(publish(bert_copy, include_prompt=False)), device="cpu")
    found = opened(catalogue_of(tmp_path, mine={"model": "copy", "prompt": "a dog "}), "mine").encode(SENTENCES)
    assert_close(found, model.encode(SENTENCES, prompt="a dog "))


def test_with_no_pooling_a_model_keeps_the_width_that_it_was_saved_with(catalogue, bert_copy, library):
    edit(publish(bert_copy) / "config_sentence_transformers.json", truncate_dim=8)
    expected = library(str(bert_copy), device="cpu").encode(SENTENCES)
    assert expected.shape[1] == Opener(encoder="copy").vector_width(catalogue) == 8
    assert_close(opened(catalogue, bert_copy).encode(SENTENCES), expected)


def test_with_no_pooling_queries_and_passages_get_the_models_prompts(catalogue, bert_copy, library):
    class Searcher(Opener):
        def needs(self, catalogue):
            return self.encoder_needs(catalogue, ("query", "passage"))

    model = library(str(publish(bert_copy, prompts=PROMPTS)), device="cpu")
    encoder = run_stage(Searcher(encoder="copy"), catalogue).metrics["encoder"]
    assert_close(encoder.encode(SENTENCES, "query"), model.encode_query(SENTENCES))
    assert_close(encoder.encode(SENTENCES, "passage"), model.encode_document(SENTENCES))


@pytest.mark.parametrize(
    ("pipeline", "entry", "pooling"),
    [
        (None, {}, "mean"),
        ({}, {}, "mean"),
        ({"prompts": PROMPTS}, {}, "mean"),
        ({"prompts": PROMPTS, "default": "task"}, {"prompt": "a dog "}, "mean"),
        ({"dense": 8}, {"ignore_pipeline": True}, "mean"),
        ({"dense": 8}, {}, "native"),
    ],
    ids=str,
)
def test_no_pooling_is_the_same_run_as_the_one_that_it_stands_for(tmp_path, bert_copy, pipeline, entry, pooling):
    if pipeline is not None:
        publish(bert_copy, **pipeline)
    catalogue = catalogue_of(tmp_path, mine={"model": "copy"} | entry)
    assert identity(Opener(encoder="mine"), catalogue) == identity(Opener(encoder="mine", pooling=pooling), catalogue)


def test_with_no_pooling_a_model_with_a_chat_template_is_left_to_sentence_transformers(catalogue, bert_copy):
    edit(publish(bert_copy) / "sentence_bert_config.json", modality_config={"text": {}, "message": {}})
    assert Opener(encoder="copy").needs(catalogue)["representation"].identity["pooling"] == "native"


def test_with_no_pooling_a_model_that_lacks_its_modules_is_missing(catalogue, bert_copy):
    (publish(bert_copy, pooling="cls_token") / "1_Pooling/config.json").unlink()
    assert "1_Pooling/config.json" in Opener(encoder="copy").needs(catalogue)["native_modules"].missing


def test_an_inner_layer_of_a_model_with_its_own_pipeline_needs_a_pooling(catalogue, bert_copy):
    publish(bert_copy, dense=8)
    with pytest.raises(InputError, match=r"reads only its last layer, not layer 1\. Name a `pooling`"):
        Opener(encoder="copy", layer=1).needs(catalogue)


@pytest.mark.parametrize("name", ["simcse", "princeton-nlp/sup-simcse-bert-base-uncased", "multiberts_simcse_0"])
def test_with_no_pooling_simcse_gives_the_vector_that_was_trained(catalogue, name):
    assert Opener(encoder=name).needs(catalogue)["representation"].identity["pooling"] == "cls"


def test_a_model_that_sentence_transformers_feeds_otherwise_is_run_whole(catalogue, bert_copy, library):
    edit(publish(bert_copy, dense=8) / "tokenizer_config.json", truncation_side="left")
    sentences = [*SENTENCES, "dog " * 60 + "cat " * 60]
    found = opened(catalogue, bert_copy, pooling="native").encode(sentences)
    assert_close(found, library(str(bert_copy), device="cpu").encode(sentences))


def test_an_entrys_prompt_and_dim_apply_to_native(tmp_path, bert_copy, library):
    model = library(str(publish(bert_copy, dense=8, prompts=PROMPTS, default="task")), device="cpu")
    catalogue = catalogue_of(tmp_path, mine={"model": "copy", "prompt": "a dog "})
    found = opened(catalogue, "mine", pooling="native", dim=4).encode(SENTENCES)
    assert_close(found, model.encode(SENTENCES, prompt="a dog ", truncate_dim=4))
    with pytest.raises(InputError, match="the vectors have 8"):
        Opener(encoder="mine", pooling="native", dim=9).needs(catalogue)


@pytest.mark.parametrize(("default", "passes"), [(None, 1), ("task", 2)])
def test_native_shares_the_pass_of_poolings_that_read_the_same_text(tmp_path, bert_copy, library, default, passes):
    model = library(str(publish(bert_copy, dense=8, prompts=PROMPTS, default=default)), device="cpu")
    catalogue = catalogue_of(tmp_path, datasets={"text": write_dataset(tmp_path / "text", SENTENCES)})
    stages = [Embed(encoder="copy", dataset="text", pooling=each) for each in ("mean", "native", "last_token")]
    opened(catalogue, "copy", pooling="native")  # loading tries a sentence of its own
    runs = [(stage, context_of(stage, catalogue, stage.pooling)) for stage in stages]
    with counting_sentences(seen := []):
        metrics = Embed.run_together(runs)
    assert sum(seen) == passes * len(SENTENCES)
    assert [each["width"] for each in metrics] == [32, 8, 32]
    assert stages[1].artifact_bytes(catalogue) == len(SENTENCES) * (4 * 8 + 24)
    vectors = Vectors(runs[1][1].artifact)
    assert_close(np.asarray(vectors.array[vectors.rows(SENTENCES[:10])]), model.encode(SENTENCES[:10]))


def test_the_modules_are_in_the_id_of_native_alone(tmp_path, bert_copy, library):
    def ids(width):
        publish(bert_copy, dense=width)
        return [identity(Opener(encoder="copy", pooling=each), catalogue_of(tmp_path)) for each in ("mean", "native")]

    narrow, wide = ids(8), ids(16)
    assert narrow[0] == wide[0]
    assert narrow[1] != wide[1]


@pytest.mark.parametrize("choice", [{}, {"pooling": "native"}], ids=str)
def test_a_module_of_the_models_own_is_refused_when_planning(catalogue, bert_copy, choice):
    put_json(bert_copy / "modules.json", [{"path": "", "type": "custom_st.Transformer"}])
    with pytest.raises(InputError, match="trust_remote_code: true"):
        Opener(encoder="copy", **choice).needs(catalogue)


def test_mteb_refuses_to_rank_by_cosine_for_a_model_that_is_published_for_the_dot_product(catalogue, bert_copy):
    edit(publish(bert_copy) / "config_sentence_transformers.json", similarity_fn_name="dot")
    assert Mteb(encoder="copy", task="SciFact").needs(catalogue)  # it ends with Normalize, so both rank alike
    put_json(bert_copy / "modules.json", json.loads((bert_copy / "modules.json").read_text())[:-1])
    catalogue = catalogue_of(bert_copy.parent)
    with pytest.raises(InputError, match=r"published for the similarity 'dot'.*`pooling: native`"):
        Mteb(encoder="copy", task="SciFact").needs(catalogue)
    assert Mteb(encoder="copy", task="SciFact", pooling="mean").needs(catalogue)
    assert Mteb(encoder="copy", task="Banking77Classification").needs(catalogue)
