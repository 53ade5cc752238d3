"""Errors that are the user's to mend. The command line prints them without a traceback."""

import difflib
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message names the cause and the remedy."""

    parameter: str | None = None
    """The parameter of a run that is wrong, if that is known. The planner then points at its line."""
    value: object = None
    """The name that is unknown, if that is the cause."""


class MissingInput(InputError):
    """Data, a model or an extra is not on this machine. It blocks the runs that need it, and no others."""


@contextmanager
def blaming(parameter: str) -> Iterator[None]:
    """Bad input found inside is this parameter's, unless an inner block has named another."""
    try:
        yield
    except InputError as error:
        error.parameter = error.parameter or parameter
        raise


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    error = InputError(_unknown_text(kind, name, valid))
    error.value = name
    return error


def _unknown_text(kind: str, name: object, valid: Iterable[object]) -> str:
    names = [str(each) for each in valid]
    message = f"unknown {kind} {name!r}."
    if not names:
        return f"{message} There are none."
    by_lower = {each.lower(): each for each in names}
    if near := difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.5):
        message += f" Did you mean {by_lower[near[0]]!r}?"
    shown = ", ".join(names[:24]) + (f" and {len(names) - 24} more" if len(names) > 24 else "")
    return f"{message} Valid: {shown}."


def explain(error: OSError) -> str:
    """A failure of the file system, with its remedy."""
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Check space and permissions, then try again."


def install_hint(extra: str) -> str:
    """The sentence that tells a user how to get an optional dependency.

    It names the extra's own packages, so it works however sentlm was installed, and never asks an index for sentlm.
    """
    from importlib import metadata

    try:
        requirements = metadata.requires("sentlm") or []
    except metadata.PackageNotFoundError:
        requirements = []
    packages = []
    for requirement in requirements:
        package, _, marker = requirement.partition(";")
        if f"'{extra}'" in marker or f'"{extra}"' in marker:
            packages.append(package.strip())
    return f"Install the extra sentlm[{extra}] with `pip install {shlex.join(packages or [extra])}`."
