import itertools
import json
import math
import os
import shutil

import pytest
import torch
from scipy.stats import spearmanr
from transformers import AutoConfig, AutoModel, AutoTokenizer

from sentlm.data.corpora.triples import read_scored_pairs, read_triples
from sentlm.encoders.loading import load_model, load_tokenizer, pooler_fault
from sentlm.errors import InputError
from sentlm.models.contrastive import ContrastiveEncoder, collate
from sentlm.runtime import Execution, Interrupted
from sentlm.stages.embed import Embed
from sentlm.training.batches import Sampler
from tests.support import run_stage
from tests.tiny import save_model, tiny_bert
from tests.trained import small


def pooled(model, tokenizer, sentence):
    return model(**tokenizer(sentence, return_tensors="pt")).pooler_output[0].detach()


def sts_of(folder, workspace):
    """With nothing of sentlm's but the reader."""
    model, tokenizer = AutoModel.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
    pairs = read_scored_pairs([workspace / "pairs.jsonl"])
    cosines = [
        torch.cosine_similarity(pooled(model, tokenizer, one), pooled(model, tokenizer, other), dim=0).item()
        for one, other, _ in pairs
    ]
    return 100 * spearmanr(cosines, [score for *_, score in pairs]).statistic


def test_the_loss_is_equation_5_of_the_paper(tmp_path, workspace):
    folder = tiny_bert(tmp_path / "bert", words=small.WORDS, initializer_range=0.5)
    model, tokenizer = ContrastiveEncoder(load_model(folder), 0.05).eval(), load_tokenizer(folder)
    triples = read_triples([workspace / "triples.csv"])[0][:5]
    vectors = [[pooled(model.bert, tokenizer, each) for each in triple] for triple in triples]

    def weight(one, other):
        return math.exp(torch.cosine_similarity(one, other, dim=0).item() / 0.05)

    expected = sum(
        -math.log(weight(premise, entailed) / sum(weight(premise, p) + weight(premise, n) for _, p, n in vectors))
        for premise, entailed, _ in vectors
    )
    [share] = Sampler(5, 5, 0, rank=0, processes=1, pieces=1).shares(0)
    assert abs(expected - 5 * math.log(10)) > 0.1  # not the loss of vectors that are all alike
    assert model(**collate(triples, tokenizer, 32, share).inputs).item() == pytest.approx(expected, rel=1e-4)


def test_final_is_the_best_checkpoint_and_steps_are_kept(toy, workspace):
    stage = small.simcse(epochs=12, lr=5e-3, dropout=0.0, save_steps=[8, 4], validate_every=4)
    run = run_stage(stage, toy)
    assert stage.artifact_bytes(toy) == pytest.approx(small.size_of(run.artifact), rel=0.02)
    curve = run.details["dev_curve"]
    assert run.metrics["dev_spearman"] == curve[str(run.details["best_step"])] > curve["0"] + 20
    assert sorted(path.name for path in run.artifact.iterdir()) == ["final", "step-4", "step-8"]
    assert sts_of(run.artifact / "final", workspace) == pytest.approx(run.metrics["dev_spearman"], abs=0.3)
    assert sts_of(run.artifact / "step-8", workspace) == pytest.approx(curve["8"], abs=0.3)
    assert curve["8"] != pytest.approx(curve["4"], abs=0.6)
    os.umask(umask := os.umask(0))
    assert {path.stat().st_mode & 0o777 for path in run.artifact.glob("*/*")} == {0o666 & ~umask}
    assert json.loads((run.artifact / "final/tokenizer.json").read_text())["truncation"] is None


def test_an_interrupted_run_ends_with_the_same_files(toy, tmp_path):
    stage = small.simcse(epochs=2, save_steps=[2, 9])
    undisturbed, calls = run_stage(stage, toy), itertools.count(1)
    with pytest.raises(Interrupted):
        run_stage(stage, toy, checkpoints=tmp_path / "first", should_stop=lambda: next(calls) >= 6)
    resumed = run_stage(stage, toy, earlier_checkpoints=[tmp_path / "first"])
    assert resumed.details.pop("resumed_at") == 6
    assert resumed.details == undisturbed.details
    for part in ("final", "step-2", "step-9"):
        one, other = (run.artifact / part / "model.safetensors" for run in (resumed, undisturbed))
        assert one.read_bytes() == other.read_bytes()


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta", "camembert", "mpnet", "albert"])
def test_other_families_train_from_a_checkpoint_without_a_pooler(make_catalogue, workspace, tmp_path, family):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(family, vocab_size=200, pad_token_id=0, **sizes)
    shutil.copytree(workspace / "bert", tmp_path / "base")
    save_model(AutoModel.from_config(config, add_pooling_layer=False), tmp_path / "base")
    catalogue = make_catalogue(encoders={"tiny": {"model": str(tmp_path / "base")}})
    trained = load_model(run_stage(small.simcse(max_steps=2, dropout=0.0), catalogue).artifact / "final")
    assert (trained.config.model_type, pooler_fault(trained)) == (family, None)


@pytest.mark.parametrize("lowercase", [None, True])
def test_the_trained_encoder_treats_case_as_its_base_did(make_catalogue, tmp_path, lowercase):
    base = {"model": str(tiny_bert(tmp_path / "cased", cased=True)), "lowercase": lowercase}
    run = run_stage(small.simcse(max_steps=1), make_catalogue(encoders={"tiny": base}))
    tokenizer = load_tokenizer(run.artifact / "final")
    assert tokenizer.tokenize("Q") == ["q" if lowercase else "Q"]
    assert tokenizer.model_max_length == 128


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"save_steps": [16]}, "save_steps has 16, and training on the 65 triples of 'triples' takes 15 steps"),
        ({"encoder": "./t5"}, "is a t5 model, and SimCSE trains a pooler"),
        ({"max_length": 129}, "reads at most 128 tokens"),
        ({"sts": "triples"}, "has the task triples, and sts is needed"),
    ],
)
def test_bad_parameters_are_refused_when_planning(toy, params, message):
    with pytest.raises(InputError, match=message):
        small.simcse(**params).needs(toy)


def test_a_step_that_is_not_kept_is_refused(make_catalogue):
    catalogue = make_catalogue(encoders={"early": {"stage": "simcse", "params": small.SIMCSE, "step": 3}})
    with pytest.raises(InputError, match="keeps no step 3"):
        Embed(encoder="early", dataset="docstrings").encoder_needs(catalogue)


def test_accumulation_is_refused():
    with pytest.raises(InputError, match="accumulation would shrink"):
        small.simcse().check(Execution(accumulation=2))
