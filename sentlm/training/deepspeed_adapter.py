"""What sentlm needs of DeepSpeed that its manual does not offer."""

from typing import Any

import deepspeed
from deepspeed.utils import lazy_init_hp_params_optimizer_state


def skip_shared_memory_extension() -> None:
    """On a CPU, gloo does the same work as this extension, which takes minutes to compile."""
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def link_optimizer_state(engine: Any) -> None:
    """ZeRO-1 and -2 tie parameters to their state after stepping the first group only, and so miss the others."""
    if engine.zero_optimization_stage() == 3:
        return
    zero = engine.optimizer
    for parameters, partition in zip(zero.bit16_groups, zero.single_partition_of_fp32_groups, strict=True):
        lazy_init_hp_params_optimizer_state(parameters, partition, zero.optimizer.state)
