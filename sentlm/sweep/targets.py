"""Imports a target: the `module:name` of the class or function that a sweep gives as its stage."""

import importlib
import re
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.store import frozen_code


def load(target: str) -> Any:
    """The object that a `module:name` means. It is for targets that planning has checked."""
    module, _, name = target.partition(":")
    loaded = importlib.import_module(module)
    for part in name.split("."):
        loaded = getattr(loaded, part)
    return loaded


def find(stage: str, folder: Path, built_in: Mapping[str, str]) -> Any:
    """The stage that a sweep in `folder` names: a built-in one, or `module:name` beside it or on sys.path."""
    if stage in built_in:
        return load(built_in[stage])
    module_name, _, name = stage.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), *name.split("."))):
        raise InputError(f"{unknown('stage', stage, built_in)} Name one of your own as module:name.")
    module = _import_users_module(module_name, folder)
    try:
        loaded = load(stage)
    except AttributeError:
        callables = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        origin = getattr(module, "__file__", module_name)
        raise InputError(f"in {origin}: {unknown('function or stage', name, callables)}") from None
    if not callable(loaded):
        raise InputError(f"{stage} is a {type(loaded).__name__}. A stage is a function or a subclass of sentlm.Stage.")
    return loaded


def _import_users_module(name: str, folder: Path) -> ModuleType:
    top = name.partition(".")[0]
    beside_it = next((path for path in (folder / f"{top}.py", folder / top / "__init__.py") if path.is_file()), None)
    if beside_it and top in sys.stdlib_module_names:
        raise InputError(f"{beside_it} has the name of a module of the standard library. Rename it.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    frozen_code.will_import(name)
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            beside = sorted(path.stem for path in folder.glob("*.py"))
            raise InputError(f"{unknown('module', name, beside)} It must be in {folder} or on sys.path.") from None
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not re.search("importlib|frozen_code", frame.filename)
        ]
        line = f" at {frames[-1].filename}:{frames[-1].lineno}" if len(frames) > 1 else ""
        raise InputError(f"importing {name} raised {type(error).__name__}{line}: {error}. Mend it first.") from None
    if beside_it:
        imported_from = sys.modules[top].__file__
        if imported_from and not beside_it.samefile(imported_from):
            raise InputError(f"{beside_it} and {imported_from} are two modules of one name. Rename one of them.")
    return module
