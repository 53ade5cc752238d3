"""Turns a command's templates into the arguments that one run's program gets."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sentlm.sweep.placeholders import filled
from sentlm.sweep.store import thawed_code
from sentlm.sweep.store.thawed_code import Thawed
from sentlm.sweep.user_code import shell
from sentlm.utils.redaction import revealed


def arguments_of(templates: Sequence[str], values: Mapping[str, Any], folder: Path) -> list[str]:
    """The arguments to start a program with. They hold any secrets, so never store them."""
    arguments = [filled(template, values) for template in templates]
    if (thawed := thawed_code.current()) is not None:
        arguments = _with_frozen_files(arguments, folder, thawed)
    if arguments[0] in ("python", "python3"):
        arguments[0] = sys.executable
    return list(revealed(arguments))


def _with_frozen_files(arguments: list[str], folder: Path, thawed: Thawed) -> list[str]:
    """A command line in which each file that was frozen is the frozen one, as in `run.sh` or `--config=a.yaml`."""
    replaced = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        flag = re.match(r"-[\w.-]+=", argument)
        prefix = flag[0] if flag else ""
        if shell.is_text_flag(arguments[0], before):
            replaced.append(thawed.for_shell_text(argument))
        elif copy := thawed.for_argument(os.path.join(folder, argument.removeprefix(prefix))):
            replaced.append(prefix + copy)
        else:
            replaced.append(argument)
    return replaced
