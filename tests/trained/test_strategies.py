"""With dropout off, each stage gives the same result on one process and on two, under DDP, ZeRO-2 and ZeRO-3."""

import json

import pytest

from sentlm.runtime import Execution
from tests.support import require, run_ranks, run_stage
from tests.trained import ranks, small

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def alone(workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    catalogue = small.catalogue_of(workspace, folder)
    return {stage: ranks.train(catalogue, stage, folder / stage) for stage in ranks.STAGES}


@pytest.fixture(scope="module")
def together(workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    statuses, logs = zip(*run_ranks("tests.trained.ranks", folder, workspace), strict=True)  # they meet through a file
    assert statuses == (0, 0), "\n".join(log[-3000:] for log in logs)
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
