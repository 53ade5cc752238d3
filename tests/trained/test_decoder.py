import itertools

import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from safetensors.torch import load_file
from transformers import T5Config, T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from sentlm.data.corpora.corpus_sample import Sample
from sentlm.encoders.loading import load_model, load_tokenizer
from sentlm.errors import InputError
from sentlm.models.t5_decoder import Targets, VectorDecoder
from sentlm.predictions import Predictions
from sentlm.runtime import Execution, Interrupted
from sentlm.training.engine import load_weights
from tests.support import run_stage
from tests.trained import small


@pytest.fixture
def model(workspace):
    torch.manual_seed(0)
    return VectorDecoder(load_model(workspace / "t5", T5ForConditionalGeneration), 32).eval()


@pytest.fixture
def targets(workspace):
    return Targets(load_tokenizer(workspace / "t5"), 12)


def test_t5_large_has_the_papers_parameters():
    config = T5Config(d_model=1024, d_kv=64, d_ff=4096, num_layers=24, num_heads=16, vocab_size=32128)
    with torch.device("meta"):
        model = VectorDecoder(T5ForConditionalGeneration(config), 768)
    assert sum(each.numel() for each in model.parameters()) == 436_416_000


@pytest.mark.parametrize("encoder_layers", [1, 3])
def test_the_depth_of_the_dropped_encoder_does_not_matter(encoder_layers):
    def decoder(layers):
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_heads": 2, "vocab_size": 50, "num_decoder_layers": 2}
        return VectorDecoder(T5ForConditionalGeneration(T5Config(num_layers=layers, **sizes)), 8).eval()

    even, uneven, vectors = decoder(2), decoder(encoder_layers), torch.randn(3, 8)
    uneven.load_state_dict(even.state_dict())
    assert uneven.generate(vectors, beams=2, max_tokens=5) == even.generate(vectors, beams=2, max_tokens=5)


def test_loss_is_that_of_a_whole_t5_on_each_sentence_alone(workspace, model, targets):
    sentences = ["the red cat hides from the rain .", "the owl", "a"]
    vectors = torch.randn(3, 32)
    whole = T5ForConditionalGeneration.from_pretrained(workspace / "t5").eval()
    expected = []
    for sentence, vector in zip(sentences, vectors, strict=True):
        labels = targets.tokenizer(sentence, return_tensors="pt").input_ids
        memory = torch.nn.functional.layer_norm(vector @ model.project.weight.T, (32,))[None, None]
        expected.append(whole(encoder_outputs=BaseModelOutput(memory), labels=labels).loss.item() * labels.numel())
    assert model.losses(vectors, targets.batch(sentences)).tolist() == pytest.approx(expected, rel=1e-5)


def test_beams_do_not_depend_on_the_batch(model, targets):
    vectors = torch.randn(3, 32)
    alone = [targets.text(model.generate(vector[None], beams=4, max_tokens=6))[0] for vector in vectors]
    assert targets.text(model.generate(vectors, beams=4, max_tokens=6)) == alone


def test_the_round_trip_shows_what_the_tokenizer_loses(targets):
    long = "the red cat " * 5
    assert targets.round_trip(["the owl runs .", "the {owl}", long]) == ["the owl runs .", "the owl", long[:43]]
    assert targets.count_cut(["the owl runs .", long, long[:43]]) == 1
    assert targets.text([[0, len(targets.tokenizer) + 1, 1]]) == [""]


def test_it_learns_to_write_unseen_sentences_from_their_vectors(toy, model, targets):
    stage = small.decoder(epochs=14, batch_size=16, lr=5e-3, dropout=0.0, samples=3, keep_weights=True, layer=0)
    run = run_stage(stage, toy)
    metrics = run.metrics
    assert metrics["test_loss"] < 0.5 * metrics["shuffled_loss"]
    assert 50 < metrics["bleu"] <= metrics["ceiling_bleu"] == pytest.approx(100)
    assert metrics["ceiling_bertscore"] == pytest.approx(100, abs=1e-3)
    assert {"dev_loss", "rouge1", "rouge2", "rougeL", "bertscore", "exact_match"} < set(metrics)
    assert run.details["data"] == {"corpus": 216, "train": 178, "dev": 19, "test": 19}
    held_out = Sample(run_stage(stage.sample(), toy).artifact, "test").take(range(3))
    assert [each["reference"] for each in run.details["samples"]] == held_out
    load_weights(model.requires_grad_(False), load_file(run.artifact / "model.safetensors"))
    assert not torch.equal(model.norm.weight, torch.ones(32))


def test_the_ceiling_falls_where_the_tokenizer_lacks_letters(make_catalogue, tmp_path):
    (tmp_path / "braces.txt").write_text("\n".join(each.replace("the", "{the}") for each in small.SENTENCES))
    catalogue = make_catalogue(datasets={"lines": {"task": "sentences", "path": str(tmp_path / "braces.txt")}})
    run = run_stage(small.decoder(max_steps=1, held_out=4, max_tokens=30, bertscore_model=None), catalogue)
    assert run.metrics["ceiling_bleu"] < 80
    assert run.metrics["ceiling_exact_match"] == 0
    assert "bertscore" not in run.metrics
    assert not run.artifact.exists()


def test_interruptions_and_a_checkpoint_cut_short_change_nothing(toy, tmp_path):
    stage = small.decoder(max_steps=9)
    undisturbed = run_stage(stage, toy)
    attempts = [tmp_path / name for name in "abc"]

    def stop_after(calls):
        counter = itertools.count(1)
        return lambda: next(counter) >= calls

    for number, calls in enumerate([3, 3]):
        with pytest.raises(Interrupted):
            earlier = attempts[:number][::-1]
            run_stage(
                stage, toy, checkpoints=attempts[number], earlier_checkpoints=earlier, should_stop=stop_after(calls)
            )
    [newest] = attempts[1].glob("step-*6/weights*")
    newest.write_bytes(newest.read_bytes()[:1000])
    resumed = run_stage(stage, toy, checkpoints=attempts[2], earlier_checkpoints=attempts[1::-1])
    assert resumed.details["resumed_at"] == 3
    assert resumed.metrics == undisturbed.metrics
    assert resumed.details["loss_curve"] == undisturbed.details["loss_curve"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "tiny"}, "is a bert model, and the decoder is T5's"),
        ({"bertscore_layer": 17}, "bertscore_layer is 17, and 'tiny' has 2 layers"),
        ({"dataset": "triples"}, "has the task triples, and sentences is needed"),
        ({"dataset": "line"}, "Did you mean 'lines'"),
        ({"held_out": 108}, "216 different sentences, which leaves none to train on"),
    ],
)
def test_bad_parameters_are_refused_when_planning(toy, params, message):
    stage = small.decoder(**params)
    with pytest.raises(InputError, match=message):
        stage.needs(toy)["sample"].needs(toy)


@pytest.mark.parametrize(
    ("execution", "message"),
    [
        (Execution(precision="fp16", gpus=1), "overflow fp16"),
        (Execution(processes=3), "3 processes cannot share a batch of 8"),
        (Execution(processes=4, gpus=2), "need a GPU each"),
    ],
)
def test_what_the_profile_cannot_do_is_refused(execution, message):
    with pytest.raises(InputError, match=message):
        small.decoder().check(execution)


def test_each_test_sentences_scores_are_kept(toy, monkeypatch):
    stage = small.decoder(epochs=2, samples=19, beams=1)
    contexts, run_of = [], type(stage).run
    monkeypatch.setattr(type(stage), "run", lambda self, context: contexts.append(context) or run_of(self, context))
    run = run_stage(stage, toy, execution=Execution(gpus=0))
    kept = Predictions.decode(contexts[0].predictions)
    assert kept.metrics == ("rouge1", "rouge2", "rougeL", "exact_match", "bertscore")
    assert [kept.score(name) for name in kept.metrics] == pytest.approx([run.metrics[name] for name in kept.metrics])
    samples = run.details["samples"]
    expected = [
        RougeScorer(["rouge1"]).score(each["reference"], each["written"])["rouge1"].fmeasure for each in samples
    ]
    assert (kept.arrays["rouge1"] / 100).tolist() == pytest.approx(expected) and len(set(expected)) > 1


def test_it_reads_shortened_and_standardized_vectors(toy):
    def run(**options):
        stage = small.decoder(max_steps=2, beams=1, max_tokens=3, bertscore_model=None, keep_weights=True, **options)
        return run_stage(stage, toy, execution=Execution(gpus=0))

    plain, standardized = run(dim=8), run(dim=8, standardize=True)
    assert load_file(standardized.artifact / "model.safetensors")["project.weight"].shape == (32, 8)
    assert standardized.details["loss_curve"] != plain.details["loss_curve"]
