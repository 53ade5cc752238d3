"""Imports the class or function that a sweep names as its stage."""

import importlib
import inspect
import sys
import traceback
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from sentlm.errors import InputError, unknown
from sentlm.sweep.identity import canonical
from sentlm.sweep.store import frozen_code


def load(target: str) -> Any:
    module, _, name = target.partition(":")
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def find(stage: str, folder: Path, built_in: Mapping[str, str]) -> Any:
    """The stage that a sweep in `folder` names: a built-in one, or `module:name` beside it or on sys.path."""
    if stage in built_in:
        return load(built_in[stage])
    module, _, name = stage.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise InputError(f"{unknown('stage', stage, built_in)} Name one of your own as module:name.")
    top = module.partition(".")[0]
    beside_it = next((path for path in (folder / f"{top}.py", folder / top / "__init__.py") if path.is_file()), None)
    if beside_it and top in sys.stdlib_module_names:
        raise InputError(f"{beside_it} has the name of a module of the standard library. Rename it.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    frozen_code.will_import(module)
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            beside = sorted(path.stem for path in folder.glob("*.py"))
            raise InputError(f"{unknown('module', module, beside)} It must be in {folder} or on sys.path.") from None
        frames = [each for each in traceback.extract_tb(error.__traceback__) if "importlib" not in each.filename]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if len(frames) > 1 else ""
        raise InputError(f"importing {module} raised {type(error).__name__}{place}: {error}. Mend it first.") from None
    if beside_it:
        taken = sys.modules[top].__file__
        if taken and not beside_it.samefile(taken):
            raise InputError(f"{beside_it} and {taken} are two modules of one name. Rename one of them.")
    try:
        found = load(stage)
    except AttributeError:
        own = [each for each, value in vars(imported).items() if callable(value) and not each.startswith("_")]
        origin = getattr(imported, "__file__", module)
        raise InputError(f"in {origin}: {unknown('function or stage', name, own)}") from None
    if not callable(found):
        raise InputError(f"{stage} is a {type(found).__name__}. A stage is a function or a subclass of sentlm.Stage.")
    return found


def _is_json(value: Any) -> bool:
    try:
        canonical(value)
        orjson.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


class Signature:
    """What a plain function accepts. Its optional attributes `version` and `added` mean what a stage's do."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.version = getattr(function, "version", 1)
        self.added: Mapping[str, Any] = getattr(function, "added", {})
        try:
            every = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            raise InputError("its parameters cannot be read. Wrap it in a Python function.") from None
        named = [each for each in every if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        self.names = [each.name for each in named]
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        self.required = [each.name for each in named if each.default is each.empty]
        self.defaults = {each.name: each.default for each in named if _is_json(each.default)}
        try:
            self._hints = typing.get_type_hints(function)
        except Exception:  # an annotation may be any text
            self._hints = {}

    def type_of(self, name: str) -> Any:
        """A parameter's annotation. Without one, a default that is text or a boolean shows what is wanted."""
        default = self.defaults.get(name)
        return self._hints.get(name, type(default) if isinstance(default, bool | str) else Any)

    def checked(self, name: str, values: Iterable[Any]) -> list[Any]:
        """The values, if they fit a parameter annotated with a plain type or a `Literal`. 1 is 1.0 for a float."""
        if name not in self.names and not self.takes_any:
            raise unknown("parameter", name, self.names)
        hint = self._hints.get(name)
        nullable = name in self.defaults and self.defaults[name] is None
        members = typing.get_args(hint)
        if len(members) == 2 and type(None) in members:
            hint = next(each for each in members if each is not type(None))
            nullable = True
        if typing.get_origin(hint) is typing.Literal:
            for value in values:
                if value not in typing.get_args(hint) and not (nullable and value is None):
                    raise unknown(name, value, typing.get_args(hint))
        elif hint in (int, float, str, bool):
            values = [float(value) if hint is float and type(value) is int else value for value in values]
            for value in values:
                if type(value) is not hint and not (nullable and value is None):
                    raise InputError(f"got {value!r}; the function takes {name}: {hint.__name__}.")
        return list(values)
