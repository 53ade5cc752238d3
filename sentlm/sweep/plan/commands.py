"""Reads the keys of an experiment that has a `command`, and makes its adapter. Each error points at its line."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sentlm.errors import InputError, blaming
from sentlm.sweep.adapters.command import CommandAdapter, title_of
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.placeholders import Spellings, as_text, placeholders
from sentlm.sweep.plan import readings, selecting
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.sweep_file import Experiment, SweepFile
from sentlm.sweep.script.command_line import OWN_METRICS_FILE, Command, Setting
from sentlm.sweep.script.own_placeholders import own_among
from sentlm.sweep.store.manifest import COMMAND
from sentlm.sweep.store.settings import Resources

_ONLY_FOR_COMMANDS = (
    "resumes_in_output",
    "options",
    "env",
    "metrics_file",
    "metrics_row",
    "metrics_pattern",
    "version",
    "own_seed",
)


def refuse_command_keys(name: str, experiment: Experiment, sweep: SweepFile) -> None:
    """Raise `InputError` if an experiment with a `stage` has a key that only a command takes."""
    for key in _ONLY_FOR_COMMANDS:
        if getattr(experiment, key) is not None:
            raise sweep.places.error(("experiments", name, key), "only a `command` takes this key. Remove it.")


def _template(given: Any) -> str:
    """One argument as the sweep file gives it, as text."""
    if isinstance(given, dict) and list(given.values()) == [None]:  # to YAML, {lr} unquoted is a mapping
        given = "{" + next(iter(given)) + "}"
    if not isinstance(given, str | int | float) or "\0" in str(given):
        raise InputError(f"each argument is one text, and {given!r} is not. Put it in quotes.")
    return str(as_text(given))


def _arguments(command: Any) -> list[str]:
    if not isinstance(command, list) or not command:
        raise InputError('a command is a list of arguments, and no shell reads it: [python, train.py, --lr, "{lr}"].')
    return list(map(_template, command))


def _option(flag: str, given: Any) -> Setting:
    if not flag or re.search(r"[\s\0]", flag):
        raise InputError(f"{flag!r} is no flag. Write one word, such as --lr, and its value after the colon.")
    if isinstance(given, list):
        items = list(map(_template, given))
        return f"[{','.join(items)}]" if flag.endswith("=") else items
    return given if given is None or isinstance(given, bool) else _template(given)


def _variable(name: str, given: Any) -> Setting:
    if not name or re.search(r"[=\s\0]", name):
        raise InputError(f"{name!r} is no name for a variable. Write NAME: VALUE.")
    return None if given is None else _template(given)


def _patterns(given: str | dict[str, str]) -> dict[str, str]:
    """`metrics_pattern`, as a regular expression for each metric."""

    def compiled(pattern: str) -> re.Pattern[str]:
        try:
            return re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise InputError(f"{pattern} is no regular expression: {error}. Mend it, in single quotes.") from None

    patterns = dict.fromkeys(compiled(given).groupindex, given) if isinstance(given, str) else given
    if not patterns:
        raise InputError(r"it names no metric. Write {dev_f1: 'F1: (\S+)'}, or name the group: (?P<dev_f1>\S+).")
    for name, pattern in patterns.items():
        if name not in compiled(pattern).groupindex and compiled(pattern).groups != 1:
            raise InputError(rf"the pattern of {name} must have one group, round the number, as in 'F1: (\S+)'.")
    return {name: str(pattern) for name, pattern in patterns.items()}


def _best_by(experiment: Experiment) -> dict[str, str] | None:
    if experiment.metrics_row != "best":
        return None
    if not (select := experiment.select):
        raise InputError("nothing says which row is best. Add `select: {metric: dev_loss, mode: min}`, or use `last`.")
    selecting.check_split(select.metric, tunes=True, on_test=bool(select.on_test))
    return selecting.checked_select(select.metric, select.mode)


def _has_fixed_file(metrics_file: str, given: Collection[str]) -> bool:
    """Whether runs would share this `metrics_file`. Raises `InputError` if they cannot each be given their own."""
    if any(row.is_unique for row in own_among(placeholders([metrics_file]), given).values()):
        return False
    if os.path.isabs(metrics_file) or os.path.normpath(metrics_file).split("/")[0] in ("..", "."):
        raise InputError(
            "runs would overwrite each other's. Name a file below the sweep file's folder, start it with "
            "{checkpoints}, or put {id} in it."
        )
    return True


def _command(experiment: Experiment, given: Collection[str], folder: str) -> Command:
    """The command of an experiment whose parameters have these names. An error's `parameter` is the key at fault."""
    arguments = _arguments(experiment.command)
    metrics_file = experiment.metrics_file or OWN_METRICS_FILE
    with blaming("options"):
        options = [(flag, _option(flag, setting)) for flag, setting in (experiment.options or {}).items()]
    with blaming("env"):
        env = {name: _variable(name, setting) for name, setting in (experiment.env or {}).items()}
    with blaming("metrics_pattern"):
        patterns = {} if experiment.metrics_pattern is None else _patterns(experiment.metrics_pattern)
    with blaming("metrics_row"):
        best_by = _best_by(experiment)
    with blaming("metrics_file"):
        has_fixed_file = _has_fixed_file(metrics_file, given)
    return Command(
        name=title_of(arguments),
        folder=folder,
        arguments=arguments,
        options=options,
        env=env,
        metrics_file=metrics_file,
        has_fixed_file=has_fixed_file,
        metrics_patterns=patterns,
        best_by=best_by,
        resumes_in_output=bool(experiment.resumes_in_output),
    )


def _spellings(name: str, sweep: SweepFile, used: Collection[str]) -> Spellings:
    """How the values of these placeholders were typed, in an experiment or in the steps before it."""
    spellings: dict[str, Mapping[str, str]] = {}
    steps = [name]
    for step in steps:  # it grows, nearest first
        if experiment := sweep.experiments.get(step):
            for parameter, spelt in readings.spellings(experiment).items():
                for placeholder in {parameter, f"{step}.{parameter}"}.intersection(used):
                    spellings[placeholder] = {**spelt, **spellings.get(placeholder, {})}
            steps += [earlier for earlier in (*experiment.needs, *experiment.gathers) if earlier not in steps]
    return spellings


def command_adapter(
    name: str,
    experiment: Experiment,
    grid: Grid,
    sweep: SweepFile,
    catalogue: Catalogue,
    resources: Callable[[str, bool, str], Resources],
    offered: Collection[str] = (),
) -> CommandAdapter:
    """The adapter of an experiment's command. `resources` is as the planner's, and `offered` as the adapter's."""

    @contextmanager
    def pointing_at_the_key() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise sweep.places.error(("experiments", name, error.parameter or "command"), error) from None

    with pointing_at_the_key():
        command = _command(experiment, grid.keys, str(sweep.folder("experiments", name)))
    command = replace(command, spellings=_spellings(name, sweep, command.placeholders))
    starts_processes = "processes" in own_among(command.passed, grid.keys)
    of_jobs = resources(COMMAND + command.name, starts_processes, name)
    with pointing_at_the_key():
        if starts_processes:  # sentlm starts one process, which starts the others
            if (experiment.resources.get("nodes") or 1) != 1:
                with blaming("resources"):
                    raise InputError("a command runs on one node. Remove `nodes`, and ask for more `gpus`.")
            command = replace(command, processes=of_jobs.processes // of_jobs.nodes)
            of_jobs = replace(of_jobs, nodes=1, processes=1, strategy="ddp", deepspeed=None, accumulation=1)
        adapter = CommandAdapter(
            command, of_jobs, catalogue, given=grid.keys, offered=offered, version=experiment.version
        )
        adapter.check_seed(own_seed=bool(experiment.own_seed))
        adapter.check_program()
    return adapter
