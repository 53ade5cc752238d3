"""Spells an experiment's runs as they were before its `renamed` and `added`, so that they keep their keys."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.catalogue import Input
from sentlm.sweep.placeholders import PLACEHOLDER, placeholders
from sentlm.sweep.store.manifest import COMMAND
from sentlm.sweep.user_code.reach import SCRIPT_ENDINGS, Program

_FLAG = re.compile(r"--?[^\W\d][\w.-]*")


class FormerNames:
    """The names under which an experiment's parameters, script and earlier steps count in its keys."""

    def __init__(self, renamed: Mapping[str, str], names: Collection[str], stage: Adapter) -> None:
        """`names` are those of its parameters and of the experiments that it needs."""
        if renamed and stage.model is not None:
            raise InputError("only a command or a function takes this key. Remove it.")
        words = list(_renamable_words(stage))
        self._names: dict[str, str] = {}
        self._words: dict[str, str] = {}
        """Both are from the new to the old."""
        for old, new in renamed.items():
            former, in_use = (self._names, names) if new in names else (self._words, words)
            if new not in in_use:
                raise InputError(f"{unknown('new name', new, [*names, *words])} Write each as old: new.")
            if new in former:
                raise InputError(f"both {former[new]} and {old} became {new}. Keep the first name that it had.")
            if old in in_use and old not in renamed.values():
                raise InputError(f"{old} became {new}, and is still in use. Give what is now {old} another name.")
            former[new] = old

    def of(self, name: str) -> str:
        """The former name of a parameter, of an experiment, or of a part of one such as `pre.lr` or `pre/0`."""
        if not self._names:
            return name
        if name in self._names:
            return self._names[name]
        step, mark, part = name.rpartition("/") if "/" in name else name.partition(".")
        return self._names.get(step, step) + mark + self._names.get(part, part)

    def of_stage(self, name: str) -> str:
        """The former name of a function, or of a command, which is called after its script."""
        for new, old in self._words.items():
            if name == COMMAND + os.path.basename(new):
                return COMMAND + os.path.basename(old)
        return self._words.get(name, name)

    @property
    def files(self) -> tuple[tuple[str, str], ...]:
        """As `Program.former_names`."""
        words = (pair for pair in self._words.items() if not _FLAG.fullmatch(pair[0]))
        return tuple(pair for new, old in words for pair in zip(_files_of(new), _files_of(old), strict=False))

    def inputs(self, inputs: Mapping[str, Input], at_default: Collection[str]) -> Mapping[str, Input]:
        """A run's inputs, with its command as it was before the renaming and without these added parameters."""
        if "command" not in inputs or not (self._names or self._words or at_default):
            return inputs
        command = inputs["command"]
        parts = {key: self._respelt(_without(part, at_default)) for key, part in command.identity.items()}
        kept = {key: part for key, part in parts.items() if part or not command.identity[key]}
        return {**inputs, "command": replace(command, identity=kept)}

    def _respelt(self, part: Any) -> Any:
        if isinstance(part, dict):
            return {self._respelt(key): self._respelt(value) for key, value in part.items()}
        if isinstance(part, list | tuple):
            return [self._respelt(item) for item in part]
        if not isinstance(part, str):
            return part
        word, equals, value = part.partition("=")
        text = self._words.get(word, word) + equals + value
        return PLACEHOLDER.sub(lambda found: found[0].replace(found[1] or "", self.of(found[1] or ""), 1), text)


def _templates(stage: Adapter) -> tuple[str, ...]:
    """A command's arguments, options and variables. Other stages have none."""
    return stage.program(Program(folder=""), {}).arguments


def _renamable_words(stage: Adapter) -> Iterator[str]:
    """A function's `module:name`, or a command's scripts, modules and flags. Data counts by its content."""
    templates = _templates(stage)
    if not templates:
        yield stage.target
    for before, word in zip(["", *templates], templates, strict=False):
        if before == "-m" or word.endswith(SCRIPT_ENDINGS):
            yield word
        elif word != "-m" and _FLAG.fullmatch(flag := word.partition("=")[0]):
            yield flag


def _files_of(word: str) -> list[str]:
    """The files that a script, a module or a function may be in, as a revision names them."""
    if word.endswith(SCRIPT_ENDINGS):
        return [os.path.normpath(word)]
    module = word.partition(":")[0].replace(".", "/")
    return [f"{module}{ending}" for ending in (".py", "/__init__.py", "/__main__.py")]


def _mentions(part: Any, names: Collection[str]) -> bool:
    if isinstance(part, list | tuple):
        return any(_mentions(item, names) for item in part)
    return isinstance(part, str) and any(name in names for name in placeholders([part]))


def _without(part: Any, names: Collection[str]) -> Any:
    """Arguments, options or variables, less those that pass these parameters and the flags that they follow."""
    if isinstance(part, dict):
        return {key: value for key, value in part.items() if not _mentions(value, names)}
    if not isinstance(part, list | tuple):
        return part
    kept = []
    for item, following in zip(part, [*part[1:], None], strict=False):
        has_a_value = isinstance(following, str) and PLACEHOLDER.fullmatch(following) and _mentions(following, names)
        if not _mentions(item, names) and not (has_a_value and isinstance(item, str) and _FLAG.fullmatch(item)):
            kept.append(item)
    return kept


def check_added(added: Collection[str], stage: Adapter) -> None:
    """Raise `InputError` unless each of a command's added parameters is passed in arguments of its own."""
    for name in added:
        if name not in stage.required:
            remedy = "Pass the new option as a placeholder, and give its value under `params`."
            raise InputError(f"{unknown('parameter', name, stage.required)} {remedy}")
        for template in _templates(stage):
            if name in (inside := placeholders([template])) and len(inside) > 1:
                raise InputError(f"{template} holds more than {name}, so older runs had it too. Give {name} its own.")
