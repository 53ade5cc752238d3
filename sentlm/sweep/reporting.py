"""What a stage tells the report about its results. The manifest keeps it, so a report imports no stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import msgspec
import orjson

from sentlm.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Caveat:
    """A sentence that tables and figures carry when a run's details show that it applies."""

    says: str
    detail: str
    equals: Any = None
    """The detail's value at which it applies. Without it, any value but null, false, 0 and an empty one."""

    def applies(self, value: Any) -> bool:
        """Whether it applies to a run whose detail has this value."""
        return bool(value) if self.equals is None else bool(value == self.equals)


@dataclass(frozen=True, kw_only=True)
class Suite:
    """Tasks whose scores are averaged in groups, and overall."""

    name: str
    """What a report file writes after `average:`."""
    title: str
    """The name of the overall mean."""
    groups: Mapping[str, list[str]] | str
    """Each group's tasks, or the name of the detail that gives a run's group."""
    over: str = "task"
    """The parameter that names a task."""
    into: str = "group"
    """The axis whose values are the groups."""
    overall_of: Literal["members", "groups"] = "members"
    prefix: str = ""
    """How the names of its tasks start. The default report averages an experiment that has several of them."""
    size: int | None = None
    """Where a detail gives the groups: the number of tasks below which the overall mean is partial."""


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """A stage's `reporting`. Every field may be left out."""

    metrics: tuple[str, ...] = ()
    """Every metric that the stage can give. Planning refuses a `select` on any other. Empty if they are not known."""
    headline: tuple[str, ...] = ()
    """The metrics to show when a report names none, the main one first. By default those with `test` in their name."""
    baselines: Mapping[str, str] = field(default_factory=dict)
    """Metrics that say what guessing would score, each with its name in a table's note."""
    suites: tuple[Suite, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    """Abbreviations and what they stand for. A table or a figure that shows one explains it."""
    model_size: tuple[str, ...] = ()
    """Parameters that set the model's size. A table states them where it stands beside published numbers."""
    text_details: tuple[str, ...] = ("samples",)
    """Details that hold a dataset's text. Archives leave them out."""

    correlated_as: Literal["predictor", "outcome", "either", "never"] = "either"
    """The default report correlates predictors with outcomes."""
    measured_on: tuple[str, ...] = ("dataset", "task")
    """Parameters that say on what a score was measured. Their values stand side by side, and are never compared."""
    subject: tuple[str, ...] = ()
    """Parameters that say what was measured. Two stages that both name some are correlated over those alone."""
    subject_if_varied: tuple[str, ...] = ()
    """More of them, which count only where an experiment compares their values."""
    family: str = "encoder"
    """Entries that agree on this parameter are not independent, so correlations are taken within its values."""


def check_reporting(reporting: Any, owner: str) -> None:
    """Raise `InputError` unless the `reporting` of the stage `owner` can be read back from a manifest."""
    if not isinstance(reporting, Reporting):
        raise InputError(f"{owner}.reporting is a {type(reporting).__name__}. Make it a sentlm.Reporting(...).")
    for key in fields(Reporting):
        value = getattr(reporting, key.name)
        try:
            msgspec.json.decode(orjson.dumps(value), type=key.type)
        except (TypeError, msgspec.ValidationError) as error:
            if isinstance(key.default, tuple) and isinstance(value, str | Suite | Caveat):
                item = repr(value) if isinstance(value, str) else f"{type(value).__name__}(...)"
                problem = f"takes a tuple. Write {key.name}=({item},), with the comma"
            else:
                problem = f"has a wrong value ({error}). Give it the type that sentlm.Reporting declares"
            raise InputError(f"{owner}.reporting: `{key.name}` {problem}.") from None
