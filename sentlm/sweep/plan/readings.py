"""Settles an experiment's ambiguous values, such as `no`, by the types of the stage's parameters."""

from collections.abc import Callable, Iterator
from typing import Any

import orjson
from pydantic import PydanticUserError, TypeAdapter

from sentlm.config import ambiguous
from sentlm.config.document import Key, Places
from sentlm.config.schema import refused_by
from sentlm.sweep.plan.sweep_file import Experiment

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
    for name in experiment["params"]:
        yield name, experiment["params"], name, (*key, "params", name)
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


def settled(experiment: Experiment, type_of: Callable[[str], Any], key: Key, places: Places) -> Experiment:
    """The experiment with no ambiguous value left. It is the same object if it had none."""
    parts = {name: getattr(experiment, name) for name in ("grid", "tune", "params", "exclude", "protocol")}
    if experiment.protocol_options:
        parts[experiment.protocol] = experiment.protocol_options
    if next(ambiguous.found_in(parts), None) is None:
        return experiment
    parts = ambiguous.replaced(parts, lambda each: each)  # a copy, to be changed in index
    for name, holder, index, where in _slots(parts, key):
        if next(ambiguous.found_in(holder[index]), None):
            boxed = [holder[index]]
            _settle(boxed, _checker(type_of(name)), places.where(where))
            holder[index] = boxed[0]
    return experiment.model_copy(update=parts)


def _settle(boxed: list[Any], checker: TypeAdapter[Any], where: str) -> None:
    refused = refused_by(lambda each: checker.validate_json(orjson.dumps(each), strict=True))
    ambiguous.settle(boxed, refused, lambda _: where)
