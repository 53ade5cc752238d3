"""Run by two processes at once. They train the toy in every way, and each writes what it saw."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import torch

from tests.training import toy

folder, what = Path(sys.argv[1]), sys.argv[2]
rank = int(os.environ["RANK"])


def train(name, **options):
    return toy.train(folder / name, processes=2, **options)


def interrupted(name, **options):
    """Only the second process hears the signal."""
    first = train(f"{name} 1", stop=4 if rank else None, **options)
    return {"first": first, "second": train(f"{name} 2", earlier=[folder / f"{name} 1"], **options)}


def failing(share):
    if rank == 1 and share.epoch == 1:
        raise ValueError("a bug on one rank")
    return toy.collate(share)


if what == "fail" and importlib.util.find_spec("deepspeed"):
    from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled

    def collate(share):
        assert not is_deepspeed_zero3_enabled(), "from_pretrained would give empty weights"
        return toy.collate(share)

    alone = toy.train(folder / f"alone {rank}", strategy="zero3", collate=collate)
    (folder / f"{rank}.alone").write_text(json.dumps(alone))

seen = {"ddp": train("ddp", collate=failing if what == "fail" else toy.collate)}  # this one opens its own group
torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
for strategy in what.split(","):
    seen[strategy] = seen.get(strategy) or train(strategy, strategy=strategy)
    seen[f"{strategy} pieces"] = train(
        f"{strategy} p", strategy=strategy, accumulation=3, activation_checkpointing=True
    )
    seen[f"{strategy} contrast"] = train(f"{strategy} c", strategy=strategy, collate=toy.contrast)
    seen[f"{strategy} dropout"] = train(f"{strategy} d", strategy=strategy, dropout=0.2)
    seen[f"{strategy} resumed"] = interrupted(f"{strategy} r", strategy=strategy, dropout=0.2)
    train(f"{strategy} left", strategy=strategy, stop=4)
    seen[f"{strategy} taken over"] = train(f"{strategy} t", strategy=strategy, earlier=[folder / "alone"])
if "zero2" in what:
    settings = {
        "zero_optimization": {"stage": 1, "reduce_bucket_size": "auto"},
        "train_batch_size": "auto",
        "bf16": {"enabled": "auto"},
    }
    seen["own"] = train("own", deepspeed=settings)
    seen["own bf16"] = train("bf16", deepspeed={"zero_optimization": {"stage": 3}, "bf16": {"enabled": True}})
    released = {"stage": 3, "stage3_param_persistence_threshold": 0, "stage3_max_reuse_distance": 0}
    seen["released"] = train("released", deepspeed={"zero_optimization": released}, activation_checkpointing=True)
    offload = {"stage": 2, "offload_optimizer": {"device": "cpu"}}
    seen["offload"] = interrupted("offload", deepspeed={"zero_optimization": offload})
(folder / f"{rank}.json").write_text(json.dumps(seen))
