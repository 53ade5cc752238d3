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
from sentlm.sweep.catalogue import Catalogue, CommandData, Input
from sentlm.sweep.placeholders import (
    Spellings,
    as_text,
    json_placeholders,
    partly_filled,
    placeholders,
    whole_placeholder,
    without_json_marks,
)
from sentlm.sweep.reporting import Caveat, Reporting
from sentlm.sweep.script import Script
from sentlm.sweep.script.command_line import Command
from sentlm.sweep.script.exported import SPLITS
from sentlm.sweep.script.own_placeholders import OWN_PLACEHOLDERS, own_among
from sentlm.sweep.script.reports import REPLACED_SCORES
from sentlm.sweep.store.manifest import COMMAND
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.user_code.reach import SCRIPT_ENDINGS, Program

_SCRIPT = re.compile(r"[^-{ ][^{=]*\.(py|sh|R|jl|pl)")
_NAMES_NO_DATA = re.compile(r"(LD_LIBRARY_)?PATH|TMPDIR|HOME|(HF|TORCH|CUDA|JAVA)_HOME|\w*CACHE\w*")
"""Variables that name the folders of programs and of caches."""
_TEST_SCORES = ("test_accuracy", "test_spearman", "test_micro_f1")
"""The main one of each type of task."""
_REPLACED = Caveat(
    detail=REPLACED_SCORES,
    says="A script's own test scores differ from those of its predictions, which are the ones shown.",
)


class CommandAdapter(ClassAdapter):
    """The stage `Script` with one command. The command reaches a run as an input, and so counts in its id."""

    resources: Resources

    def __init__(
        self,
        command: Command,
        resources: Resources,
        catalogue: Catalogue,
        *,
        given: Collection[str],
        offered: Collection[str],
        version: int | None,
    ) -> None:
        """`given` are the names of the experiment's parameters. Earlier steps supply those in `offered`.

        The command must use each that is given, and may use any that is offered.
        """
        super().__init__(Script)
        self._catalogue, self._offered, self._names = catalogue, offered, [*given, *offered]
        self.own = own_among(command.placeholders, self._names)
        """Those of sentlm's own placeholders that it has."""
        self._datasets = list(dict.fromkeys(row.dataset for row in self.own.values() if row.dataset))
        """The parameters that name a dataset of which it is given a split."""
        tested = [name for name in self._datasets if f"{name}.test" in self.own and "predictions" in self.own]
        self._command = replace(command, predicts=tested[0] if len(tested) == 1 else None)
        self._check_placeholders()
        self.title = command.name
        self.name = COMMAND + self.title
        self.version = version or 1
        self.resources = resources
        self.saves = "checkpoints" in command.passed or command.resumes_in_output
        self.has_output = "output" in self.own
        self.outside_id = [name for name in self._datasets if name not in command.placeholders]
        self.required = [*(name for name in command.placeholders if name not in self.own), *self.outside_id]
        paths = {*self.own, *(name for name in offered if name.endswith((".output", ".metrics")))}
        self._as_json = [name for name in json_placeholders(command.arguments) if name not in paths]
        self.input_parameters = list(dict.fromkeys([*self._datasets, *self._as_json]))
        self.costs = self._datasets
        self.model = None  # `Script` takes any parameters
        self.reporting = self._reporting()

    def _reporting(self) -> Reporting | None:
        if not self._datasets:
            return None
        reporting = Reporting(measured_on=tuple(dict.fromkeys([*Reporting().measured_on, *self._datasets])))
        return replace(reporting, headline=_TEST_SCORES, caveats=(_REPLACED,)) if self._command.predicts else reporting

    def _check_placeholders(self) -> None:
        command = self._command
        valid = [*self._names, *OWN_PLACEHOLDERS]
        for name in command.placeholders:
            if name not in self._names and name not in self.own:
                parameter, _, split = name.rpartition(".")
                hint = "Set `repeats`." if name == "seed" else "Write {{ and }} for braces that are text."
                if parameter in self._names:
                    valid = [*(f"{parameter}.{split}" for split in SPLITS), *valid]
                elif parameter and split in SPLITS:
                    hint = f"Name the dataset under `grid` or `params`, as `{parameter}`."
                with blaming(self._key_with(name)):
                    raise InputError(f"{unknown('placeholder', name, valid)} {hint}")
        if not (command.has_metrics_file or command.metrics_patterns):
            if "predictions" not in self.own:
                raise InputError(
                    "nothing tells it where to write its metrics. Pass it {metrics} or {predictions}, or set "
                    "`metrics_file` or `metrics_pattern`."
                )
            if command.best_by:
                with blaming("metrics_row"):
                    raise InputError("it gives no rows of metrics, so this would change nothing. Remove it.")

    def _key_with(self, placeholder: str) -> str:
        """The experiment's first key that has a placeholder."""
        command = self._command
        by_key = {"command": placeholders(command.arguments), "options": placeholders(command.words)}
        by_key["env"] = command.passed
        return next((key for key, names in by_key.items() if placeholder in names), "metrics_file")

    def check_seed(self, *, own_seed: bool) -> None:
        """Raise `InputError` unless the runs of different seeds can differ."""
        is_passed = "seed" in self._command.passed
        if is_passed and own_seed:
            with blaming("own_seed"):
                raise InputError("the command is given {seed}, so this would change nothing. Remove one of the two.")
        if "seed" in self._names and "seed" not in self._offered and not is_passed and not own_seed:
            raise InputError(
                "it has no {seed}, so every seed would be the same run. Pass it {seed}, or remove `repeats` or `seed`. "
                "If the script draws a seed for itself, say so with `own_seed: true`."
            )

    def check_program(self) -> None:
        """Raise `InputError` if the program or its script is absent, as far as this host can tell."""
        resources, arguments = self.resources, self._command.arguments
        nodes_differ = bool(resources.setup or resources.srun or resources.run_inside)  # they may have what it lacks
        folder, program = Path(self._command.folder), arguments[0]
        is_fixed = not placeholders([program])
        is_on_this_path = is_fixed and not nodes_differ and "PATH" not in self._command.env
        if is_fixed and "/" in program and not os.path.isabs(program):
            if not (folder / program).is_file():
                raise InputError(f"there is no program {folder / program}. Paths start from the sweep file's folder.")
        elif is_on_this_path and program not in ("python", "python3") and not shutil.which(program):
            hint = "Make each argument an item of the list." if " " in program else "Give its path, such as ./train.sh."
            raise InputError(f"there is no program {program!r} on PATH. {hint}")
        script = _script_among(arguments)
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

    def checked(self, name: str, values: list[Any]) -> list[Any]:
        """The values, unless one would reach the program as a word that it is not meant as."""
        is_whole_argument = name in map(whole_placeholder, self._command.arguments)
        for value in values:
            if name in self._datasets and not isinstance(value, str):
                raise InputError(f"got {value!r}; the command is given its splits, so it must be a dataset's name.")
            if is_whole_argument and (value is None or isinstance(value, list)):
                what, remedy = ("the word null", "leave it out") if value is None else ("one text", "pass its items")
                raise InputError(
                    f"{{{name}}} is a whole argument, so the script would get {as_text(value)} as {what}. To {remedy}, "
                    f'move it to `options`, as in options: {{--{name}: "{{{name}}}"}}. For JSON, write {{{name}:json}}.'
                )
        return values

    @property
    def _data(self) -> CommandData:
        assert self._catalogue.command_data, "the catalogue of a sweep has it"
        return self._catalogue.command_data

    def folds_of(self, catalogue: Catalogue, name: str, value: str) -> Sequence[str]:
        return self._data.folds_of(catalogue, value) if name in self._datasets else ()

    def _dataset(self, parameter: str, name: str) -> Input:
        def with_exporter() -> Input:
            dataset = self._data.input_of(self._catalogue, name)
            if dataset.missing:
                return dataset
            return replace(dataset, location=dataset.location | {"exporter": self._data.exporter})

        with blaming(parameter):
            return self._catalogue.once(("dataset of a command", name), with_exporter)

    def _identity(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """What the command adds to a run's id. A key that is not used adds nothing, so that earlier ids stay."""
        command = self._command
        same_as_plain = [name for name in self._as_json if not isinstance(values[name], str)]
        optional = {
            "options": command.options,
            "env": command.env,
            "metrics_patterns": command.metrics_patterns,
            "best_by": command.best_by,
            "processes": command.processes if "processes" in self.own else None,
        }
        return {
            "arguments": [without_json_marks(argument, same_as_plain) for argument in command.arguments],
            "metrics_file": command.metrics_file,
            **{key: value for key, value in optional.items() if value},
        }

    def inputs(self, values: Mapping[str, Any]) -> Mapping[str, Input]:
        datasets = {parameter: self._dataset(parameter, values[parameter]) for parameter in self._datasets}
        return {"command": Input(self._identity(values), vars(self._command)), **datasets}

    @property
    def _words(self) -> list[str]:
        """All that may name a file: the arguments, the options, and then the variables as `NAME=value`."""
        env = {name: text for name, text in self._command.env.items() if isinstance(text, str)}
        variables = [f"{name}={text}" for name, text in env.items() if not _NAMES_NO_DATA.fullmatch(name)]
        return [*self._command.words, *variables]

    def spellings(self) -> Spellings:
        return self._command.spellings

    def code_parameters(self, values: Mapping[str, Iterable[Any]]) -> Sequence[str]:
        names, words = [], self._words
        for before, word in zip(["-m", *words], words, strict=False):
            is_code = before == "-m" or word.endswith(SCRIPT_ENDINGS) or word.startswith("PYTHONPATH=")
            for name in placeholders([word]):
                names_a_script = any(str(value).endswith(SCRIPT_ENDINGS) for value in values.get(name, ()))
                if name in values and (is_code or names_a_script):
                    names.append(name)
        return list(dict.fromkeys(names))

    def program(self, start: Program, code_values: Mapping[str, Any]) -> Program:
        of_options = placeholders(self._command.words[len(self._command.arguments) :])
        return replace(
            start,
            arguments=tuple(partly_filled(word, code_values, self.spellings()) for word in self._words),
            output_counts=bool(self._command.metrics_patterns),
            has_parameters=bool(of_options),  # each item of an option's list may name a file
            unnamed=tuple(sorted(set(self._names).difference(of_options))) if of_options else (),
        )


def _script_among(arguments: list[str]) -> str | None:
    return next((argument for argument in arguments if _SCRIPT.fullmatch(argument)), None)


def title_of(arguments: list[str]) -> str:
    """The script's name, or else that of the module after `-m`, or else the program's."""
    if script := _script_among(arguments):
        return Path(script).name
    if len(arguments) > 2 and arguments[1] == "-m":
        return Path(arguments[2]).name
    return Path(arguments[0]).name
