"""What sentlm needs of DeepSpeed that its manual does not offer."""

from typing import Any

import deepspeed
from deepspeed.utils import lazy_init_hp_params_optimizer_state


def skip_shared_memory_extension() -> None:
    """Keep DeepSpeed from compiling this extension, which takes minutes. On a CPU, gloo does the same work."""
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def link_optimizer_state(engine: Any) -> None:
    """Tie every parameter to its optimiser state. ZeRO-1 and -2 do so only for the first group."""
    if engine.zero_optimization_stage() == 3:
        return
    zero = engine.optimizer
    for parameters, partition in zip(zero.bit16_groups, zero.single_partition_of_fp32_groups, strict=True):
        lazy_init_hp_params_optimizer_state(parameters, partition, zero.optimizer.state)
