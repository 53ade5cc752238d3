"""Validation through pydantic, with one plain message for the first thing that is wrong."""

import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from sentlm.config import ambiguous
from sentlm.config.ambiguous import Key, Refused
from sentlm.errors import InputError, unknown

M = TypeVar("M", bound=BaseModel)


class Section(BaseModel):
    """A part of a sweep or profile."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def leaves(annotation: Any) -> Iterator[Any]:
    """An annotation and all that are nested in it."""
    yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for argument in typing.get_args(annotation):
            yield from leaves(argument)


def _descend(model: type[BaseModel], location: Key) -> tuple[type[BaseModel], Any]:
    """The innermost model on the way to a location, and the annotation of the last field passed."""
    annotation = None
    for part in location:
        if isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            inner = (leaf for leaf in leaves(annotation) if isinstance(leaf, type) and issubclass(leaf, BaseModel))
            model = next(inner, model)
    return model, annotation


def _given(data: Any, location: Key) -> Key:
    """The location without the names that pydantic adds for the members of a union."""
    key: list[str | int] = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]  # type: ignore[index]
            key.append(part)
    return tuple(key)


def describe(model: type[BaseModel], data: Any, error: ValidationError, noun: str = "key") -> tuple[Key, str]:
    """The key that is wrong, and what to say of it."""
    problems = error.errors()
    first = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    location, value = first["loc"], first["input"]
    key = _given(data, location)
    if first["type"] == "extra_forbidden":
        fields = _descend(model, location[:-1])[0].model_fields
        return key, str(unknown(noun, location[-1], (info.alias or name for name, info in fields.items())))
    if first["type"] == "missing":
        return key, f"the {noun} {location[-1]!r} is required. Add it."
    if first["type"] in ("value_error", "assertion_error"):
        return key, first["msg"].split(", ", 1)[-1]
    same = [problem for problem in problems if _given(data, problem["loc"]) == key]
    wanted = " or ".join(dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in same))
    members = leaves(_descend(model, location)[1])
    literals = [leaf for leaf in members if typing.get_origin(leaf) is typing.Literal]
    choices = [choice for literal in literals for choice in typing.get_args(literal)]
    if choices and isinstance(value, str):
        also = f" It may be {wanted}." if len(same) > 1 else ""
        return key, f"{unknown(str(key[-1]) if key else 'value', value, choices)}{also}"
    wanted = wanted.split(" or instance of ")[0].replace("a valid dictionary", "a mapping").replace("a valid ", "a ")
    wanted = wanted.replace("a integer", "an integer").split(", unable to")[0]
    if wanted[0].islower() or wanted.startswith("'"):  # the end of pydantic's sentence, and not a whole one
        wanted = f"expected {wanted}"
    return key, f"got {repr(value)[:80]}; {wanted}."


def refused_by(check: Callable[[Any], object]) -> Refused:
    """A function from data to the keys that a pydantic validator refuses, for `ambiguous.settle`."""

    def refused(data: Any) -> set[Key]:
        try:
            check(data)
        except ValidationError as error:
            return {_given(data, problem["loc"]) for problem in error.errors()}
        return set()

    return refused


def validate(model: type[M], data: Any, where: str | Callable[[Key], str], *, final: bool = True) -> M:
    """`data` as a `model`. `where` starts the error: a text, or a function of the key that is wrong.

    Ambiguous values in `data` are settled in place. Unless this is `final`, those that fit either way stay open.
    """

    def located(key: Key) -> str:
        return where(key) if callable(where) else ".".join([where, *map(str, key)])

    strictly = refused_by(lambda reading: model.model_validate_json(orjson.dumps(reading), strict=True))
    ambiguous.settle(data, strictly, located if final else None)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        key, message = describe(model, data, error)
        raise InputError(f"{located(key)}: {message}") from None
