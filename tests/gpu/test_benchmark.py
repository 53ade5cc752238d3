"""The code of the GPU benchmarks, at a tiny size on the CPU."""

import json

import pytest
import torch

from benchmarks import embedding_gpu, gpu
from sentlm.training import engine
from tests.gpu.rehearsal import allow_lower_precision
from tests.training.replay import simulate_graphs_in_this_process
from tests.training.sentence_runs import train


def figures_in(output):
    return {figure["name"]: figure for figure in map(json.loads, output.splitlines())}


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, the benchmark itself can be run")
def test_without_a_gpu_it_says_so(capsys):
    gpu.main()
    out, err = capsys.readouterr()
    assert not out and "no CUDA GPU" in err


@pytest.mark.slow
def test_every_figure_of_training_is_measured_and_in_other_processes(monkeypatch, capfd):
    monkeypatch.setattr(gpu, "choose_device", lambda execution: pytest.fail("it would keep an exclusive GPU"))
    sizes = {"layers": 2, "width": 16, "untimed": 3, "timed": 2, "batch_sizes": (4, 8), "workers": (2,)}
    gpu.measure(gpu.Setting(gpus=0, prepare=simulate_graphs_in_this_process, **sizes))
    figures = figures_in(capfd.readouterr().out)
    assert len(figures) == 15 and all(figure["value"] > 0 for figure in figures.values())
    assert figures["graphed against BertEncoder, batch 4"]["target"] == ">= 5"


def test_every_figure_of_embedding_is_measured(monkeypatch, capsys, tmp_path):
    allow_lower_precision(monkeypatch)
    embedding_gpu.main(tmp_path, count=300, layers=2, width=16, gpus=0)
    figures = figures_in(capsys.readouterr().out)
    assert len(figures) == 6 and 0 < figures["embed: the most that bf16 moves a vector"]["value"] < 0.1


def test_the_floor_counts_all_that_adamw_reads_and_writes(monkeypatch, tmp_path):
    update, moved = engine.adamw_update, []

    def counting(parameters, **state):
        read = [parameters, state["grads"], state["exp_avgs"], state["exp_avg_sqs"]]
        before = [tensors[0].clone() for tensors in read]
        update(parameters, **state)
        written = sum(not torch.equal(old, tensors[0]) for old, tensors in zip(before, read, strict=True))
        moved.append(parameters[0].element_size() * (len(read) + written))

    monkeypatch.setattr(engine, "adamw_update", counting)
    train(tmp_path)
    assert max(moved) == gpu.ADAMW_BYTES
