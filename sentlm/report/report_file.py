"""The report file: which scores, tables, figures, correlations, numbers and findings a report has."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sentlm.config import document
from sentlm.config.document import Key, Places
from sentlm.config.schema import Section, validate
from sentlm.errors import InputError
from sentlm.report.score_files import read_table
from sentlm.sweep.store.manifest import Manifest
from sentlm.utils import shipped

EXHIBITS = ("tables", "figures", "comparisons", "correlations", "stability")
SCORECARD = "scorecard"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Names = Annotated[list[str], BeforeValidator(_listed)]
Values = Annotated[list[Any], BeforeValidator(_listed)]
Alternatives = Annotated[list[dict[str, Values]], BeforeValidator(_listed)]


class Average(Section):
    over: str
    groups: dict[str, Values] | str | None = None
    """Each group's members, or the name of the detail that gives a result's group. Without it there is one mean."""
    into: str = "group"
    """The axis whose values are the groups."""
    overall: str | None = None
    """The name of one more group, which holds everything."""
    overall_of: Literal["members", "groups"] = "members"
    spread: bool = True
    """Whether the members are alike enough for their standard deviation to mean something."""


class Query(Section):
    """Some scores. The steps apply in the order of these fields."""

    sources: Names = Field(alias="from", min_length=1)
    metric: Names = []
    where: Alternatives = []
    per: Names = []
    average: Average | str | None = None
    """Or the name of a suite that a stage declares."""
    best: str | None = None
    best_on_test: bool = False
    """Lets `best` choose on a test score, for tasks that have no validation split."""
    set: dict[str, Any] = {}


class Number(Query):
    digits: int | None = Field(default=None, ge=0, le=12)


class Exhibit(Number):
    title: str = ""
    note: str = ""
    rows: Names = []
    columns: Names = []
    panels: Names = []
    settings: bool = False
    """Whether each row also shows its winning setting."""
    terminal: bool | None = None
    draw: Literal["points", "lines", "heatmap"] | None = None
    unit: str = ""
    """The label of a figure's scale."""
    shade: Literal["all", "rows", "columns"] = "all"
    """What a heat map's shades are relative to."""
    scale: Literal["shared", "own"] | None = None
    """Of a figure's panels. By default they share one if they show the same metric."""
    needs: Alternatives = []
    """Each must match a score that was measured here, or the exhibit is left out."""
    compares: Names = []
    """Axes that must have two values with a score, or the exhibit is left out."""
    against: dict[str, Any] = {}
    """The baseline: each number is tested against the one that has these values and is otherwise in its place."""
    bold_best: Names = []
    """The axes along which numbers compete. The best is bold, and those not clearly behind it are marked."""

    @property
    def shown_axes(self) -> list[str]:
        return [*self.panels, *self.rows, *self.columns]


class Comparison(Section):
    """`left` minus `right`, for every pair of them that agrees on the axes in `pair`."""

    title: str = ""
    note: str = ""
    left: Query
    right: Query
    pair: Names = []
    digits: int | None = Field(default=None, ge=0, le=12)
    family: str | None = None
    """Comparisons that name the same family share one Holm correction."""


class Correlations(Section):
    title: str = ""
    note: str = ""
    x: Query
    y: Query
    over: Names = Field(min_length=1)
    """The axes that name an entry on both sides."""
    rows: Names = []
    """Axes of `x`, and `columns` are axes of `y`: there is a correlation for each combination."""
    columns: Names = []
    within: str | None = None
    method: Literal["spearman", "pearson", "kendall"] = "spearman"
    family: str | None = None
    """Exhibits that name the same family share one Holm correction."""

    @model_validator(mode="after")
    def _entries_not_repeats(self) -> Self:
        if "seed" in self.over:
            raise ValueError("repeats of one entry are not independent entries. Take `seed` out of `over`.")
        return self


class Stability(Query):
    title: str = ""
    note: str = ""
    rows: str
    between: str
    over: Names = Field(min_length=1)
    at_least: float
    published_unstable: Values = []


class Rule(Section):
    """A test of `left` minus `right`, on every pair of them that agrees on the axes in `pair`."""

    says: str
    left: Query
    right: Query | None = None
    pair: Names = []
    above: float | None = None
    below: float | None = None
    share: float = Field(default=1.0, gt=0, le=1)
    """The share of pairs that must pass."""
    min_pairs: int = Field(default=1, ge=1)
    min_n: int = Field(default=1, ge=1)
    """The least n of each number: seeds, members of an average, or entries of a correlation."""

    @model_validator(mode="after")
    def _has_margin(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a rule needs its margin. Add `above`, `below` or both.")
        return self


class Finding(Section):
    claim: str
    rules: list[Rule] = Field(min_length=1)


class Outside(Section):
    source: str
    axes: Names = Field(min_length=1)
    """The columns that name a row. The other columns are metrics."""
    path: str | None = None
    rows: list[dict[str, Any]] = []
    unread: dict[str, str] = {}
    """Filled in from `path`: the columns that could not be read, each with the cause."""


class DerivedAxis(Section):
    of: str
    values: dict[str, Values]


class ReportFile(Section):
    extends: None = None
    """Another report file. `load` resolves it, so a checked file has none."""
    title: str = ""
    optional: bool = False
    """Whether the sweep may lack experiments and values that this file names. Their exhibits are then left out."""
    labels: dict[str, dict[str, str]] = {}
    """How the values of each axis are shown, and in what order."""
    terms: dict[str, str] = {}
    """Abbreviations and what they stand for. An exhibit that shows one explains it."""
    axes: dict[str, DerivedAxis] = {}
    pretraining: str | None = None
    """The axis whose values are pretraining seeds. A test on a mean over several of them resamples them."""
    outside: dict[str, Outside] = {}
    scores: dict[str, Query] = {}
    tables: dict[str, Exhibit] = {}
    figures: dict[str, Exhibit] = {}
    comparisons: dict[str, Comparison] = {}
    correlations: dict[str, Correlations] = {}
    stability: dict[str, Stability] = {}
    numbers: dict[str, Number] = {}
    findings: list[Finding] = []
    appendix: bool = True


class ReportSpec:
    """A checked report file. `data` stands alone: the rows of outside tables are in it."""

    def __init__(self, data: dict[str, Any], places: Places) -> None:
        self.data, self.places = data, places
        self.file = validate(ReportFile, data, places.where)
        self._check_names()

    def _check_names(self) -> None:
        taken = {SCORECARD: "the scorecard"}
        for section in ("outside", "scores", *EXHIBITS):
            for name in getattr(self.file, section):
                if section in EXHIBITS and not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}", name):
                    raise self.places.error((section, name), "this names a file. Use letters, digits, - and _ only.")
                if name.lower() in taken:
                    raise self.places.error((section, name), f"the name is taken by {taken[name.lower()]}. Rename one.")
                taken[name.lower()] = f"{section}.{name}"
        for name in self.file.numbers:
            if not re.fullmatch("[A-Za-z]+", name) or name.startswith("end") or name == "sentlm":
                raise self.places.error(
                    ("numbers", name), "this names a LaTeX macro. Use letters only, as in BestScore."
                )


def _extended(base: dict[str, Any], own: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    """A section gains or replaces whole items by name, and null drops one. Labels merge down to a single value.

    `depth` is how many levels of mappings are merged. Below those, `own` replaces `base`.
    """
    merged = dict(base)
    for name, value in own.items():
        if value is None and name in base:
            del merged[name]
        elif depth > 1 and isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = _extended(base[name], value, depth if name == "labels" else depth - 1)
        else:
            merged[name] = value
    return merged


def _read(path: Path, above: tuple[Path, ...]) -> tuple[dict[str, Any], Places]:
    """A file on top of the one that it extends, whose findings come before its own."""
    own, places = document.load(path)
    name = own.pop("extends", None)
    if name is None:
        return own, places
    if not isinstance(name, str):
        raise places.error(("extends",), "expected one report file: a path, or a shipped name such as paper.")
    folder = shipped.folder("analysis") if name in shipped.names("analysis") else path.parent
    try:
        found = shipped.find("analysis", name, folder)
    except InputError as error:
        raise places.error(("extends",), error) from None
    if found in (*above, path):
        raise places.error(("extends",), f"{name!r} extends this file in turn. Remove one of the two.")
    base = load(found, (*above, path))
    merged, lines = _extended(base.data, own), dict(base.places.lines)
    if isinstance(own.get("findings"), list):
        merged["findings"] = [*base.data.get("findings", []), *own["findings"]]
    for key, line in places.lines.items():
        if key[0] == "findings" and len(key) > 1 and isinstance(key[1], int):
            number = len(base.file.findings) + int(key[1])
            lines[("findings", number, *key[2:])] = line
        else:
            lines[key] = line
    return merged, Places(path, lines)


def load(path: Path, above: tuple[Path, ...] = ()) -> ReportSpec:
    """`above` are the files that extend it."""
    data, places = _read(path, above)
    for name, outside in ReportSpec(data, places).file.outside.items():
        key: Key = ("outside", name)
        has_path, has_rows = outside.path is not None, bool(outside.rows)
        if has_path == has_rows:
            raise places.error(key, "give either `path` or `rows`.")
        if outside.path is not None:
            table = path.parent / os.path.expanduser(outside.path)
            if not table.is_file():
                raise places.error((*key, "path"), f"there is no file {table}. The path starts at the report file.")
            read = read_table(table, outside.axes)
            data["outside"][name] = {"source": outside.source, "axes": outside.axes, "rows": read.rows}
            if read.unread:
                data["outside"][name]["unread"] = read.unread
    return ReportSpec(data, places)


def for_sweep(manifest: Manifest, chosen: str | None = None) -> ReportSpec | None:
    """The report file that the user chose, else the one that came in an archive, else the one that the sweep names."""
    if chosen:
        return load(shipped.find("analysis", chosen))
    if isinstance(carried := manifest.definition.get("report"), dict):
        return ReportSpec(carried, Places(Path("the archive's report file")))
    if manifest.report is None:
        return None
    try:
        path = shipped.find("analysis", manifest.report, shipped.folder("analysis"))
    except InputError:
        raise InputError(
            f"the sweep's report file {manifest.report} is not there. Name it with --file, or use --default."
        ) from None
    return load(path)
