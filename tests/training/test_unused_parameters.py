"""A parameter that a run would ignore is refused when the sweep is planned, even while the data is absent."""

import pytest

from sentlm.errors import InputError
from sentlm.stages.decoder import Decoder
from sentlm.stages.probe import Probe
from sentlm.stages.sentence_model import SentenceModel
from sentlm.stages.token_model import TokenModel
from tests.encoders.published import edit
from tests.tiny import tiny_bert


def assert_refused(stage, catalogue, name):
    with pytest.raises(InputError, match=f"`{name}` has no effect.*Leave it out") as refusal:
        stage.needs(catalogue)
    assert refusal.value.parameter == name


@pytest.mark.parametrize(
    ("change", "ignored_by", "used_by"),
    [
        ({"folds": 5}, "senteval/tree_depth", "transfer/MR"),
        ({"folds": 5}, "corpus/labels/csabstruct", "transfer/TREC"),
        ({"folds": 5}, "corpus/BSO/nips", "transfer/MRPC"),
        ({"hidden": 50}, "senteval/word_content", "senteval/tree_depth"),
        ({"hidden": 50}, "transfer/STSBenchmark", "corpus/labels/csabstruct"),
        ({"hidden": 0}, "transfer/STS12", "senteval/word_content"),
        ({"dropout": 0.1}, "senteval/tree_depth", "discoeval/DC/chat"),
        ({"dropout": 0.1}, "corpus/BSO/nips", "corpus/DC/nips"),
        ({"seed": 0}, "transfer/STS12", "transfer/STSBenchmark"),
    ],
    ids=str,
)
def test_probe(catalogue, change, ignored_by, used_by):
    assert_refused(Probe(encoder="bert", task=ignored_by, **change), catalogue, *change)
    assert Probe(encoder="bert", task=ignored_by).needs(catalogue)
    assert Probe(encoder="bert", task=used_by, **change).needs(catalogue)


def test_a_probes_dropout_needs_hidden_units(catalogue):
    assert_refused(Probe(encoder="bert", task="discoeval/DC/chat", hidden=0, dropout=0.1), catalogue, "dropout")
    assert Probe(encoder="bert", task="senteval/tree_depth", hidden=50, dropout=0.1).needs(catalogue)


@pytest.mark.parametrize("kind", [SentenceModel, TokenModel])
@pytest.mark.parametrize(
    ("change", "ignored_by", "used_by"),
    [
        ({"ordering_accuracy": "documents"}, "csabstruct", "nips"),
        ({"eval_seed": None}, "anli", "nips"),
        ({"segments": False}, "nips", "anli"),
    ],
    ids=str,
)
def test_downstream(catalogue, kind, change, ignored_by, used_by):
    assert kind(encoder="bert", dataset=ignored_by).needs(catalogue)
    assert_refused(kind(encoder="bert", dataset=ignored_by, **change), catalogue, *change)
    assert kind(encoder="bert", dataset=used_by, **change).needs(catalogue)


def test_the_token_model_refuses_what_its_encoder_lacks(catalogue, tmp_path):
    folder = tiny_bert(tmp_path / "short", positions=48)
    edit(folder / "config.json", type_vocab_size=1)
    assert TokenModel(encoder=str(folder), dataset="anli").needs(catalogue)
    assert_refused(TokenModel(encoder=str(folder), dataset="anli", segments=False), catalogue, "segments")
    with pytest.raises(InputError, match="reads at most 48 tokens"):
        TokenModel(encoder=str(folder), dataset="anli", max_length=64).needs(catalogue)


def test_decoder(catalogue):
    assert_refused(Decoder(encoder="bert", bertscore_model=None, bertscore_layer=9), catalogue, "bertscore_layer")


def test_a_sweep_is_refused_at_the_line_of_the_parameter(project):
    grid = "      encoder: [bert]\n      task: [senteval/tree_depth]\n      folds: [10, 5]\n"
    project.write("sweep.yaml", f"experiments:\n  e:\n    stage: probe\n    grid:\n{grid}")
    message = " ".join(project.sentlm("plan", "sweep.yaml", status=2).stderr.split())
    assert "sweep.yaml:7: experiments.e.grid.folds" in message
    assert "senteval/tree_depth is not cross-validated" in message
