"""Settles an experiment's ambiguous values, such as `no`, by the types of the stage's parameters.

A command is given its numbers as they were typed. One whose spelling may be its meaning, as that of the release `3.10`
is, becomes text. A small one stays a number, so that `1e-3` and `0.001` are one run, and `spellings` has its text.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson
from pydantic import PydanticUserError, TypeAdapter

from sentlm.config import ambiguous
from sentlm.config.ambiguous import Ambiguous
from sentlm.config.document import Key, Places
from sentlm.config.schema import refused_by
from sentlm.sweep.placeholders import JSON_NUMBER, Spellings
from sentlm.sweep.plan.sweep_file import Experiment

_ONLY_A_NUMBER = re.compile(r"-?(\d+(\.\d*)?[eE]-\d+|0\.0000\d*[1-9])")
"""The usual ways to write a small number, which nobody uses for a name."""
_Slot = tuple[str, Any, str | int, Key]
"""A parameter's name, the list or mapping that holds one of its values, the value's index in that, and its key."""


def _axis_slots(axes: Any, key: Key) -> Iterator[_Slot]:
    """In a grid, a list of sub-grids, or what is under `zip`."""
    if isinstance(axes, list):
        for index, each in enumerate(axes):
            yield from _axis_slots(each, (*key, index))
        return
    for name, values in axes.items():
        if name == "zip":
            yield from _axis_slots(values, (*key, name))
        elif isinstance(values, list):
            yield from ((name, values, index, (*key, name)) for index in range(len(values)))


def _slots(experiment: dict[str, Any], key: Key) -> Iterator[_Slot]:
    for section in ("grid", "tune"):
        yield from _axis_slots(experiment[section], (*key, section))
    for section in ("params", "added"):
        yield from ((name, experiment[section], name, (*key, section, name)) for name in experiment[section])
    for number, rule in enumerate(experiment["exclude"]):
        yield from _axis_slots(rule, (*key, "exclude", number))
        yield from ((name, rule, name, (*key, "exclude", number, name)) for name in rule)
    protocol = experiment["protocol"]
    for option, rules in experiment.get(protocol, {}).items():
        for number, rule in enumerate(rules if isinstance(rules, list) else []):
            if isinstance(rule, dict):
                yield from ((name, rule, name, (*key, protocol, option, number, name)) for name in rule)


def _checker(annotation: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(list[annotation])
    except PydanticUserError:  # a class that JSON cannot hold
        return TypeAdapter(list[Any])


def _parts(experiment: Experiment) -> dict[str, Any]:
    """The keys of an experiment that hold values of its parameters."""
    parts = {name: getattr(experiment, name) for name in ("grid", "tune", "params", "added", "exclude", "protocol")}
    if experiment.protocol_options:
        parts[experiment.protocol] = experiment.protocol_options
    return parts


def _for_a_command(typed: Ambiguous, *, is_nested: bool) -> Any:
    """A value as a command's parameter has it. A number inside a list or a mapping must still be one in JSON."""
    stays = _ONLY_A_NUMBER.fullmatch(typed) or (is_nested and not JSON_NUMBER.fullmatch(typed))
    return typed.value if typed.is_number and stays else str(typed)


def spellings(experiment: Experiment) -> Spellings:
    """How the numbers among a command's parameters were typed, where that is not how JSON writes their values."""
    by_parameter: dict[str, dict[str, str]] = {}
    parts = _parts(experiment)
    if next(ambiguous.found_in(parts), None) is not None:
        for name, holder, index, _ in _slots(parts, ()):
            for inner, typed in ambiguous.found_in(holder[index]):
                if typed.is_number:
                    as_json = json.dumps(_for_a_command(typed, is_nested=bool(inner)))
                    by_parameter.setdefault(name, {}).setdefault(as_json, str(typed))
    return by_parameter


def settled(experiment: Experiment, type_of: Callable[[str], Any], key: Key, places: Places) -> Experiment:
    """The experiment with no ambiguous value left. It is the same object if it had none."""
    parts = _parts(experiment)
    if next(ambiguous.found_in(parts), None) is None:
        return experiment
    parts = ambiguous.replaced(parts, lambda each: each)  # a copy, to be changed in index
    for name, holder, index, where in _slots(parts, key):
        if experiment.command is not None:
            is_nested = not isinstance(holder[index], Ambiguous)
            holder[index] = ambiguous.replaced(holder[index], partial(_for_a_command, is_nested=is_nested))
        elif next(ambiguous.found_in(holder[index]), None):
            boxed = [holder[index]]
            _settle(boxed, _checker(type_of(name)), places.where(where))
            holder[index] = boxed[0]
    return experiment.model_copy(update=parts)


def _settle(boxed: list[Any], checker: TypeAdapter[Any], where: str) -> None:
    refused = refused_by(lambda each: checker.validate_json(orjson.dumps(each), strict=True))
    ambiguous.settle(boxed, refused, lambda _: where)
