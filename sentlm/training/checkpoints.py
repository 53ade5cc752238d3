"""Checkpoints: safetensors and JSON in a folder that appears whole. They do not depend on the number of processes."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

log = logging.getLogger(__name__)
INDEX = "checkpoint.json"


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    """Write a safetensors file that is synced, has the mode that the umask gives, and fails with an `OSError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link into a checkpoint
    path.touch()
    mode = path.stat().st_mode
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if storage in seen else tensor
        seen.add(storage)
    try:
        save_file(plain, path)
    except SafetensorError as error:  # a full disk must be known for what it is
        _, found, rest = str(error).partition("(os error ")
        if not found:
            raise
        number = int(rest.partition(")")[0])
        raise OSError(number, os.strerror(number), str(path)) from error
    path.chmod(mode)
    _sync(path)


def link(source: Path, target: Path) -> None:
    """Give a file that never changes a second name, or copy it where that cannot be done."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
        _sync(target)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: dict[str, Any]
    files: dict[str, int]
    """Names and sizes."""

    def tensors(self, name: str) -> dict[str, torch.Tensor]:
        """What was saved under this name. Empty if nothing was."""
        return load_file(self.folder / f"{name}.safetensors") if f"{name}.safetensors" in self.files else {}


def save(
    root: Path,
    step: int,
    run: str,
    state: Mapping[str, Any],
    tensors: Mapping[str, Mapping[str, torch.Tensor]],
    linked: Iterable[Path] = (),
) -> None:
    """Write `root/step-N`, keep the one before it, and delete the rest. `run` says what may continue from it."""
    aside, folder = root / f"writing-{os.urandom(6).hex()}", root / f"step-{step}"
    aside.mkdir(parents=True)
    try:
        for name, each in tensors.items():
            if each:
                write_tensors(aside / f"{name}.safetensors", each)
        for path in linked:
            link(path, aside / path.name)
        files = {path.name: path.stat().st_size for path in aside.iterdir()}
        (aside / INDEX).write_text(json.dumps({"run": run, "state": state, "files": files}))
        _sync(aside / INDEX)
        shutil.rmtree(folder, ignore_errors=True)
        aside.rename(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    for old in [path for number, path in _listed([root]) if number < step][1:]:
        shutil.rmtree(old, ignore_errors=True)


def latest(roots: Iterable[Path], run: str) -> Checkpoint | None:
    """The furthest checkpoint that is whole and belongs to this run."""
    for _, folder in _listed(roots):
        try:
            index = json.loads((folder / INDEX).read_bytes())
            if index["run"] != run:
                raise ValueError("it was made with another model or other settings")
            for name, size in index["files"].items():
                if (found := (folder / name).stat().st_size) != size:
                    raise ValueError(f"{name} has {found} bytes of {size}")
                with safe_open(folder / name, "pt"):
                    pass
            return Checkpoint(folder, index["state"], index["files"])
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            log.warning("passing over the checkpoint %s: %s", folder, error)
    return None


def _listed(roots: Iterable[Path]) -> list[tuple[int, Path]]:
    """Steps and folders, furthest first."""
    named = ((path.name.removeprefix("step-"), path) for root in roots for path in root.glob("step-*"))
    return sorted(((int(number), path) for number, path in named if number.isdecimal()), key=lambda pair: -pair[0])


def _sync(path: Path) -> None:
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
