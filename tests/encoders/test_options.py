"""Prompts, layers by depth, `dim`, `standardize`, precision, and a model's own code."""

import threading

import numpy as np
import pydantic
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler, normalize
from transformers import AutoConfig, AutoModel, AutoTokenizer

from sentlm.encoders import encoder as encoder_module
from sentlm.encoders.encoder import SentenceEncoder
from sentlm.encoders.neural import NeuralEncoder
from sentlm.encoders.precision import choose_precision
from sentlm.encoders.shape import Shape, View, layer_number
from sentlm.encoders.standardizing import Standardizer
from sentlm.encoders.transformer import Transformer
from sentlm.encoders.vectors import Vectors
from sentlm.errors import InputError
from sentlm.runtime import BadDevice, Execution
from sentlm.stages.embed import Embed
from sentlm.stages.inputs.probe_tasks import task_input, task_sentences, task_training_sentences
from tests.encoders.helpers import (
    Opener,
    assert_close,
    catalogue_of,
    context_of,
    counting_sentences,
    directly,
    identity,
    make_sentences,
    opened,
    write_dataset,
)
from tests.encoders.published import edit
from tests.support import run_stage

SENTENCES = make_sentences(30, longest=12)
TRAIN = SENTENCES[:24]
CPU = torch.device("cpu")


@pytest.fixture
def mine(tmp_path, bert):
    return catalogue_of(
        tmp_path,
        datasets={"text": write_dataset(tmp_path / "text", SENTENCES)},
        tiny={"model": str(bert)},
        prompted={"model": str(bert), "prompt": "is it ", "passage_prompt": "we show "},
        half={"model": str(bert), "dtype": "bfloat16"},
    )


def vectors_in(artifact, sentences=SENTENCES):
    vectors = Vectors(artifact)
    return np.asarray(vectors.array[vectors.rows(sentences)])


def test_a_prompt_comes_before_each_sentence_and_is_recorded(mine, reference):
    run = run_stage(Embed(encoder="prompted", dataset="text"), mine)
    assert_close(vectors_in(run.artifact), directly(*reference, [f"is it {each}" for each in SENTENCES]))
    assert run.details["prompts"] == {"text": "is it "}
    assert identity(Opener(encoder="prompted"), mine) != identity(Opener(encoder="tiny"), mine)
    with pytest.raises(InputError, match="leaves none of the 4 tokens"):
        opened(mine, "prompted", max_length=4)


@pytest.mark.parametrize(
    ("layer", "of_6", "of_24"), [(-1, 6, 24), (-2, 5, 23), ("0%", 0, 0), ("25%", 2, 6), ("50%", 3, 12), ("100%", 6, 24)]
)
def test_models_of_different_depth_share_an_axis(layer, of_6, of_24):
    assert [layer_number(layer, "mean", Shape(width=8, layers=depth)) for depth in (6, 24)] == [of_6, of_24]


def test_other_names_of_one_representation_are_one_run(mine):
    same = [{"layer": -2}, {"layer": "66.7%"}, {"layer": 2, "dim": 32}, {"layer": 2, "standardize": False}]
    assert [identity(Opener(encoder="tiny", **each), mine) for each in same] == [
        identity(Opener(encoder="tiny", layer=2), mine)
    ] * 4


def test_dim_and_standardize_share_the_pass_and_see_only_the_training_split(mine, reference):
    choices = [{}, {"dim": 8, "normalize": True}, {"standardize": True, "layer": -2}]
    choices.append({"dim": 8, "standardize": True, "normalize": True})
    stages = [Opener(encoder="tiny", **choice).vectors(dataset="text") for choice in choices]
    assert len({stage.siblings() for stage in stages}) == 1
    assert len({repr(identity(stage, mine)) for stage in stages}) == 4
    runs = [(stage, context_of(stage, mine, f"run{number}")) for number, stage in enumerate(stages)]
    with counting_sentences(seen := []):
        Embed.run_together(runs)
    assert sum(seen) == len(SENTENCES)
    last, before = directly(*reference, SENTENCES), directly(*reference, SENTENCES, -2)
    expected = [last, normalize(last[:, :8]), StandardScaler().fit(before[: len(TRAIN)]).transform(before)]
    expected.append(normalize(StandardScaler().fit(last[: len(TRAIN), :8]).transform(last[:, :8])))
    for (_, context), vectors in zip(runs, expected, strict=True):
        np.testing.assert_allclose(vectors_in(context.artifact), vectors, atol=1e-4)


def test_a_probe_task_is_standardized_by_its_own_training_split(mine):
    task = "corpus/bigram_shift/text"
    location = task_input(mine, task).location
    train, every = list(set(task_training_sentences(location))), list(task_sentences(location))
    artifact = run_stage(Embed(encoder="tiny", task=task, standardize=True), mine).artifact
    assert_close(vectors_in(artifact, train).mean(axis=0), 0)
    assert_close(vectors_in(artifact, train).std(axis=0), 1)
    assert np.abs(vectors_in(artifact, every).mean(axis=0)).max() > 0.01


def test_an_open_encoder_is_standardized_by_what_its_stage_gives(mine, reference):
    stage = Opener(encoder="tiny", standardize=True)
    context = context_of(stage, mine, "run")
    vectors = directly(*reference, SENTENCES)
    expected = StandardScaler().fit(vectors[: len(TRAIN)]).transform(vectors)
    np.testing.assert_allclose(stage.open_encoder(context, train=lambda: TRAIN).encode(SENTENCES), expected, atol=1e-4)
    with pytest.raises(InputError, match="needs a training split"):
        stage.open_encoder(context)


def test_a_corpus_has_no_training_split_to_standardize_by(tmp_path, bert):
    (tmp_path / "lines.txt").write_text("\n".join(SENTENCES))
    catalogue = catalogue_of(tmp_path, datasets={"lines": {"task": "sentences", "path": "lines.txt"}})
    with pytest.raises(InputError, match="'lines' has no fixed one"):
        Embed(encoder=str(bert), dataset="lines", standardize=True).needs(catalogue)


@given(st.integers(0, 99), st.lists(st.integers(1, 19), max_size=4, unique=True))
def test_a_standardizer_fitted_in_pieces_equals_scikit_learns(seed, cuts):
    array = (391 + np.random.default_rng(seed).normal(size=(20, 4))).astype(np.float32)
    array[:, 0] = 391
    found = Standardizer.fit(np.split(array, sorted(cuts))).apply(array)
    assert_close(found, StandardScaler().fit_transform(array.astype(np.float64)))


@pytest.mark.parametrize("name", ["dim", "standardize", "revision"])
def test_a_stage_may_not_declare_a_parameter_of_the_encoder(name):
    with pytest.raises(InputError, match=rf"Mine declares `{name}`.*rename it"):
        pydantic.create_model("Mine", __base__=Opener, **{name: (int, 4)})


def test_half_precision_weights_are_in_the_id_and_the_result(mine, bert, reference):
    run = run_stage(Embed(encoder="half", dataset="text"), mine)
    assert {"dtype": "bfloat16", "precision": "bf16", "device": "cpu"}.items() <= run.details.items()
    assert identity(Opener(encoder="half"), mine) != identity(Opener(encoder="tiny"), mine)
    assert 1e-4 < np.abs(vectors_in(run.artifact) - directly(*reference, SENTENCES)).max() < 0.2


@pytest.mark.parametrize(("capability", "expected"), [((7, 0), "fp32"), ((8, 0), "tf32"), ((9, 0), "tf32")])
def test_the_profile_allows_a_precision_only_where_the_gpu_has_it(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_precision("tf32", torch.device("cuda"), torch.float32) == expected


@pytest.mark.parametrize(("allowed", "has_bf16"), [("fp32", True), ("tf32", True), ("bf16", False)])
def test_a_cpu_computes_in_float32_unless_it_has_bf16_and_may_use_it(mine, reference, monkeypatch, allowed, has_bf16):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    run = run_stage(Embed(encoder="tiny", dataset="text"), mine, execution=Execution(gpus=0, embed_precision=allowed))
    assert (run.details["device"], run.details["precision"]) == ("cpu", "fp32")
    assert_close(vectors_in(run.artifact), directly(*reference, SENTENCES))


def test_a_cpu_with_bf16_uses_it_if_the_profile_allows(tmp_path, bert, monkeypatch):
    """The layers are wide enough to be packed for oneDNN, where that is used. Any CPU can emulate bf16."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    config = AutoConfig.from_pretrained(bert, hidden_size=384, intermediate_size=384, initializer_range=0.02)
    torch.manual_seed(0)
    model, tokenizer = AutoModel.from_config(config).eval(), AutoTokenizer.from_pretrained(bert)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    network = Transformer(tmp_path, CPU, allowed_precision="bf16")
    encoder = SentenceEncoder(NeuralEncoder(network, 48, precision=network.precision), View(layer=3, pooling="mean"))
    assert network.precision == "bf16"
    assert 1e-4 < np.abs(encoder.encode(SENTENCES) - directly(model, tokenizer, SENTENCES)).max() < 0.05


@pytest.mark.parametrize(
    ("precision", "expected"), [("tf32", ("high", torch.float32)), ("bf16", ("highest", torch.bfloat16))]
)
def test_a_precision_holds_during_the_pass_and_not_after(bert, precision, expected):
    network, seen = Transformer(bert, CPU), []
    network.model.encoder.layer[0].intermediate.register_forward_hook(
        lambda module, _, output: seen.append((torch.get_float32_matmul_precision(), output.dtype))
    )
    encoder = SentenceEncoder(NeuralEncoder(network, 48, precision=precision), View(layer=3, pooling="mean"))
    assert encoder.encode(["a cat"]).dtype == np.float32
    assert (seen, torch.get_float32_matmul_precision()) == ([expected], "highest")


def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_cpu(mine, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(BadDevice):
        run_stage(Embed(encoder="tiny", dataset="text"), mine, execution=Execution(gpus=1))


def test_the_next_chunk_is_tokenised_during_the_forward_pass(bert, reference, monkeypatch):
    """Each side waits for the other to have started, so done in turn they would never finish."""
    monkeypatch.setattr(encoder_module, "CHUNK", 20)
    network, both = Transformer(bert, CPU), threading.Barrier(2, timeout=60)
    tokenize = network.tokenize

    def tokenize_during_a_pass(sentences, limit):
        if SENTENCES[-1] in sentences:
            both.wait()
        return tokenize(sentences, limit)

    def meet(*_):
        hook.remove()
        both.wait()

    network.tokenize, hook = tokenize_during_a_pass, network.model.register_forward_hook(meet)
    found = SentenceEncoder(NeuralEncoder(network, 48), View(layer=3, pooling="mean")).encode(SENTENCES)
    assert_close(found, directly(*reference, SENTENCES))


OWN_CODE = """
from transformers import BertConfig, BertModel

class DoublingConfig(BertConfig):
    model_type = "doubling"

class DoublingModel(BertModel):
    config_class = DoublingConfig

    def forward(self, input_ids, attention_mask):
        return (2 * super().forward(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state,)
"""


@pytest.mark.parametrize("where", ["beside it", "in another repository"])
def test_a_models_own_code_runs_only_when_trusted(hub, tmp_path, bert_copy, reference, monkeypatch, where):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / where))
    monkeypatch.syspath_prepend(tmp_path / where)
    hub.code, prefix = (bert_copy, "") if where == "beside it" else (tmp_path / "code", "owner/code--")
    hub.code.mkdir(exist_ok=True)
    (hub.code / "doubling.py").write_text(OWN_CODE)
    classes = {"AutoConfig": f"{prefix}doubling.DoublingConfig", "AutoModel": f"{prefix}doubling.DoublingModel"}
    edit(bert_copy / "config.json", model_type="doubling", auto_map=classes)
    trusted = {"model": "owner/tiny", "trust_remote_code": True}
    catalogue = catalogue_of(tmp_path, download=True, trusted=trusted)
    with pytest.raises(InputError, match="add `trust_remote_code: true`"):
        Opener(encoder="owner/tiny").needs(catalogue)
    needs = Opener(encoder="trusted").needs(catalogue)
    assert [name for name, _ in needs["encoder"].identity["code"]] == ["doubling.py"]
    hub.requests.clear()
    encoder = opened(catalogue, "trusted")
    assert_close(encoder.encode(SENTENCES) / 2, directly(*reference, SENTENCES))
    assert encoder.details["trust_remote_code"] is True
    assert hub.requests == []
