"""Saves a model as a folder that needs neither the store nor the hub, and opens such a folder."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from sentlm.encoders import own_code
from sentlm.encoders.folder import model_files, transformer_folder
from sentlm.encoders.pipeline import read_pipeline
from sentlm.errors import InputError
from sentlm.stages.kept import libraries
from sentlm.stages.kept.card import WEIGHTS, Card, EncoderCard, require_new_folder
from sentlm.stages.kept.networks import NETWORKS, Network, OnVectors, ProbeNetwork, TokenNetwork
from sentlm.training.checkpoints import write_tensors
from sentlm.utils import atomic

ENCODER, CODE = "encoder", "code"
"""The sub-folders of a frozen encoder's files, and of the modules of an encoder that is a function."""
_SAMPLE = "A sentence, by which the encoder is checked."


def open_folder(folder: Path, *, trust_code: bool) -> Network:
    """The network that `save` put in a folder."""
    card = Card.read(folder)
    if card.encoder.runs_code and not trust_code:
        raise InputError(
            f"the encoder in {folder} comes with Python code, which sentlm does not run unasked. "
            "If you trust the folder, add --trust-code, or in Python `trust_code=True`."
        )
    try:
        weights = load_file(folder / WEIGHTS)
    except (FileNotFoundError, SafetensorError):
        raise InputError(f"{folder / WEIGHTS} is missing or damaged. Copy the folder again, or save it anew.") from None
    return NETWORKS[card.stage](card, weights)


def save(network: Network, folder: Path, modules: Iterable[Path] = ()) -> str | None:
    """Write the folder, whole or not at all, and return the line of Python by which a library opens it, if one does.

    `modules` are the user's top-level modules and packages, of which an encoder that is a function may need any.
    """
    require_new_folder(folder)
    card, weights = network.card, network.weights
    with atomic.writing(folder) as new:
        new.mkdir()
        opener = None
        if isinstance(network, TokenNetwork):
            opener = libraries.save_for_transformers(network, new)
            weights = {name: tensor for name, tensor in weights.items() if name.startswith("head.")}
            encoder = EncoderCard(location=card.encoder.location | {"folder": "."})
        else:
            assert isinstance(network, OnVectors)
            encoder = _copy_encoder(network, new, modules)
            if isinstance(network, ProbeNetwork):
                opener = libraries.save_for_sentence_transformers(network, encoder, new)
        write_tensors(new / WEIGHTS, weights)
        replace(card, encoder=encoder).write(new)
    return opener and f"{opener}({str(folder)!r})"


def _copy(paths: Iterable[Path], source: Path, destination: Path) -> None:
    """Copy the content of files, which in the hub's cache are links, keeping their paths below `source`."""
    for path in dict.fromkeys(paths):
        copy = destination / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _copy_encoder(network: OnVectors, new: Path, modules: Iterable[Path]) -> EncoderCard:
    """Copy a frozen encoder into a folder, and return its card with paths from there."""
    card = network.card.encoder
    location = card.location
    if location["type"] == "function":
        (new / CODE).mkdir()
        for module in modules:
            _copy(sorted(module.rglob("*.py")) if module.is_dir() else [module], module.parent, new / CODE)
        sample = (_SAMPLE, network.encoder.encode([_SAMPLE])[0].tolist())  # in place of one of the dataset's
        return replace(card, location=location | {"base": CODE}, sample=sample)
    folder = Path(location["folder"])
    root = Path((card.native_modules or location).get("folder", folder))
    if location.get("loader"):
        files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    else:
        transformer = transformer_folder(folder)
        files = [*(transformer / name for name in model_files(transformer)), *read_pipeline(root).files]
    if "code" in location:
        if elsewhere := own_code.code_elsewhere(folder):
            raise InputError(
                f"this encoder's code is in the hub's {elsewhere[0]}, so a copy of it would not stand alone. "
                "Predict from the sweep, or train with a folder that holds the model together with its code."
            )
        files += own_code.code_files(root, folder)
    _copy(files, root, new / ENCODER)
    native = None if card.native_modules is None else card.native_modules | {"folder": ENCODER}
    inner = (ENCODER / folder.relative_to(root)).as_posix()
    # A process keeps an open encoder by its location, and another model may later be saved under this name.
    return replace(
        card, location=location | {"folder": inner, "content": network.card.run["id"]}, native_modules=native
    )
