"""Models on every kind of encoder, on folds, and from the store of a release."""

import json
import shutil

import numpy as np
import pytest

import sentlm
from sentlm.errors import InputError
from tests.encoders.published import publish
from tests.predicting.invented import write_datasets
from tests.support import Project
from tests.tiny import save_model, tiny_bert
from tests.trained import small

pytestmark = pytest.mark.slow
PROBE = {"task": "corpus/labels/classification", "keep_weights": True}
TRAINING = {"dataset": "classification", "epochs": 1, "lr": 0.005, "keep_weights": True}
SENTENCE_TRANSFORMER, CLASSIFIER = "SentenceTransformer", "AutoModelForSequenceClassification"
CASES = {
    "native": ("probe", PROBE | {"encoder": "./published", "dim": 8, "hidden": 5}, SENTENCE_TRANSFORMER),
    "first_token": ("probe", PROBE | {"encoder": "./bert", "pooling": "cls_before_pooler"}, SENTENCE_TRANSFORMER),
    "pooler": ("probe", PROBE | {"encoder": "./bert", "pooling": "cls"}, None),
    "all_layers": ("probe", PROBE | {"encoder": "./bert", "layer": "mean", "max_length": 6}, None),
    "simcse": ("probe", PROBE | {"encoder": "simcse", "standardize": True}, None),
    "discourse": ("probe", PROBE | {"encoder": "discourse"}, None),
    "distilbert": ("token_model", TRAINING | {"encoder": "./distilbert", "model_layers": 1}, CLASSIFIER),
    "electra": ("token_model", TRAINING | {"encoder": "./electra"}, CLASSIFIER),
    "no_segments": ("token_model", TRAINING | {"encoder": "./bert", "dataset": "nli", "segments": False}, "AutoModel."),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    import transformers

    project = Project(tmp_path_factory.mktemp("encoders"))
    small.build(project.folder)
    bert = tiny_bert(project.folder / "bert", initializer_range=0.1)
    publish(shutil.copytree(bert, project.folder / "published"), dense=12, prompts={"a": "this is: "}, default="a")
    size = {"vocab_size": json.loads((bert / "config.json").read_text())["vocab_size"], "max_position_embeddings": 128}
    configs = {
        "distilbert": transformers.DistilBertConfig(dim=32, n_layers=2, n_heads=2, hidden_dim=64, **size),
        "electra": transformers.ElectraConfig(hidden_size=32, num_hidden_layers=1, intermediate_size=64, **size),
    }
    for name, config in configs.items():
        save_model(transformers.AutoModel.from_config(config), shutil.copytree(bert, project.folder / name))
    datasets = write_datasets(project.folder) | small.DATASETS
    datasets["folded"] = datasets["classification"] | {"folds": 2}
    trained = {
        "simcse": {"stage": "simcse", "params": small.SIMCSE | {"max_steps": 4}},
        "discourse": {"stage": "discourse_encoder", "params": small.DISCOURSE | {"max_steps": 2}},
    }
    experiments = {name: {"stage": stage, "params": params} for name, (stage, params, _) in CASES.items()}
    experiments["folded"] = {"stage": "probe", "params": {"encoder": "./bert", "task": "corpus/labels/folded"}}
    experiments["lengths"] = {"stage": "probe", "params": {"encoder": "./bert", "task": "corpus/BSO/ordering"}}
    project.write(
        "study.yaml", {"datasets": datasets, "encoders": small.ENCODERS | trained, "experiments": experiments}
    )
    project.sentlm("run", "study.yaml", "--workers", "1")
    return project


@pytest.fixture(scope="module")
def sweep(project):
    return sentlm.Sweep(project.folder / "study.yaml", store=project.store)


def assert_as_kept(model, kept):
    kept = kept[kept["id"] == model.run_id]
    given = model.predict([text.split(" ||| ") if " ||| " in text else text for text in kept["text"]])
    assert given["predicted"].tolist() == kept["predicted"].tolist()
    shares = [frame.filter(like="probability").to_numpy() for frame in (given, kept)]
    assert np.abs(shares[0] - shares[1]).max() < 1e-3


@pytest.mark.parametrize("name", CASES)
def test_weights_that_were_kept_give_the_kept_predictions_also_when_saved(project, sweep, tmp_path, name):
    model, kept = sweep.load(experiment=name), sweep.predictions(experiment=name)
    assert not (project.store / "artifacts" / model.run_id / "retrained.json").exists()
    assert_as_kept(model, kept)
    opener = model.save(tmp_path / "saved")
    assert CASES[name][2] in opener if CASES[name][2] else opener is None
    assert_as_kept(sentlm.Model.load((tmp_path / "saved").rename(tmp_path / "moved")), kept)


def test_each_fold_has_its_model(sweep):
    first, second = sweep.load(experiment="folded"), sweep.load(experiment="folded", fold=2)
    assert first.run_id != second.run_id
    assert_as_kept(second, sweep.predictions(experiment="folded"))


def test_a_probe_of_anything_but_labels_is_refused(sweep):
    with pytest.raises(InputError, match="has no model that labels text"):
        sweep.load(experiment="lengths")


def test_the_runs_of_a_release_keep_their_ids_and_give_their_models(tmp_path, released):
    old = Project(tmp_path)
    old.env["PYTHONPATH"] = str(released)
    tiny_bert(tmp_path / "bert", initializer_range=0.1)
    params = {"encoder": "./bert", "dataset": "nli", "epochs": 2, "lr": 0.005, "model_layers": 1, "model_width": 16}
    experiment = {"stage": "sentence_model", "params": params | {"standardize": True}}
    experiments = {"dropped": experiment, "kept": experiment | {"grid": {"keep_weights": [True], "seed": [1]}}}
    old.write("study.yaml", {"datasets": {"nli": write_datasets(tmp_path)["nli"]}, "experiments": experiments})
    old.sentlm("run", "study.yaml", "--workers", "1")
    assert Project(tmp_path).plan("study.yaml")["to_run"] == 0
    sweep = sentlm.Sweep(tmp_path / "study.yaml", store=old.store)
    for name in experiments:
        model, kept = sweep.load(experiment=name), sweep.predictions(experiment=name)
        assert (old.store / "artifacts" / model.run_id / "retrained.json").exists() == (name == "dropped")
        given = model.predict([text.split(" ||| ") for text in kept["text"]])
        assert given["predicted"].tolist() == kept["predicted"].tolist()
