"""Expands an experiment's axes into cells, a column at a time."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sentlm.config.ambiguous import read_as_values
from sentlm.config.document import Key, Places
from sentlm.errors import InputError, unknown
from sentlm.sweep.identity import canonical, same_value
from sentlm.sweep.plan.axis_forms import ComputedValues, values_of
from sentlm.sweep.plan.sweep_file import Experiment
from sentlm.sweep.store.manifest import ABSENT, Axis, Role

Values = Sequence[Any] | ComputedValues
Factor = dict[str, Values]
"""Axes that move together: one axis, or several that are zipped."""
AxisColumns = dict[str, list[int]]


@dataclass
class _Table:
    """Some cells, as a column of indexes for each axis."""

    size: int
    columns: AxisColumns


def _length(values: Values) -> int:
    return values.size if isinstance(values, ComputedValues) else len(values)


def _rows(factor: Factor) -> int:
    """The length that all a factor's axes have."""
    return _length(next(iter(factor.values())))


def _is_sampled(factor: Factor) -> bool:
    return any(isinstance(values, ComputedValues) and values.sampled for values in factor.values())


def _product(tables: list[_Table]) -> _Table:
    """Every combination of rows. The first table varies slowest."""
    size = math.prod(table.size for table in tables)
    columns: AxisColumns = {}
    inner = size
    for table in tables:
        outer = size // inner  # the combinations of the tables before this one
        inner //= table.size  # and of those after it
        for name, column in table.columns.items():
            columns[name] = list(chain.from_iterable([at] * inner for at in column)) * outer
    return _Table(size, columns)


class Grid:
    """The axes of one experiment. Building it checks their form and expands nothing."""

    def __init__(self, name: str, experiment: Experiment, places: Places) -> None:
        self._key: Key = ("experiments", name)
        self._experiment, self.places = experiment, places
        self._roles: dict[str, Role] = {}
        self._drawn_fractions: dict[str | None, str] = {}
        """The form of each axis that draws fractions."""
        self.keys: dict[str, Key] = {name: (*self._key, "params", name) for name in experiment.params}
        """Where each parameter is given."""
        self.rules_left: list[dict[str, Any]] = []
        """After `expand`, the rules of `exclude` that must wait for the axes of earlier steps."""
        self._unions = [self._union("grid", "compared"), self._union("tune", "tuned")]
        factors = (factor for union in self._unions for sub_grid in union for factor in sub_grid)
        if experiment.samples is not None and not any(map(_is_sampled, factors)):
            raise places.error(
                (*self._key, "samples"), "no axis is sampled. Remove it, or write one as {uniform: [0, 1]}."
            )
        if experiment.repeats is not None:
            if "seed" in self.keys:
                raise places.error(self.keys["seed"], "`repeats` already sets `seed`. Keep one of the two.")
            self._roles["seed"], self.keys["seed"] = "replicated", (*self._key, "repeats")
            self._unions.append([[{"seed": range(experiment.repeats)}]])

    def error_in(self, parameter: str | None, problem: object) -> InputError:
        """An error that points at the line that gives a parameter, or else at the experiment."""
        if parameter in self._drawn_fractions and re.search(r"\bint(eger)?\b", str(problem)):
            problem = f"{problem} To draw whole numbers, write `int_{self._drawn_fractions[parameter]}`."
        return self.places.error(self.keys.get(parameter or "", self._key), problem)

    def _union(self, section: str, role: Role) -> list[list[Factor]]:
        """The factors of each sub-grid under `grid` or `tune`."""
        given = getattr(self._experiment, section)
        key = (*self._key, section)
        if given == []:
            raise self.places.error(key, "the list of sub-grids is empty. Add one, or remove the key.")
        if isinstance(given, list):
            union = [self._factors(part, (*key, at), role) for at, part in enumerate(given)]
        else:
            union = [self._factors(given, key, role)]
        for name in self._experiment.params:
            if all(any(name in factor for factor in factors) for factors in union):
                raise self.places.error(self.keys[name], f"{name!r} is in both `{section}` and `params`. Keep one.")
        return union

    def _factors(self, part: dict[str, Any], key: Key, role: Role) -> list[Factor]:
        factors: list[Factor] = []
        for name, given in part.items():
            if name != "zip":
                factors.append({name: self._values(name, given, (*key, name), role)})
                continue
            zips = given if isinstance(given, list) and given else [given]
            for zipped in zips:
                if not isinstance(zipped, dict) or not zipped:
                    raise self.places.error((*key, name), "expected axes of equal length: {a: [1, 2], b: [3, 4]}.")
                factor = {axis: self._values(axis, values, (*key, name, axis), role) for axis, values in zipped.items()}
                if len({_length(values) for values in factor.values()}) > 1:
                    lengths = ", ".join(f"{axis} has {_length(values)}" for axis, values in factor.items())
                    raise self.places.error((*key, name), f"zipped axes must be of equal length, but {lengths}.")
                factors.append(factor)
        names = [name for factor in factors for name in factor]
        for name in names:
            if names.count(name) > 1:
                raise self.places.error(key, f"the axis {name!r} is given twice. Keep one.")
        sampled = {name: values for factor in factors if _is_sampled(factor) for name, values in factor.items()}
        listed = [factor for factor in factors if not _is_sampled(factor)]
        return [*listed, sampled] if sampled else listed  # one draw is a value of every sampled axis

    def _values(self, name: str, given: Any, key: Key, role: Role) -> Values:
        if self._roles.setdefault(name, role) != role:
            raise self.places.error(key, f"{name!r} is in both `grid` and `tune`. Keep one.")
        self.keys[name] = key
        if isinstance(given, dict):
            for form in given.keys() & {"uniform", "log_uniform"}:
                self._drawn_fractions[name] = form
            try:
                given = values_of(name, read_as_values(given), self._experiment.samples)
            except InputError as error:
                raise self.places.error(key, error) from None
        elif given is not None and not isinstance(given, list):
            raise self.places.error(key, f"an axis is a list. Write [{given}], or move it to `params`.")
        if given is None or not _length(given):
            raise self.places.error(key, "the axis is empty. Give it a value, or remove it.")
        return given

    def count(self) -> int:
        """The number of cells before `exclude`."""
        cells = 1
        for union in self._unions:
            cells *= sum(math.prod(map(_rows, sub_grid)) for sub_grid in union)
        return cells

    def expand(self, *, has_earlier_steps: bool = False) -> tuple[int, list[Axis]]:
        """The number of cells, and the axes with their columns. A cell that is named twice counts once."""
        axes = {name: Axis(name=name, role=role, values=[], index=[]) for name, role in self._roles.items()}
        seen: dict[str, dict[Any, int]] = {name: {} for name in axes}

        def index_of(name: str, value: Any) -> int:
            """A value's index on its axis, to which it is added if it is new."""
            known = seen[name]
            key = value if type(value) is int else canonical(value)
            if key not in known:
                known[key] = len(known)
                axes[name].values.append(value)
            return known[key]

        def factor_table(factor: Factor) -> _Table:
            return _distinct({name: [index_of(name, value) for value in values] for name, values in factor.items()})

        def union_table(union: list[list[Factor]]) -> _Table:
            return _stack([_product([factor_table(factor) for factor in sub_grid]) for sub_grid in union])

        table = _product([union_table(union) for union in self._unions])
        for name, axis in axes.items():
            axis.index = table.columns[name]
        if not self._experiment.exclude:
            return table.size, list(axes.values())
        rules = [rule for rule in self._experiment.exclude if not has_earlier_steps or rule.keys() <= axes.keys()]
        self.rules_left = [rule for rule in self._experiment.exclude if rule not in rules]
        keep = self.not_excluded(rules, axes.values(), table.size)
        return sum(keep), [axis.of_cells(keep) for axis in axes.values()]

    def not_excluded(self, rules: Iterable[dict[str, Any]], axes: Iterable[Axis], size: int) -> list[bool]:
        """For each cell, whether it is left by these rules of `exclude`."""
        keep, by_name = [True] * size, {axis.name: axis for axis in axes}
        for rule in rules:
            key = (*self._key, "exclude", self._experiment.exclude.index(rule))
            for cell in self._matches(rule, key, by_name, size):
                keep[cell] = False
        if not any(keep):
            raise self.places.error((*self._key, "exclude"), "it leaves no run. Narrow it, or remove the experiment.")
        return keep

    def _matches(self, rule: dict[str, Any], key: Key, axes: dict[str, Axis], size: int) -> Sequence[int]:
        """The cells that one rule of `exclude` names."""
        cells: Sequence[int] = range(size)
        for name, given in rule.items():
            if name not in axes:
                raise self.places.error((*key, name), unknown("axis", name, axes))
            axis, wanted = axes[name], set()
            values = dict(enumerate(axis.values))
            if name in self._experiment.params:  # it fills in where a sub-grid lacks the axis
                values[ABSENT] = self._experiment.params[name]
            lists_several = isinstance(given, list) and given not in axis.values
            for value in given if lists_several else [given]:
                indexes = {index for index, on_axis in values.items() if same_value(on_axis, value)}
                if not indexes:
                    raise self.places.error((*key, name), f"it matches nothing: {unknown(name, value, axis.values)}")
                wanted |= indexes
            cells = [cell for cell in cells if axis.index[cell] in wanted]
        if not cells or not rule:
            raise self.places.error(key, f"{rule} matches nothing: no cell has these values. Correct or remove it.")
        return cells


def _distinct(columns: AxisColumns) -> _Table:
    if not columns:
        return _Table(1, {})
    rows = list(dict.fromkeys(zip(*columns.values(), strict=True)))
    return _Table(len(rows), {name: [row[at] for row in rows] for at, name in enumerate(columns)})


def _stack(tables: list[_Table]) -> _Table:
    """The distinct rows of all the tables. A row has ABSENT on the axes that its table lacks."""
    if len(tables) == 1:
        return tables[0]
    names = dict.fromkeys(name for table in tables for name in table.columns)
    return _distinct(
        {name: [at for table in tables for at in table.columns.get(name, [ABSENT] * table.size)] for name in names}
    )
