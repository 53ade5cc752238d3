"""Refuses an override that would change nothing, as one with a misspelt name does.

Most wrong keys are found by the schema, once the overrides are applied. Those here are names that a user chooses, of
which the schema accepts any.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sentlm.config.document import Places
from sentlm.errors import InputError, unknown

_VARIABLE = re.compile(r"\bvars((?:\.[\w-]+)*)")


class Override(NamedTuple):
    """One `key=value` of the command line."""

    key: str
    """With dots, such as `experiments.pooling.repeats`."""
    value: Any
    places: Places
    """Starts an error with the override as it was typed."""


def check_effect(overrides: Sequence[Override], definition: dict[str, Any]) -> None:
    """Raise `InputError` for an override of a variable, experiment, encoder or dataset that the sweep does not use."""
    texts = list(_texts_in([definition, *(override.value for override in overrides)]))
    names = {section: list(entries) for section, entries in definition.items() if isinstance(entries, dict)}
    for key, value, places in overrides:
        section, *path = key.split(".")
        known = names.setdefault(section, [])
        if not path:
            names[section] = list(value) if isinstance(value, dict) else []
            continue
        with places.blaming(()):
            if section == "vars":
                _check_variable(path, known, texts)
            elif section == "experiments" and path[0] not in known:
                _check_new_experiment(path, value, known)
            elif section in ("encoders", "datasets") and path[0] not in known:
                _check_new_entry(section, path, known, texts)
        known.append(path[0])


def _texts_in(data: Any) -> Iterator[str]:
    """Every value that is text, however deep."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for member in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(member)


def _check_variable(path: list[str], known: list[str], texts: list[str]) -> None:
    references = [text for text in texts if "${" in text]
    used = [dotted.split(".")[1:] for text in references for dotted in _VARIABLE.findall(text)]
    if path[0] not in known and not any(path[:1] == parts[:1] for parts in used):
        raise unknown("var", path[0], known)
    is_used = any(parts[: len(path)] == path[: len(parts)] for parts in used)
    may_be_used = any("${." in text for text in references)  # a relative reference does not spell out `vars`
    if not is_used and not may_be_used:
        raise InputError(
            f"the sweep has no ${{vars.{'.'.join(path)}}}, so this would change nothing. Correct or remove it."
        )


def _check_new_experiment(path: list[str], value: Any, known: list[str]) -> None:
    is_whole = len(path) == 1 and isinstance(value, dict) and ("stage" in value or "command" in value)
    if not is_whole:
        whole = f"experiments.{path[0]}={{stage: ..., grid: ...}}"
        raise InputError(f"{unknown('experiment', path[0], known)} To add one, give it whole: {whole}.")


def _check_new_entry(section: str, path: list[str], known: list[str], texts: list[str]) -> None:
    """A stage's code may use an entry that the sweep never names, so one that is given whole is always accepted."""
    is_named = any(path[0] in text.split("/") for text in texts)  # also as in the task corpus/labels/NAME
    if len(path) > 1 and not is_named:
        problem = unknown(section.removesuffix("s"), path[0], known)
        raise InputError(f"{problem} To add one, give it whole: {section}.{path[0]}={{...}}.")
