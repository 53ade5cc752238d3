"""Whether a run can be trained the way that a profile asks. Nothing here imports torch."""

import functools
import importlib.util
from collections.abc import Mapping
from typing import Any

from sentlm.errors import InputError, blaming, install_hint
from sentlm.runtime import Execution, Precision

FILLED_IN = {
    "train_batch_size": "the sweep's batch_size",
    "train_micro_batch_size_per_gpu": "the sweep's batch_size",
    "gradient_accumulation_steps": "the profile's accumulation",
    "gradient_clipping": "the stage's parameters",
}
"""DeepSpeed settings that are not the user's to give, and where each comes from."""


def uses_deepspeed(execution: Execution) -> bool:
    return execution.deepspeed is not None or execution.strategy != "ddp"


def asked_precision(execution: Execution) -> Precision:
    """The profile's precision or, where that is `auto`, what the user's DeepSpeed settings say."""
    if execution.precision == "auto" and _enabled(execution.deepspeed or {}, "bf16", "bfloat16"):
        return "bf16"
    return execution.precision


def check(execution: Execution, batch_size: int, *, accumulates: bool = True, fp16: bool = True) -> None:
    """Raise `InputError` if batches of this size cannot be trained that way.

    `accumulates` is False for a loss that compares the examples of a batch, and `fp16` for a model that overflows it.
    """
    processes = execution.processes
    if batch_size % processes:
        with blaming("batch_size"):
            raise InputError(
                f"{processes} processes cannot share a batch of {batch_size}: batch_size counts the examples of all "
                f"processes together. Make it a multiple of {processes}, or change `processes` in the profile."
            )
    if execution.gpus and processes > execution.gpus * execution.nodes:
        raise InputError(
            f"{processes} processes need a GPU each, and the profile has {execution.gpus * execution.nodes} "
            f"({execution.gpus} on each of {execution.nodes} nodes). Raise `gpus` or `nodes`, or lower `processes`."
        )
    if execution.accumulation > 1 and not accumulates:
        raise InputError(
            "this stage takes its negatives from the whole batch, and gradient accumulation would shrink them. "
            "Set `accumulation: 1` for it in the profile; more processes or activation_checkpointing save memory too."
        )
    if execution.precision == "fp16":
        if not fp16:
            raise InputError("this model's activations overflow fp16. Set `precision` to auto, bf16 or fp32.")
        if execution.gpus == 0:
            raise InputError("`precision: fp16` needs a GPU, and the profile has none. Set `gpus`, or use fp32.")
        if uses_deepspeed(execution):
            raise InputError("`precision: fp16` works only with `strategy: ddp`. With DeepSpeed use bf16 or fp32.")
    if uses_deepspeed(execution) and not _installed("deepspeed"):
        asked = f"`strategy: {execution.strategy}`" if execution.deepspeed is None else "the profile's `deepspeed`"
        raise InputError(f"{asked} needs the package deepspeed, which is missing. {install_hint('deepspeed')}")
    for tracker in execution.trackers:
        if not _installed(tracker):
            raise InputError(f"the profile's `trackers` has {tracker}, which is missing. {install_hint(tracker)}")
    if execution.deepspeed is not None:
        _check_settings(execution.deepspeed, execution.precision)


def _check_settings(settings: Mapping[str, Any], precision: Precision) -> None:
    """Refuse DeepSpeed settings that would change a result, since they are not in its id."""
    zero = settings.get("zero_optimization")
    if not isinstance(zero, Mapping) or zero.get("stage") not in (1, 2, 3):
        raise InputError(
            "the DeepSpeed settings need `zero_optimization.stage` to be 1, 2 or 3. Without ZeRO, use `strategy: ddp`."
        )
    for key in ("optimizer", "scheduler", "amp", "torch_autocast"):
        if key in settings:
            source = "the stage's parameters" if key in ("optimizer", "scheduler") else "the profile's precision"
            raise InputError(f"remove `{key}` from the DeepSpeed settings: it comes from {source}.")
    for key, source in FILLED_IN.items():
        if settings.get(key, "auto") != "auto":
            raise InputError(f'remove `{key}` from the DeepSpeed settings, or make it "auto": it comes from {source}.')
    if _enabled(settings, "fp16"):
        raise InputError(
            "the DeepSpeed settings enable fp16, which keeps weights and activations in a type that T5 overflows. "
            "Remove `fp16` from them, and set `precision` in the profile to bf16 or fp32."
        )
    if precision == "fp32" and _enabled(settings, "bf16", "bfloat16"):
        raise InputError("the DeepSpeed settings enable bf16 and the profile says `precision: fp32`. Remove one.")


def _enabled(settings: Mapping[str, Any], *keys: str) -> bool:
    """Whether the DeepSpeed settings enable any of these sections."""
    sections = (settings.get(key) for key in keys)
    return any(isinstance(section, Mapping) and str(section.get("enabled")).lower() == "true" for section in sections)


@functools.cache
def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None
