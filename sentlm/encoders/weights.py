"""Looks at a checkpoint's pooler without torch, so that `plan` can refuse `cls` before anything runs."""

from pathlib import Path

from safetensors import safe_open

from sentlm.encoders import bin_file
from sentlm.encoders.folder import model_files, weight_files

ABSENT = "absent from its checkpoint"
UNTRAINED = "untrained (its bias is still exactly zero)"


def is_pooler_bias(name: str) -> bool:
    """Whether a tensor's name is that of the pooler's bias."""
    return f".{name}".endswith((".pooler.dense.bias", ".pooler.bias"))


def pooler_fault(folder: Path) -> str | None:
    """Why the pooler cannot be used. None if it can, or if only loading the model will tell."""
    for name in weight_files(model_files(folder)):
        if name.endswith(".json"):
            continue
        try:
            bias = _pooler_bias(folder / name)
        except Exception:  # a damaged file, or a form of pickle that only torch reads
            return None
        if bias is not None:
            return None if any(bias) else UNTRAINED
    return ABSENT


def _pooler_bias(path: Path) -> bytes | None:
    if path.suffix == ".bin":
        return bin_file.vector_bytes(path, is_pooler_bias)
    import ml_dtypes  # noqa: F401  (gives numpy the type bfloat16)

    with safe_open(path, framework="numpy") as tensors:
        for name in filter(is_pooler_bias, tensors.keys()):
            return tensors.get_tensor(name).tobytes()
    return None
