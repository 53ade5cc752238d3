"""The GPU benchmark's code, at a tiny size on the CPU."""

import json

import pytest
import torch

from benchmarks import gpu
from tests.training.replay import simulate_graphs

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, the benchmark itself can be run")


def test_without_a_gpu_it_says_so(capsys):
    gpu.main()
    out, err = capsys.readouterr()
    assert not out and "no CUDA GPU" in err


def test_every_figure_is_measured(monkeypatch, capsys):
    simulate_graphs(monkeypatch)
    gpu.measure(
        gpu.Setting(gpus=0, layers=1, width=16, untimed=3, timed=1, batch_sizes=(4,), workers=(2,), start="fork")
    )
    figures = {each["name"]: each for each in map(json.loads, capsys.readouterr().out.splitlines())}
    assert len(figures) == 9 and all(each["value"] > 0 for each in figures.values())
    assert figures["graphed against BertEncoder, batch 4"]["target"] == ">= 5"
