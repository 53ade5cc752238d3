import pytest

import sentlm
from tests.predicting.invented import TASKS, write_datasets
from tests.support import Project
from tests.tiny import tiny_bert

COUNTS = """
def encode(sentences):
    return [[sentence.count(word) for word in ("one", "two", "three", "four", "five")] for sentence in sentences]
"""


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    """A finished sweep of every task and stage, in which no weights were kept."""
    project = Project(tmp_path_factory.mktemp("predicting"))
    tiny_bert(project.folder / "bert", initializer_range=0.1)
    project.write("word_counts.py", COUNTS)
    training = {"epochs": 3, "batch_size": 16, "model_layers": 1}
    labelled = [f"corpus/labels/{task}" for task in TASKS if task != "ordering"]
    experiments = {
        "probe": {
            "stage": "probe",
            "grid": {"task": labelled},
            "params": {"encoder": "prompted", "layer": 1, "standardize": True, "normalize": True, "dim": 24},
        },
        "sentence_model": {
            "stage": "sentence_model",
            "grid": {"dataset": TASKS},
            "tune": {"lr": [1e-6, 0.005]},
            "params": {"encoder": "tiny", "standardize": True, "model_width": 16, **training},
        },
        "token_model": {
            "stage": "token_model",
            "grid": {"dataset": TASKS},
            "params": {"encoder": "tiny", "lr": 0.005, **training},
        },
        "function": {
            "stage": "probe",
            "params": {"encoder": "counts", "task": "corpus/labels/regression", "hidden": 4},
            "repeats": 3,
        },
    }
    encoders = {
        "tiny": {"model": "bert"},
        "prompted": {"model": "bert", "prompt": "this is: "},
        "counts": {"function": "word_counts:encode"},
    }
    project.write(
        "study.yaml", {"datasets": write_datasets(project.folder), "encoders": encoders, "experiments": experiments}
    )
    project.sentlm("run", "study.yaml", "--workers", "1")
    return project


@pytest.fixture(scope="package")
def sweep(project):
    return sentlm.Sweep(project.folder / "study.yaml", store=project.store)
