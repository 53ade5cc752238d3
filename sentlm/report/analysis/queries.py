"""The part of a report file that defines scores: queries, and the sources and axes that they may name."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sentlm.config.schema import Section
from sentlm.report.labels import Text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Names = Annotated[list[str], BeforeValidator(_listed)]
Values = Annotated[list[Any], BeforeValidator(_listed)]
Alternatives = Annotated[list[dict[str, Values]], BeforeValidator(_listed)]


class Average(Section):
    """A mean over the values of one axis, or one for each group of them."""

    over: str
    groups: dict[str, Values] | str | None = None
    """Each group's members, or the name of the detail that gives a result's group. Without it there is one mean."""
    into: str = "group"
    """The axis whose values are the groups."""
    overall: str | None = None
    """The name of one more group, which holds everything."""
    overall_of: Literal["members", "groups"] = "members"
    spread: bool | Literal["seeds"] = True
    """Whether to give the standard deviation across the members. With `seeds`, it is that of each seed's mean."""


class Query(Section):
    """Some scores. The steps apply in the order of these fields."""

    sources: Names = Field(alias="from", min_length=1)
    metric: Names = []
    where: Alternatives = []
    per: Names = []
    average: Average | str | None = None
    """Or the name of a suite that a stage declares."""
    choose: str | None = None
    """An axis, such as `layer`. Of the scores along it, the one that is best on validation is kept."""
    choose_by: str | None = None
    """The validation metric for that. By default it is the one that `select` names, or the score's twin."""
    best: str | None = None
    best_on_test: bool = False
    """Lets `best` choose on a test score, for tasks that have no validation split."""
    set: dict[str, Any] = {}


class Number(Query):
    """Scores that are shown, with the decimals to show."""

    digits: int | None = Field(default=None, ge=0, le=12)


class Comparison(Section):
    """`left` minus `right`, for each pair that agrees on the axes in `pair`. It is an exhibit, and a source too."""

    title: Text = ""
    note: Text = ""
    left: Query
    right: Query
    names: list[Text] | None = Field(default=None, min_length=2, max_length=2)
    """What to call the two sides. By default it is what they differ in."""
    pair: Names = []
    gap: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The least difference that matters. The table then says how many seeds or test documents would show it."""
    digits: int | None = Field(default=None, ge=0, le=12)
    family: str | None = None
    """Comparisons that name the same family share one Holm correction."""


class Correlations(Section):
    """Correlations between two sets of scores. They are an exhibit, and a source for other queries too."""

    title: Text = ""
    note: Text = ""
    x: Query
    y: Query
    over: Names = Field(min_length=1)
    """The axes that name an entry on both sides."""
    rows: Names = []
    """Axes of `x`, and `columns` are axes of `y`: there is a correlation for each combination."""
    columns: Names = []
    within: str | Literal[False] | None = None
    """By default it is the encoder, if entries share one. False takes all entries as independent."""
    method: Literal["spearman", "pearson", "kendall"] = "spearman"
    family: str | None = None
    """Exhibits that name the same family share one Holm correction."""

    @model_validator(mode="after")
    def _entries_not_repeats(self) -> Self:
        if "seed" in self.over:
            raise ValueError("repeats of one entry are not independent entries. Take `seed` out of `over`.")
        return self


class Outside(Section):
    """A table of published scores."""

    source: str
    axes: Names = Field(min_length=1)
    """The columns that name a row. The other columns are metrics."""
    path: str | None = None
    rows: list[dict[str, Any]] = []
    unread: dict[str, str] = {}
    """Filled in from `path`: the columns that could not be read, each with the cause."""


class DerivedAxis(Section):
    """An axis whose values are groups of another axis's values."""

    of: str
    values: dict[str, Values]


class OwnMetric(Section):
    """A metric of the user's own: a function that is given a run's `Predictions`, and returns a number."""

    function: str
    """As `module:name`."""
    mode: Literal["max", "min"] | None = None
    """Whether higher or lower is better. By default the metric's name says."""

    @model_validator(mode="before")
    @classmethod
    def _function_alone(cls, given: Any) -> Any:
        return {"function": given} if isinstance(given, str) else given

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, function: str) -> str:
        module, _, name = function.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
            raise ValueError(f"{function!r} names no function. Write module:name, as in my_metrics:matthews.")
        return function


class Definitions(Section):
    """The keys of a report file that queries depend on."""

    optional: bool = False
    """Whether the sweep may lack experiments and values that this file names. Their exhibits are then left out."""
    labels: dict[str, dict[str, Text]] = {}
    """How the values of each axis are shown, and in what order."""
    headings: dict[str, Text] = {}
    """How the name of each axis is shown."""
    terms: dict[str, str] = {}
    """Abbreviations and what they stand for. An exhibit that shows one explains it."""
    axes: dict[str, DerivedAxis] = {}
    pretraining: str | None = None
    """The axis whose values are pretraining seeds. A test on a mean over several of them resamples them."""
    outside: dict[str, Outside] = {}
    metrics: dict[str, OwnMetric] = {}
    scores: dict[str, Query] = {}
    comparisons: dict[str, Comparison] = {}
    correlations: dict[str, Correlations] = {}
