"""The stages `sentence_model` and `token_model`, from files to metrics."""

import json
import random

import pytest
from safetensors.torch import load_file
from sklearn.metrics import accuracy_score, f1_score

from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.runtime import Execution, Interrupted
from sentlm.stages.inputs.datasets import load_dataset
from sentlm.stages.sentence_model import SentenceModel
from sentlm.stages.token_model import TokenModel
from sentlm.sweep.catalogue import Catalogue, Declaration
from sentlm.sweep.store.paths import Store
from tests.support import ROOT, run_stage
from tests.tiny import tiny_bert

PLACES = ["first", "second", "third", "finally"]
NOUNS = ["cat", "dog", "mat", "model", "method", "results"]
NUMBERS = ["one", "two", "three"]
CPU = Execution(gpus=0)


def invented(task, number, choose):
    """A document that a small model can get right. An NLI label needs both the premise and the hypothesis."""
    if task == "nli":
        had, claimed = number % 3, number // 3 % 3
        premise = [f"It is {NUMBERS[had]}.", f"The {choose.choice(NOUNS)}."]
        choose.shuffle(premise)
        label = "neutral" if had == claimed else "entailment" if had > claimed else "contradiction"
        return {"premise": " ".join(premise), "hypothesis": f"It is {NUMBERS[claimed]}.", "label": label}
    places = PLACES[: choose.randint(2, 4)] if task == "ordering" else choose.choices(PLACES, k=choose.randint(2, 4))
    if task == "classification":
        mood = choose.choice(NUMBERS)
        sentences = [f"It is {mood}.", *(f"The {choose.choice(NOUNS)} {number}." for _ in range(number % 3))]
        return {"text": " ".join(choose.sample(sentences, len(sentences))), "label": mood}
    document = {"sentences": [f"{place} {choose.choice(NOUNS)}" for place in places]}
    return document if task == "ordering" else document | {"labels": places}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    datasets = {}
    for task in ("ordering", "labelling", "nli", "classification"):
        choose = random.Random(0)
        (folder / task).mkdir()
        for split, size in {"train": 160, "dev": 50, "test": 99}.items():
            lines = [json.dumps(invented(task, number, choose)) for number in range(size)]
            (folder / task / f"{split}.jsonl").write_text("\n".join(lines))
        datasets[task] = Declaration({"task": task, "path": task, "as_published": True}, folder, task)
    encoders = {"tiny": Declaration({"model": str(tiny_bert(folder / "bert", initializer_range=0.1))}, folder, "tiny")}
    encoders["words"] = Declaration({"function": "tests.training.toy:last_word"}, ROOT, "words")
    return Catalogue(store=Store(folder / "store"), base=folder, data=folder, datasets=datasets, encoders=encoders)


def small(kind, dataset, **parameters):
    size = {"model_layers": 1, "model_width": 32} if kind is SentenceModel else {"model_layers": 1}
    return kind(
        **{"encoder": "tiny", "dataset": dataset, "epochs": 3, "batch_size": 16, "lr": 3e-3} | size | parameters
    )


@pytest.fixture(params=[SentenceModel, TokenModel])
def kind(request):
    return request.param


@pytest.mark.parametrize("task", ["ordering", "labelling"])
def test_ordering_and_labelling_are_learnt(study, kind, task):
    run = run_stage(small(kind, task, epochs=8, lr=0.01, dropout=0.0), study, execution=CPU)
    assert run.metrics["random_accuracy"] < 36 and run.metrics["test_accuracy"] > 55
    assert run.metrics["dev_accuracy"] == pytest.approx(max(run.details["dev_curve"]), abs=1e-3)
    assert (run.details["data"]["train"], run.details["precision"], run.details["steps"]) == (160, "fp32", 80)
    assert not run.artifact.exists()


def test_an_nli_rule_that_needs_both_premise_and_hypothesis_is_learnt(study, kind):
    """The label says whether the premise's number is below, at or above the hypothesis's: one alone gives 5 in 9."""
    size = {"encoder": "words", "model_width": 128, "lr": 1e-3} if kind is SentenceModel else {}
    run = run_stage(small(kind, "nli", epochs=20, dropout=0.0, **size), study, execution=CPU)
    assert run.metrics["majority_accuracy"] == pytest.approx(100 / 3) and run.metrics["test_accuracy"] > 90


def test_a_label_for_a_document_of_one_or_more_sentences_is_learnt(study, kind):
    size = {"encoder": "words", "model_width": 64} if kind is SentenceModel else {}
    run = run_stage(small(kind, "classification", epochs=8, dropout=0.0, **size), study, execution=CPU)
    assert run.details["data"]["max_sentences"] == 3
    assert run.metrics["majority_accuracy"] < 45 and run.metrics["test_accuracy"] > 90


@pytest.mark.parametrize("task", ["ordering", "labelling", "nli", "classification"])
def test_the_test_predictions_are_kept_in_the_datasets_order(study, kind, task, monkeypatch):
    contexts, run_of = [], kind.run
    monkeypatch.setattr(kind, "run", lambda stage, context: contexts.append(context) or run_of(stage, context))
    run = run_stage(small(kind, task, epochs=2), study, execution=CPU)
    kept = Predictions.decode(contexts[0].predictions)
    examples = load_dataset(contexts[0].inputs["dataset"]).splits["test"]
    assert {name: kept.score(name) for name in kept.metrics} == pytest.approx({n: run.metrics[n] for n in kept.metrics})
    assert set(run.metrics) <= set(kind.reporting.metrics) and run.details["parameters"] > 1000
    if task == "ordering":
        assert kept.lengths.tolist() == [len(example.sentences) for example in examples]
        return
    labels = [label for example in examples for label in example.labels]
    assert kept.lengths.tolist() == [len(example.labels) for example in examples]
    assert run.metrics["test_accuracy"] == pytest.approx(100 * accuracy_score(labels, kept.predicted))
    assert run.metrics["test_macro_f1"] == pytest.approx(100 * f1_score(labels, kept.predicted, average="macro"))


def test_a_run_interrupted_three_times_equals_one_never_interrupted(study, kind, tmp_path):
    stage = small(kind, "ordering", dropout=0.1, keep_weights=True, **{"reshuffle": True} if kind is TokenModel else {})
    earlier, steps = [], []
    for stop in (3, 10, 27):  # within an epoch, at the end of one, and within the last
        with pytest.raises(Interrupted):
            run_stage(
                stage,
                study,
                execution=CPU,
                checkpoints=tmp_path / str(stop),
                earlier_checkpoints=earlier,
                progress=lambda done, total: steps.append(done),
                should_stop=lambda stop=stop: steps[-1] == stop,
            )
        earlier.insert(0, tmp_path / str(stop))
    resumed = run_stage(stage, study, execution=CPU, earlier_checkpoints=earlier)
    whole = run_stage(stage, study, execution=CPU)
    assert steps == list(range(1, 28))
    assert resumed.metrics == whole.metrics
    assert resumed.details == whole.details | {"resumed_at": 27}
    assert (resumed.artifact / "model.safetensors").read_bytes() == (whole.artifact / "model.safetensors").read_bytes()


def test_accumulation_and_recomputation_keep_the_losses(study, kind):
    stage = small(kind, "nli", epochs=1, dropout=0.0)
    run = run_stage(stage, study, execution=Execution(gpus=0, accumulation=3, activation_checkpointing=True))
    assert run.details["activation_checkpointing"]
    assert run.details["loss_curve"] == pytest.approx(
        run_stage(stage, study, execution=CPU).details["loss_curve"], 1e-4
    )


@pytest.mark.parametrize(
    ("task", "change"),
    [
        ("ordering", {"seed": 1}),
        ("ordering", {"schedule": "constant"}),
        ("ordering", {"warmup_ratio": 0.6}),
        ("ordering", {"weight_decay": 1.0}),
        ("ordering", {"clip": None}),
        ("ordering", {"dropout": 0.0}),
        ("ordering", {"adapter": "always"}),
        ("ordering", {"ordering_accuracy": "documents"}),
        ("nli", {"segments": False}),
    ],
    ids=str,
)
def test_each_choice_has_an_effect(study, task, change):
    def outcome(**parameters):
        run = run_stage(small(SentenceModel, task, epochs=1, **parameters), study, execution=CPU)
        return run.metrics, run.details["loss_curve"]

    assert outcome(**change) != study.once(("unchanged", task), outcome)


def test_eight_shuffles_make_an_epoch_eight_times_as_long(study):
    run = run_stage(small(TokenModel, "ordering", epochs=1, shuffles=8, batch_size=64), study, execution=CPU)
    assert run.details["steps"] == 8 * 160 / 64


def test_kept_weights_come_with_what_is_needed_to_use_them(study):
    run = run_stage(
        small(SentenceModel, "labelling", epochs=1, model_width=24, keep_weights=True), study, execution=CPU
    )
    weights = load_file(run.artifact / "model.safetensors")
    assert (weights["body.adapter.weight"].shape, weights["head.weight"].shape) == ((24, 32), (4, 24))
    assert sorted(json.loads((run.artifact / "model.json").read_text())["classes"]) == sorted(PLACES)


@pytest.mark.parametrize(
    ("parameters", "message"), [({"shuffles": 8}, "is for ordering"), ({"model_layers": 3}, "has 2 layers")]
)
def test_what_the_token_model_refuses_at_plan_time(study, parameters, message):
    with pytest.raises(InputError, match=message):
        small(TokenModel, "nli", **parameters).needs(study)
