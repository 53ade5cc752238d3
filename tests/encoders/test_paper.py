"""The shipped sweeps of the paper."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.grid import Grid
from tests.encoders.helpers import SEVEN

PLAN = """
import socket, sys
from sentlm.cli.main import main

def refuse(*arguments):
    raise SystemExit("plan used the network")

socket.socket.connect = socket.getaddrinfo = refuse
sys.argv[1:] = ["plan", "paper", "--json"]
try:
    main()
finally:
    assert not {"torch", "transformers"} & set(sys.modules)
"""


@pytest.mark.slow
def test_the_paper_plans_offline_with_no_data_no_model_and_no_torch(project, monkeypatch):
    for name, value in (project.env | {"HF_HUB_CACHE": str(project.folder / "empty")}).items():
        monkeypatch.setenv(name, value)
    done = subprocess.run([sys.executable, "-c", PLAN], cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    assert plan["experiments"] == {
        "downstream": 36_000,
        "multiberts": 67_200,
        "token_level": 1_440,
        "senteval": 25 * 10,
        "discoeval": 25 * 12,
        "mteb": 25 * 41,
        "decodability": 7 + 3 + 3,
    }
    missing = json.dumps(plan["missing"])
    for name in ("google-bert/bert-base-uncased", "google/multiberts-seed_4", "t5-large", "rocstories", "anli", "RST"):
        assert name in missing


def cells(sweep, experiment, *names):
    loaded = sweep_file.load(sweep)
    _, axes = Grid(experiment, loaded.experiments[experiment], loaded.places).expand()
    columns = {axis.name: [[*axis.values, None][at] for at in axis.index] for axis in axes}
    return Counter(zip(*(columns[name] for name in names), strict=True))


@pytest.mark.parametrize("part", ["downstream", "senteval", "discoeval", "mteb"])
def test_each_part_has_the_25_representations(part):
    expected = {(encoder, *view) for encoder in ("bert", "scibert", "simcse") for view in SEVEN}
    expected |= {(encoder, "last", "mean") for encoder in ("sbert", "sbert_nli", "scibert_nli", "cmlm")}
    assert set(cells(part, part, "encoder", "layer", "pooling")) == expected


def test_only_nips_and_aan_have_the_one_layer_baseline():
    small = {(dataset, 1, 8): 240 for dataset in ("nips", "aan")}
    others = {(dataset, None, None): 240 for dataset in ("sind", "rocstories", "csabstruct", "anli")}
    assert cells("token_level", "token_level", "dataset", "model_layers", "shuffles") == small | others
