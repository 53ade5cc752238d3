"""The adapter of an experiment's `command`, whose placeholders are its parameters."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentlm.errors import InputError, blaming, unknown
from sentlm.sweep.adapters.stage_class import ClassAdapter
from sentlm.sweep.catalogue import Input
from sentlm.sweep.placeholders import filled, partly_filled, placeholders
from sentlm.sweep.script import Script
from sentlm.sweep.script.own_placeholders import OWN_PLACEHOLDERS, own_among
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.user_code.reach import SCRIPT_ENDINGS, Program

_SCRIPT = re.compile(r"[^-{ ][^{=]*\.(py|sh|R|jl|pl)")


class CommandAdapter(ClassAdapter):
    """The stage `Script` with one command. The command reaches a run as an input, and so counts in its id."""

    def __init__(
        self,
        command: Any,
        *,
        metrics_file: str | None,
        version: int | None,
        own_seed: bool,
        given: Collection[str],
        folder: Path,
    ) -> None:
        """`given` are the names of the experiment's parameters, and `folder` is where the command starts."""
        super().__init__(Script)
        self._arguments = _arguments(command)
        self._metrics_file = metrics_file or "{metrics}"
        self._folder = folder
        self._own = own_among(self._placeholders, given)
        self._check_placeholders(given)
        self._check_seed(is_given="seed" in given, own_seed=own_seed)
        if not metrics_file and "metrics" not in placeholders(self._arguments):
            raise InputError("nothing tells it where to write its metrics. Pass it {metrics}, or set `metrics_file`.")
        if not any(row.is_unique for row in own_among(placeholders([self._metrics_file]), given).values()):
            with blaming("metrics_file"):
                raise InputError("runs would overwrite each other's. Start it with {checkpoints}, or put {id} in it.")
        self.title = _title_of(self._arguments)
        self.name = f"command:{self.title}"
        self.version = version or 1
        self.saves = "checkpoints" in placeholders(self._arguments)
        self.required = [name for name in self._placeholders if name not in self._own]
        self.model = None  # `Script` takes any parameters
        self.reporting = None

    @property
    def _placeholders(self) -> list[str]:
        return placeholders([*self._arguments, self._metrics_file])

    def _check_placeholders(self, given: Iterable[str]) -> None:
        valid = [*given, *OWN_PLACEHOLDERS]
        for name in self._placeholders:
            if name not in valid:
                hint = "Set `repeats`." if name == "seed" else "Write {{ and }} for braces that are text."
                raise InputError(f"{unknown('placeholder', name, valid)} {hint}")

    def _check_seed(self, *, is_given: bool, own_seed: bool) -> None:
        """Raise `InputError` unless the runs of different seeds can differ."""
        is_passed = "seed" in placeholders(self._arguments)
        if is_passed and own_seed:
            with blaming("own_seed"):
                raise InputError("the command is given {seed}, so this would change nothing. Remove one of the two.")
        if is_given and not is_passed and not own_seed:
            raise InputError(
                "it has no {seed}, so every seed would be the same run. Pass it {seed}, or remove `repeats` or `seed`. "
                "If the script draws a seed for itself, say so with `own_seed: true`."
            )

    def check_program(self, resources: Resources) -> None:
        """Raise `InputError` if the program or its script is absent, as far as this host can tell."""
        nodes_differ = bool(resources.setup or resources.srun or resources.run_inside)  # they may have what it lacks
        folder, program = self._folder, self._arguments[0]
        is_fixed = not placeholders([program])
        if is_fixed and "/" in program and not os.path.isabs(program):
            if not (folder / program).is_file():
                raise InputError(f"there is no program {folder / program}. Paths start from the sweep file's folder.")
        elif is_fixed and not nodes_differ and program not in ("python", "python3") and not shutil.which(program):
            hint = "Make each argument an item of the list." if " " in program else "Give its path, such as ./train.sh."
            raise InputError(f"there is no program {program!r} on PATH. {hint}")
        script = _script_among(self._arguments)
        if script and not (folder / script).is_file() and not (nodes_differ and os.path.isabs(script)):
            beside = sorted(path.name for path in (folder / script).parent.glob(f"*{Path(script).suffix}"))
            raise InputError(f"there is no script {folder / script}: {unknown('script', Path(script).name, beside)}")

    def check_name(self, name: str) -> None:
        if own_among([name], [name]):
            raise InputError(f"sentlm fills in {{{name}}} itself. Give the parameter another name.")
        if name not in self.required and name != "seed":
            raise InputError(f"the command has no {{{name}}}, so this would change nothing. Add the placeholder.")

    def type_of(self, name: str) -> Any:
        return str

    def inputs(self, values: Mapping[str, Any] = {}) -> Mapping[str, Input]:
        identity = {"arguments": self._arguments, "metrics_file": self._metrics_file}
        return {"command": Input(identity, identity | {"name": self.title, "folder": str(self._folder)})}

    def code_parameters(self, values: Mapping[str, Iterable[Any]]) -> Sequence[str]:
        names = []
        for before, argument in zip(["-m", *self._arguments], self._arguments, strict=False):
            for name in placeholders([argument]):
                names_a_script = any(str(value).endswith(SCRIPT_ENDINGS) for value in values.get(name, ()))
                if name in values and (before == "-m" or argument.endswith(SCRIPT_ENDINGS) or names_a_script):
                    names.append(name)
        return list(dict.fromkeys(names))

    def program(self, start: Program, code_values: Mapping[str, Any]) -> Program:
        arguments = tuple(partly_filled(argument, code_values) for argument in self._arguments)
        return replace(start, arguments=arguments)


def _arguments(command: Any) -> list[str]:
    """A command as the sweep file gives it, with each argument as text."""
    if not isinstance(command, list) or not command:
        raise InputError('a command is a list of arguments, and no shell reads it: [python, train.py, --lr, "{lr}"].')
    arguments = []
    for argument in command:
        if isinstance(argument, dict) and list(argument.values()) == [None]:  # to YAML, {lr} unquoted is a mapping
            argument = "{" + next(iter(argument)) + "}"
        if not isinstance(argument, str | int | float) or "\0" in str(argument):
            raise InputError(f"each argument is one text, and {argument!r} is not. Put it in quotes.")
        arguments.append(argument if isinstance(argument, str) else filled("{value}", {"value": argument}))
    return arguments


def _script_among(arguments: list[str]) -> str | None:
    return next((argument for argument in arguments if _SCRIPT.fullmatch(argument)), None)


def _title_of(arguments: list[str]) -> str:
    """The script's name, or else that of the module after `-m`, or else the program's."""
    if script := _script_among(arguments):
        return Path(script).name
    if len(arguments) > 2 and arguments[1] == "-m":
        return Path(arguments[2]).name
    return Path(arguments[0]).name
