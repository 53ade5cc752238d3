"""Opens the encoder that a location describes. Only the kinds that need torch import it."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentlm.encoders.encoder import Encoder
from sentlm.encoders.outside import CallableEncoder, stored_vectors
from sentlm.errors import unknown
from sentlm.runtime import Execution
from sentlm.stamps import check_unchanged

if TYPE_CHECKING:
    from sentlm.encoders.transformer import Transformer

_warm: dict[Any, "Transformer"] = {}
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
    location: Mapping[str, Any], execution: Execution, *, max_length: int, poolings: Iterable[str]
) -> Encoder:
    """`location` has `vectors`, `function`, or a `folder` with or without a `loader`."""
    check_unchanged(location)
    if "vectors" in location:
        return stored_vectors(Path(location["vectors"]), Path(location["sentences"]))
    if "function" in location:
        if location["base"] not in sys.path:
            sys.path.append(location["base"])  # last, so that the copy frozen at launch comes first
        function = functools.partial(_imported(location["function"]), **location["params"])
        return CallableEncoder(location["function"], function)

    from sentlm.encoders.loading import choose_device
    from sentlm.encoders.neural import NeuralEncoder
    from sentlm.encoders.transformer import Transformer

    folder, device = Path(location["folder"]), choose_device(execution)
    if loader := location.get("loader"):
        trained = _imported(loader)(folder, device)
        return CallableEncoder(str(folder), trained.encode, getattr(trained, "count_truncated", None))
    key = (repr(location), device)
    network = _warm.get(key)
    if network is None:
        _warm.clear()
        network = Transformer(folder, device, lowercase=location.get("lowercase"))
        if device.type == "cpu":
            _warm[key] = network
    for pooling in poolings:
        network.check(pooling)
    return NeuralEncoder(network, max_length)
