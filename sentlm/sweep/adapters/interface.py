"""What the planner and the worker may ask of a stage, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sentlm.errors import unknown
from sentlm.sweep.context import Context
from sentlm.sweep.placeholders import Spellings
from sentlm.sweep.reporting import Reporting, check_reporting
from sentlm.sweep.user_code.reach import Program

if TYPE_CHECKING:
    from sentlm.sweep.catalogue import Catalogue, Input
    from sentlm.sweep.stage import Stage
    from sentlm.sweep.store.settings import Resources


@dataclass(slots=True)
class Call:
    """One run, as a worker hands it to its stage."""

    params: dict[str, Any]
    context: Context | None
    """None unless the stage `takes_context`."""


@dataclass(slots=True)
class Returned:
    """What a stage gave for one `Call`."""

    metrics: Any
    """Not yet checked."""
    params: dict[str, Any] | None = None
    """The parameters after validation, from a stage that validates them as it runs."""


class Adapter(ABC):
    """A stage of any kind. An attribute without a docstring means what that of `Stage` does."""

    target: str
    """`module:name`, from which a worker imports it."""
    name: str
    """What the ids of its runs and a profile call it, unless it has a built-in name."""
    title: str
    """What messages about its code call it."""
    version: Any = 1
    outside_id: Collection[str] = ()
    added: Mapping[str, Any] = {}
    same_result: Mapping[str, Any] = {}
    select: Mapping[str, str] | None = None
    trains = False
    accumulates = True
    saves = False
    costs: Sequence[str] = ()
    preload: Sequence[str] = ()
    reporting: Reporting | None = None
    inherits_reporting = False
    """Whether `reporting` is that of a base class, so that the stage may give metrics that it does not list."""

    parameters: Collection[str] = ()
    """The names that it declares. A dotted axis may reach into any of them."""
    required: Collection[str] = ()
    """Those that every cell must give. A `model` refuses a cell by itself, and so lists none."""
    model: "type[Stage] | None" = None
    """The class that is built for each cell, to validate its parameters together and to say what it needs.
    Without one, the planner checks each distinct value once and never visits a cell."""
    input_parameters: Sequence[str] = ()
    """Without a `model`: the required parameters on which `inputs` depends."""
    resources: "Resources | None" = None
    """Those of its jobs, where they are not simply what the profile gives a stage."""

    has_output = False
    """Whether it is a command or a function that is given a folder to keep."""

    takes_context = False
    """Whether a run is given folders, inputs and upstream runs. That costs more than all else in an empty run."""
    shared_pass_module: str | None = None
    """The module that defines its `run_together`. None if it does siblings no faster together than apart."""

    # What the planner asks.

    def check_definition(self) -> None:
        """Raise `InputError` if the stage's own code declares something that cannot work."""
        if self.reporting is not None:
            check_reporting(self.reporting, self.title)

    def supply(self, steps: Collection[str], given: Collection[str]) -> None:
        """Take out of `required` what sentlm supplies to an experiment with these earlier steps and parameters."""
        supplied = {f"{step}.{what}" for step in steps for what in ("output", "metrics")}
        self.required = [name for name in self.required if name not in supplied]

    def takes(self, name: str) -> bool:
        """Whether it has a parameter of this name, which an axis of an earlier step then sets."""
        return name in self.parameters or name in self.required

    def check_name(self, name: str) -> None:
        """Raise `InputError` unless the stage takes this parameter."""
        if name not in self.parameters:
            raise unknown("parameter", name, self.parameters)

    @abstractmethod
    def type_of(self, name: str) -> Any:
        """A parameter's annotation, or `Any`."""

    def checked(self, name: str, values: list[Any]) -> list[Any]:
        """Some values of one parameter, as the manifest is to have them. Raise `InputError` for a wrong one."""
        return values

    def defaults(self, reached_into: Collection[str]) -> Mapping[str, Any]:
        """The defaults, as JSON, that are filled in before any cell is checked.

        They must include those of `reached_into`, the parameters of which a dotted axis changes one key.
        """
        return {}

    def folds_of(self, catalogue: "Catalogue", name: str, value: str) -> Sequence[str]:
        """What stands for each fold in a parameter whose value names a dataset with `folds`. Otherwise empty."""
        return self.model.folds_of(catalogue, name, value) if self.model else ()

    def inputs(self, values: Mapping[str, Any]) -> Mapping[str, "Input"]:
        """What a run with these values of `input_parameters` needs, if the stage has no `model` to say so."""
        return {}

    def spellings(self) -> Spellings:
        """How the numbers were typed that it is given as text."""
        return {}

    def code_parameters(self, values: Mapping[str, Iterable[Any]]) -> Sequence[str]:
        """Those of the parameters, which take these values, that say which of the user's code a run starts."""
        return ()

    def program(self, start: Program, code_values: Mapping[str, Any]) -> Program:
        """`start` with the user's code of a run that has these values of `code_parameters`."""
        if self.target.startswith("sentlm."):
            return start
        return replace(start, targets=(self.target,), has_parameters=True, unnamed=tuple(sorted(self.outside_id)))

    # What the worker asks.

    @abstractmethod
    def run(self, calls: Sequence[Call]) -> list[Returned]:
        """Do one run, or some siblings in one pass."""
