"""Opens the encoder that a location describes. Only the kinds that need torch import it."""

import functools
import importlib
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sentlm.encoders.encoder import Encoder
from sentlm.encoders.outside import CallableEncoder, stored_vectors
from sentlm.encoders.shape import Role
from sentlm.errors import unknown
from sentlm.runtime import Execution

_warm: dict[Any, Any] = {}
"""The last model, if it is on the CPU. One on a GPU would take memory from whatever the process runs next."""


def _imported(target: str) -> Callable[..., Any]:
    module_name, _, name = target.partition(":")
    module = importlib.import_module(module_name)
    function = getattr(module, name, None)
    if not callable(function):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"function in {module_name}", name, public)
    return function


def open_location(
    location: Mapping[str, Any],
    execution: Execution,
    *,
    max_length: int,
    poolings: Iterable[str],
    prompts: Mapping[Role, str],
    dtype: str = "float32",
    pipeline: Mapping[str, Any] | None = None,
) -> Encoder:
    """The encoder at a location of the type `vectors`, `function`, `model` or `trained`.

    `prompts` has every role. `pipeline` is where the modules of pooling `native` are.
    """
    if location["type"] == "vectors":
        return stored_vectors(Path(location["vectors"]), Path(location["sentences"]))
    if location["type"] == "function":
        if location["base"] not in sys.path:
            sys.path.append(location["base"])  # last, so that the copy frozen at launch comes first
        function = functools.partial(_imported(location["function"]), **location["params"])
        return CallableEncoder(location["function"], function, prompts=prompts, takes_role="takes_role" in location)

    from sentlm.encoders.neural import NeuralEncoder
    from sentlm.encoders.transformer import Transformer
    from sentlm.hardware.devices import choose_device, device_name

    folder, device = Path(location["folder"]), choose_device(execution)
    if loader := location.get("loader"):
        trained = _imported(loader)(folder, device)
        return CallableEncoder(
            str(folder),
            trained.encode,
            count_truncated=getattr(trained, "count_truncated", None),
            prompts=prompts,
            details={"device": device_name(device), "precision": "fp32"},
        )
    kept = _warm if device.type == "cpu" else {}
    network_key = json.dumps([location, dtype, execution.embed_precision])
    if network_key not in kept:
        _warm.clear()
        lowercase, code = location.get("lowercase"), location.get("code")
        kept[network_key] = Transformer(
            folder, device, lowercase=lowercase, dtype=dtype, code=code, allowed_precision=execution.embed_precision
        )
    network = kept[network_key]
    for pooling in poolings:
        network.check(pooling)
    native_key = json.dumps([pipeline, max_length, prompts])
    if pipeline is not None:
        from sentlm.encoders.native import NativeModules

        if native_key not in kept:
            kept[native_key] = NativeModules(Path(pipeline.get("folder", folder)), network, max_length, prompts)
    return NeuralEncoder(network, max_length, prompts=prompts, precision=network.precision, native=kept.get(native_key))
