"""A command as the manifest stores it, and the arguments and the environment that one run's program gets from it."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sentlm.sweep.placeholders import Spellings, as_text, filled, placeholders, whole_placeholder
from sentlm.sweep.store import thawed_code
from sentlm.sweep.store.thawed_code import Thawed
from sentlm.sweep.user_code import shell
from sentlm.utils.processes import THREAD_VARIABLES
from sentlm.utils.redaction import revealed

OWN_METRICS_FILE = "{metrics}"
Setting = str | bool | list[str] | None
"""What an option or a variable is set to. Each text is a template."""


@dataclass(frozen=True, kw_only=True)
class Command:
    """An experiment's command, with its placeholders not yet filled in."""

    name: str
    folder: str
    """Where it starts."""
    arguments: list[str]
    options: list[tuple[str, Setting]] = field(default_factory=list)
    """Each flag with its setting, in order."""
    env: dict[str, Setting] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)
    processes: int = 1
    """How many processes the program is to start."""
    resumes_in_output: bool = False

    metrics_file: str = OWN_METRICS_FILE
    has_fixed_file: bool = False
    """Whether several runs would have the same `metrics_file`, so that each needs a folder of its own."""
    metrics_patterns: dict[str, str] = field(default_factory=dict)
    """For each metric that is taken from the output, a regular expression."""
    best_by: dict[str, str] | None = None
    """The `metric` and the `mode` by which a row of scores is chosen. None takes the last."""
    predicts: str | None = None
    """The parameter that names the dataset whose test split `{predictions}` are of, if there is one."""

    @property
    def words(self) -> list[str]:
        """The templates of all its arguments, as if every option were given."""
        words = list(self.arguments)
        for flag, setting in self.options:
            texts = setting if isinstance(setting, list) else [setting] if isinstance(setting, str) else []
            words += [flag + text for text in texts] if flag.endswith("=") else [flag, *texts]
        return words

    @property
    def passed(self) -> list[str]:
        """The names of the placeholders that the program is given."""
        return placeholders([*self.words, *(text for text in self.env.values() if isinstance(text, str))])

    @property
    def has_metrics_file(self) -> bool:
        return self.metrics_file != OWN_METRICS_FILE or "metrics" in self.passed

    @property
    def placeholders(self) -> list[str]:
        """The names of all its placeholders."""
        in_metrics_file = placeholders([self.metrics_file]) if self.metrics_file != OWN_METRICS_FILE else []
        return list(dict.fromkeys([*self.passed, *in_metrics_file]))


class CommandLine:
    """A command with one run's values. What it gives holds any secrets, so never store that."""

    def __init__(self, command: Command, values: Mapping[str, Any]) -> None:
        self._command, self._values = command, values

    def filled(self, template: str) -> str:
        return filled(template, self._values, self._command.spellings)

    def _value(self, setting: Setting) -> Any:
        """The value of a setting that is one placeholder, or else the setting itself."""
        name = whole_placeholder(setting)
        return self._values[name] if name else setting

    def _items(self, template: str) -> list[str]:
        """The arguments for a template. One that stands for a list gives its items, and one for null gives none."""
        name, value = whole_placeholder(template), self._value(template)
        if name and isinstance(value, list):
            return [as_text(item, self._command.spellings.get(name, {})) for item in value]
        return [] if value is None else [self.filled(template)]

    def _options(self) -> Iterator[str]:
        for template, setting in self._command.options:
            flag, value = self.filled(template), self._value(setting)
            if value is None:
                continue
            if flag.endswith("="):
                yield flag + (self.filled(setting) if isinstance(setting, str) else as_text(setting))
            elif value is not False:
                yield flag
                if value is not True:
                    for item in setting if isinstance(setting, list) else [str(setting)]:
                        yield from self._items(item)

    def arguments(self) -> list[str]:
        """The command, and then its options."""
        given = (argument for template in self._command.arguments for argument in self._items(template))
        arguments = [*given, *self._options()]
        if (thawed := thawed_code.current()) is not None:
            arguments = _with_frozen_files(arguments, self._command.folder, thawed)
        if arguments[0] in ("python", "python3"):
            arguments[0] = sys.executable
        return list(revealed(arguments))

    def environment(self) -> dict[str, str]:
        """This process's environment, with the command's `env`. Its threads are shared out among its processes."""
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        for name in THREAD_VARIABLES:
            if environment.get(name, "").isdecimal():
                environment[name] = str(max(1, int(environment[name]) // self._command.processes))
        thawed = thawed_code.current()
        for name, setting in self._command.env.items():
            if self._value(setting) is None:
                environment.pop(name, None)
                continue
            text = revealed(self.filled(setting) if isinstance(setting, str) else as_text(setting))
            if name == "PYTHONPATH":  # the site's modules may be on the inherited one
                text = _search_path(text, environment.get(name, ""))
            elif thawed is not None:
                text = thawed.for_argument(os.path.join(self._command.folder, text)) or text
            environment[name] = text
        if thawed is not None and "PYTHONPATH" in self._command.env:  # the frozen code's startup must come first
            startup = thawed.environment()[shell.STARTUP]
            environment["PYTHONPATH"] = _search_path(startup, environment.get("PYTHONPATH", ""))
        return environment


def _search_path(*paths: str) -> str:
    """The folders of several search paths in turn, each once."""
    return os.pathsep.join(dict.fromkeys(folder for path in paths for folder in path.split(os.pathsep) if folder))


def _with_frozen_files(arguments: list[str], folder: str, thawed: Thawed) -> list[str]:
    """A command line in which each file that was frozen is the frozen one, as in `run.sh` or `--config=a.yaml`."""
    replaced = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        flag = re.match(r"-[\w.-]+=", argument)
        prefix = flag[0] if flag else ""
        if shell.is_text_flag(arguments[0], before):
            replaced.append(thawed.for_shell_text(argument))
        elif argument.startswith("PYTHONPATH=") and arguments[0].endswith("env"):
            replaced.append(argument.replace("=", f"={os.environ[shell.STARTUP]}{os.pathsep}", 1))
        elif copy := thawed.for_argument(os.path.join(folder, argument.removeprefix(prefix))):
            replaced.append(prefix + copy)
        else:
            replaced.append(argument)
    return replaced
