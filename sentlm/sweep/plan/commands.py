"""Checks an experiment's `command` and `files`, and finds what must be frozen."""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentlm.config.document import Key, Places
from sentlm.errors import InputError, unknown
from sentlm.sweep.plan.sweep_file import Experiment
from sentlm.sweep.script import OWN_PLACEHOLDERS, filled, named_file, placeholders
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.settings import Resources

MAX_FILE_BYTES = 50 << 20
_SCRIPT = re.compile(r"[^-{ ][^{=]*\.(py|sh|R|jl|pl)")


@dataclass
class Command:
    arguments: list[str]
    metrics_file: str
    name: str
    """What messages call it: its script, or else its program."""

    @property
    def parameters(self) -> list[str]:
        return [name for name in placeholders([*self.arguments, self.metrics_file]) if name not in OWN_PLACEHOLDERS]


class CommandSignature:
    """What a command accepts, in the form of `targets.Signature`."""

    def __init__(self, command: Command, version: int) -> None:
        self.version = version
        self.required = command.parameters
        self.defaults: dict[str, Any] = {}
        self.added: dict[str, Any] = {}

    def type_of(self, name: str) -> Any:
        return str

    def checked(self, name: str, values: Iterable[Any]) -> list[Any]:
        if name in OWN_PLACEHOLDERS:
            raise InputError(f"sentlm fills in {{{name}}} itself. Give the parameter another name.")
        if name not in self.required and name != "seed":
            raise InputError(f"the command has no {{{name}}}, so this would change nothing. Add the placeholder.")
        return list(values)


def _arguments(given: Any) -> list[str]:
    if not isinstance(given, list) or not given:
        raise InputError('a command is a list of arguments, and no shell reads it: [python, train.py, --lr, "{lr}"].')
    arguments = []
    for each in given:
        if isinstance(each, dict) and list(each.values()) == [None]:  # {lr} without quotes is a mapping to YAML
            each = "{" + next(iter(each)) + "}"
        if not isinstance(each, str | int | float) or "\0" in str(each):
            raise InputError(f"each argument is one text, and {each!r} is not. Put it in quotes.")
        arguments.append(each if isinstance(each, str) else filled("{value}", {"value": each}))
    return arguments


def _script_among(arguments: list[str]) -> str | None:
    return next((each for each in arguments if _SCRIPT.fullmatch(each)), None)


def _name_of(arguments: list[str]) -> str:
    """The script's name, or else that of the module after `-m`, or else the program's."""
    if script := _script_among(arguments):
        return Path(script).name
    if len(arguments) > 2 and arguments[1] == "-m":
        return Path(arguments[2]).name
    return Path(arguments[0]).name


def find_script(arguments: list[str], folder: Path, resources: Resources) -> str | None:
    """The absolute path of a command's script, if it has one. Refuses a script or a program that is not there."""
    nodes_differ = bool(resources.setup or resources.srun or resources.run_inside)  # they may have what this host lacks
    program = arguments[0]
    own_program = "/" in program and not os.path.isabs(program) and not placeholders([program])
    script = _script_among(arguments)
    if own_program and not (folder / program).is_file():
        raise InputError(f"there is no program {folder / program}. Paths start from the sweep file's folder.")
    must_be_on_path = not (own_program or nodes_differ or program in ("python", "python3") or placeholders([program]))
    if must_be_on_path and not shutil.which(program):
        hint = "Make each argument an item of the list." if " " in program else "Give its path, such as ./train.sh."
        raise InputError(f"there is no program {program!r} on PATH. {hint}")
    if script and not (folder / script).is_file():
        if nodes_differ and os.path.isabs(script):
            return None
        beside = sorted(path.name for path in (folder / script).parent.glob(f"*{Path(script).suffix}"))
        raise InputError(f"there is no script {folder / script}: {unknown('script', Path(script).name, beside)}")
    return named_file(script, folder)[1] if script else None


def command_of(experiment: Experiment, given: Iterable[str], key: Key, places: Places) -> Command:
    """`given` are the names of the experiment's axes and fixed parameters."""
    try:
        arguments = _arguments(experiment.command)
        metrics_file = experiment.metrics_file or "{metrics}"
        valid = [*given, *OWN_PLACEHOLDERS]
        for name in placeholders([*arguments, metrics_file]):
            if name not in valid:
                hint = "Set `repeats`." if name == "seed" else "Write {{ and }} for braces that are text."
                raise InputError(f"{unknown('placeholder', name, valid)} {hint}")
        if not experiment.metrics_file and "metrics" not in placeholders(arguments):
            raise InputError("nothing tells it where to write its metrics. Pass it {metrics}, or set `metrics_file`.")
    except InputError as error:
        raise places.error((*key, "command"), error) from None
    if not set(placeholders([metrics_file])) & set(OWN_PLACEHOLDERS):
        raise places.error(
            (*key, "metrics_file"), "runs would overwrite each other's. Start it with {checkpoints}, or put {id} in it."
        )
    return Command(arguments, metrics_file, _name_of(arguments))


def listed_files(patterns: Iterable[str], folder: Path) -> list[str]:
    """The absolute paths of an experiment's `files`: files, folders and patterns."""
    found: dict[str, None] = {}
    size = 0
    for pattern in patterns:
        if (folder / pattern).exists():
            matches = [pattern]
        else:
            matches = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
        if not matches:
            raise InputError(f"there is no file {folder / pattern}. Paths start from the sweep file's folder.")
        for match in (Path(os.path.normpath(folder / each)) for each in matches):
            for path in _files_in(match):
                size += path.stat().st_size
                if size > MAX_FILE_BYTES:
                    raise InputError(
                        f"they hold more than {MAX_FILE_BYTES >> 20} MB. List code and settings, not data."
                    )
                found[str(path)] = None
    return sorted(found)


def _files_in(path: Path) -> Iterable[Path]:
    if not path.is_dir():
        yield path
    for folder, below, names in os.walk(path):
        below[:] = [name for name in below if not name.startswith(".") and name != "__pycache__"]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def served_frozen(arguments: Iterable[Any], script: str | None, listed: list[str], folder: Path) -> list[str]:
    """The files that the program reads from their frozen copies: those that its arguments name, and their imports."""
    named = {named_file(each, folder)[1] for each in arguments if isinstance(each, str)}.intersection(listed)
    if script:
        named.add(script)
    imported: set[str] = set()
    for path in named:
        if path.endswith(".py"):
            imported |= frozen_code.imported_beside(Path(path))
    return sorted(named | imported)
