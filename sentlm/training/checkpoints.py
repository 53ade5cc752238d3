"""Checkpoints: safetensors and JSON in a folder that appears whole. They do not depend on the number of processes."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from sentlm.utils import atomic

log = logging.getLogger(__name__)
INDEX = "checkpoint.json"
_OS_ERROR = re.compile(r"\(os error (\d+)\)")  # safetensors gives the number only in its message


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write a whole safetensors file that has the mode that the umask gives, or fail with an `OSError`."""
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if storage in seen else tensor
        seen.add(storage)
    with atomic.writing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(plain, temporary, metadata)
        except SafetensorError as error:  # a full disk must be known for what it is
            match = _OS_ERROR.search(str(error))
            if match is None:
                raise
            number = int(match[1])
            raise OSError(number, os.strerror(number), str(path)) from error
        temporary.chmod(mode)  # safetensors makes its files private


def link(source: Path, target: Path) -> None:
    """Give a file that never changes a second name, or copy it where that cannot be done."""
    target.unlink(missing_ok=True)
    with atomic.writing(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)


@dataclass(frozen=True)
class Checkpoint:
    """A whole checkpoint on disk: the training history as `state`, and files of tensors."""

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
    with atomic.writing(root / f"step-{step}") as folder:
        folder.mkdir()
        for name, named_tensors in tensors.items():
            if named_tensors:
                write_tensors(folder / f"{name}.safetensors", named_tensors)
        for path in linked:
            link(path, folder / path.name)
        files = {path.name: path.stat().st_size for path in folder.iterdir()}
        (folder / INDEX).write_text(json.dumps({"run": run, "state": state, "files": files}))
    earlier = [path for number, path in _listed([root]) if number < step]
    for path in earlier[1:]:
        atomic.remove_tree(path)


def latest(roots: Iterable[Path], run: str) -> Checkpoint | None:
    """The furthest checkpoint that is whole and belongs to this run."""
    for _, folder in _listed(roots):
        try:
            index = json.loads((folder / INDEX).read_bytes())
            if index["run"] != run:
                raise ValueError("it was made with another model or other settings")
            for name, size in index["files"].items():
                actual = (folder / name).stat().st_size
                if actual != size:
                    raise ValueError(f"{name} has {actual} bytes of {size}")
                with safe_open(folder / name, "pt"):
                    pass
            return Checkpoint(folder, index["state"], index["files"])
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            log.warning("passing over the checkpoint %s: %s", folder, error)
    return None


def _listed(roots: Iterable[Path]) -> list[tuple[int, Path]]:
    """The step and the folder of each checkpoint under these roots, furthest first."""
    steps = []
    for root in roots:
        for path in root.glob("step-*"):
            number = path.name.removeprefix("step-")
            if number.isdecimal():
                steps.append((int(number), path))
    return sorted(steps, key=lambda pair: -pair[0])
