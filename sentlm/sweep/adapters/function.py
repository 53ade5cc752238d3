"""The adapter of a plain function, whose signature declares its parameters."""

import dis
import inspect
import re
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import orjson

from sentlm.errors import InputError, blaming, unknown
from sentlm.sweep.adapters.interface import Adapter, Call, Returned
from sentlm.sweep.context import Context
from sentlm.sweep.identity import canonical
from sentlm.utils.links import mend_links

_READS_FRAMES = frozenset({"locals", "vars", "eval", "exec", "currentframe", "_getframe"})
"""Code that uses one of these can read an argument without naming it."""


def _is_json(value: Any) -> bool:
    try:
        canonical(value)
        orjson.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def _may_read(function: Callable[..., Any], argument: str) -> bool:
    """False only if the function's code shows that it never looks at one of its arguments."""
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return True
    code = function.__code__
    if argument not in code.co_varnames or argument in code.co_cellvars or not _READS_FRAMES.isdisjoint(code.co_names):
        return True
    return any(
        argument in (step.argval if isinstance(step.argval, tuple) else [step.argval])  # Python 3.13 loads two at once
        for step in dis.get_instructions(code)
        if step.opcode in dis.haslocal
    )


def _parameter_for(step: str) -> str:
    """The parameter through which a function is given an earlier step."""
    return re.sub(r"\W", "_", step)


class FunctionAdapter(Adapter):
    """The function's optional attributes `version`, `added` and `reporting` mean what those of a `Stage` do.

    A parameter that is named after an earlier step gets its run, and one called `output` gets a folder to keep.
    """

    def __init__(self, function: Callable[..., Any], target: str) -> None:
        try:
            signature = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise InputError("its parameters cannot be read. Wrap it in a Python function.") from None
        named = [one for one in signature if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        self._function = function
        self._other_keywords = next((one.name for one in signature if one.kind is one.VAR_KEYWORD), None)
        """The name after `**` in its signature."""
        self._defaults = {parameter.name: parameter.default for parameter in named if _is_json(parameter.default)}
        self.target = self.name = target
        self.title = getattr(inspect.unwrap(function), "__name__", "the stage")
        self.version = getattr(function, "version", 1)
        self.added = getattr(function, "added", {})
        self.reporting = getattr(function, "reporting", None)
        self.parameters = [parameter.name for parameter in named]
        self.required = [parameter.name for parameter in named if parameter.default is parameter.empty]
        self.takes_context = "output" in self.required

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self._function)
        except Exception:  # an annotation may be any text
            return {}

    def supply(self, steps: Collection[str], given: Collection[str]) -> None:
        supplied = {_parameter_for(step) for step in steps}
        for name in supplied.intersection(given):
            with blaming(name):
                raise InputError(f"{name} is the experiment that this one needs. Give the parameter another name.")
        self.has_output = "output" in self.required and "output" not in (*given, *supplied)
        self.required = [name for name in self.required if name not in supplied]
        if self.has_output:
            self.required.remove("output")

    def check_name(self, name: str) -> None:
        if self._other_keywords is None:
            super().check_name(name)
        elif name not in self.parameters and not _may_read(self._function, self._other_keywords):
            raise InputError(
                f"{self.title} never reads **{self._other_keywords}, so it would ignore {name}. "
                "Correct the name, or add it to the function's parameters."
            )

    def type_of(self, name: str) -> Any:
        """A parameter's annotation. Without one, a default that is text or a boolean shows what is wanted."""
        default = self._defaults.get(name)
        return self._annotations.get(name, type(default) if isinstance(default, bool | str) else Any)

    def checked(self, name: str, values: list[Any]) -> list[Any]:
        """The values, if they fit a parameter annotated with a plain type or a `Literal`. 1 is 1.0 for a float."""
        annotation = self._annotations.get(name)
        nullable = name in self._defaults and self._defaults[name] is None
        members = typing.get_args(annotation)
        if len(members) == 2 and type(None) in members:
            annotation = next(member for member in members if member is not type(None))
            nullable = True
        if typing.get_origin(annotation) is typing.Literal:
            for value in values:
                if value not in typing.get_args(annotation) and not (nullable and value is None):
                    raise unknown(name, value, typing.get_args(annotation))
        elif annotation in (int, float, str, bool):
            values = [float(value) if annotation is float and type(value) is int else value for value in values]
            for value in values:
                if type(value) is not annotation and not (nullable and value is None):
                    raise InputError(f"got {value!r}; the function takes {name}: {annotation.__name__}.")
        return values

    def defaults(self, reached_into: Collection[str]) -> Mapping[str, Any]:
        return self._defaults

    @cached_property
    def _defaults_as_stored(self) -> dict[str, Any]:
        """The defaults that JSON changes, such as a tuple, as they come back from a manifest."""
        return {
            name: orjson.loads(orjson.dumps(default, default=float, option=orjson.OPT_NON_STR_KEYS))
            for name, default in self._defaults.items()
            if type(default) not in (type(None), bool, int, float, str, list)
        }

    def run(self, calls: Sequence[Call]) -> list[Returned]:
        [call] = calls
        params = call.params
        for name, stored in self._defaults_as_stored.items():
            if params.get(name) == stored:  # the function gets its own object back
                params[name] = self._defaults[name]
        if call.context is None:
            return [Returned(self._function(**params))]
        arguments = params | self._earlier_steps(call.context)
        if not self.takes_context or "output" in arguments:
            return [Returned(self._function(**arguments))]
        call.context.artifact.mkdir(parents=True)
        metrics = self._function(**arguments, output=call.context.artifact)
        mend_links(call.context.artifact)
        return [Returned(metrics, dict(call.context.params))]

    def _earlier_steps(self, context: Context) -> dict[str, Any]:
        """The arguments that are the run of a step that it needs, or the runs of one that it gathers."""
        gathered = {name.rpartition("/")[0] for name in context.upstream}
        runs = {step: context.gathered(step) for step in gathered if step} | dict(context.upstream)
        return {_parameter_for(step): run for step, run in runs.items() if _parameter_for(step) in self.parameters}
