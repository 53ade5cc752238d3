"""The adapter of a subclass of `Stage`, whose fields are its parameters."""

import typing
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from sentlm.config import schema
from sentlm.errors import InputError
from sentlm.sweep.adapters.interface import Adapter, Call, Returned
from sentlm.sweep.stage import Stage


class ClassAdapter(Adapter):
    """Takes all that it says from the class."""

    takes_context = True

    def __init__(self, cls: type[Stage]) -> None:
        self._class = self.model = cls
        self.target = self.name = f"{cls.__module__}:{cls.__qualname__}"
        self.title = cls.__name__
        self.version = cls.version
        self.outside_id = cls.outside_id
        self.added = cls.added
        self.same_result = cls.same_result
        self.select = cls.select
        self.trains = bool(cls.trains)
        self.accumulates = bool(cls.accumulates)
        self.saves = bool(cls.saves or cls.trains)
        self.costs = cls.costs
        self.preload = cls.preload
        self.reporting = cls.reporting
        self.inherits_reporting = "reporting" not in vars(cls)
        self.parameters = list(cls.model_fields)
        if cls.run_together.__module__ != Stage.__module__:
            self.shared_pass_module = cls.run_together.__module__

    def check_definition(self) -> None:
        super().check_definition()
        for name, field in self._class.model_fields.items():
            if any((typing.get_origin(leaf) or leaf) in (set, frozenset) for leaf in schema.leaves(field.annotation)):
                raise InputError(f"{self.title}.{name} is a set, whose order would change run ids. Use a tuple.")

    def type_of(self, name: str) -> Any:
        field = self._class.model_fields.get(name)
        return field.annotation if field else Any

    def defaults(self, reached_into: Collection[str]) -> Mapping[str, Any]:
        """Only those that are asked for. A validator may derive any other from a cell's parameters."""
        fields = {name: self._class.model_fields[name] for name in reached_into}
        return {
            name: to_jsonable_python(field.get_default(call_default_factory=True))
            for name, field in fields.items()
            if not field.is_required()
        }

    def run(self, calls: Sequence[Call]) -> list[Returned]:
        runs = []
        for call in calls:
            assert call.context is not None
            runs.append((self._class(**call.params), call.context))
        if len(runs) > 1:
            metrics_of_runs = self._class.run_together(runs)
        else:
            [(stage, context)] = runs
            metrics_of_runs = [stage.run(context)]
        return [
            Returned(metrics, stage.model_dump(mode="json"))
            for (stage, _), metrics in zip(runs, metrics_of_runs, strict=True)
        ]
