"""Trains each stage in each way. Run by two processes at once, each of which writes what it saw."""

import importlib.util
import json
import os
import sys
from pathlib import Path

from sentlm.runtime import Execution
from tests.support import run_stage
from tests.trained import small

# Each ends an epoch on a batch that two processes cannot halve; SimCSE's and the decoder's hold one example.
STAGES = {
    "decoder": small.decoder(sentences=25, epochs=2, held_out=35, dropout=0.0, lr=1e-3, max_tokens=8, samples=35),
    "simcse": small.simcse(epochs=2, dropout=0.0, lr=3e-4, save_steps=[5]),
    "discourse": small.discourse(criteria="nsp+nl+spp+sdt", documents=5, held_out=11, epochs=2, lr=3e-3),
}
WAYS = {
    "ddp": {},
    "zero2": {"strategy": "zero2"},
    "zero3": {"strategy": "zero3"},
    "zero3 recomputing": {"strategy": "zero3", "activation_checkpointing": True},
    "ddp in pieces": {"accumulation": 2, "activation_checkpointing": True},
}
CASES = [
    *(("decoder", way) for way in WAYS),
    *(("simcse", way) for way in ("ddp", "zero2", "zero3 recomputing")),
    *(("discourse", way) for way in ("ddp in pieces", "zero3")),
]


def can_run(way):
    return "strategy" not in WAYS[way] or importlib.util.find_spec("deepspeed") is not None


def train(catalogue, stage, checkpoints, **execution):
    run = run_stage(STAGES[stage], catalogue, execution=Execution(gpus=0, **execution), checkpoints=checkpoints)
    return {"metrics": run.metrics, "details": run.details}


if __name__ == "__main__":
    import torch.distributed

    folder, workspace, rank = Path(sys.argv[1]), Path(sys.argv[2]), os.environ["RANK"]
    catalogue = small.catalogue_of(workspace, folder / f"store {rank}")
    torch.distributed.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=int(rank), world_size=2)
    seen = {
        f"{s} {way}": train(catalogue, s, folder / f"{s} {way}", processes=2, **WAYS[way])
        for s, way in CASES
        if can_run(way)
    }
    (folder / f"{rank}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()
