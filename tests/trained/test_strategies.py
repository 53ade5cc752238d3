"""With dropout off, each stage gives the same result on one process and on two, under DDP, ZeRO-2 and ZeRO-3."""

import json
import os
import subprocess
import sys

import pytest

from sentlm.runtime import Execution
from tests.support import ROOT, require, run_stage
from tests.trained import ranks, small

pytestmark = pytest.mark.xdist_group("trained strategies")


@pytest.fixture(scope="module")
def alone(workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    catalogue = small.catalogue_of(workspace, folder)
    return {stage: ranks.train(catalogue, stage, folder / stage) for stage in ranks.STAGES}


@pytest.fixture(scope="module")
def together(workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    # The processes meet through a file, so no port is taken.
    env = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "tests.trained.ranks", workspace, folder]
    with (folder / "log").open("w") as log:
        pair = [
            subprocess.Popen(command, cwd=ROOT, env=env | {"RANK": rank, "LOCAL_RANK": rank}, stdout=log, stderr=log)
            for rank in "01"
        ]
        try:
            statuses = [each.wait(900) for each in pair]
        finally:
            for each in pair:
                each.kill()
    assert statuses == [0, 0], (folder / "log").read_text()[-6000:]
    return json.loads((folder / "0.json").read_text())


@pytest.mark.parametrize(("stage", "way"), ranks.CASES)
def test_two_processes_give_the_result_of_one(alone, together, stage, way):
    require(ranks.can_run(way), "needs the deepspeed extra")
    one, two = alone[stage], together[f"{stage} {way}"]
    assert (two["details"]["processes"], two["details"]["strategy"]) == (2, ranks.WAYS[way].get("strategy", "ddp"))
    assert two["details"]["activation_checkpointing"] == (
        "activation_checkpointing" in ranks.WAYS[way] and stage != "discourse"
    )
    losses = one["details"]["loss_curve"]
    assert len(losses) >= 6 and max(losses) - min(losses) > 0.1
    assert two["details"]["loss_curve"] == pytest.approx(losses, abs=1e-4)
    # Spearman's correlation jumps where two cosines that are nearly equal change places.
    assert two["metrics"] == pytest.approx(one["metrics"], abs=0.5 if stage == "simcse" else 1e-4)
    assert two["details"].get("samples") == one["details"].get("samples")


@pytest.mark.parametrize("stage", ranks.STAGES)
def test_bf16_trains_and_is_recorded(toy, alone, stage):
    run = run_stage(ranks.STAGES[stage], toy, execution=Execution(gpus=0, precision="bf16"))
    exact = alone[stage]["details"]
    assert (run.details["precision"], exact["precision"]) == ("bf16", "fp32")
    assert run.details["loss_curve"] != pytest.approx(exact["loss_curve"], abs=1e-6)
    assert run.details["loss_curve"] == pytest.approx(exact["loss_curve"], rel=0.02)
