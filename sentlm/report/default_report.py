"""The report of a sweep that names no report file, written from the roles of its axes."""

import itertools
from pathlib import Path
from typing import Any

from sentlm.config.document import Places
from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.analysis.points import METRIC, dataset_of_task
from sentlm.report.escape import slug
from sentlm.report.exhibits.findings import SCORECARD
from sentlm.report.report_file import ReportSpec
from sentlm.sweep.metrics import alternatives
from sentlm.sweep.reporting import Suite

_LONG_UP_TO = 30
"""A tuned experiment with no more entries than this gets a row for each, with its setting."""
_MOST_SERIES, _MOST_PANELS, _MOST_DOTS = 4, 12, 160
"""What a figure of one column can hold. A panel holds a quarter of the dots."""
_MOST_METRICS = 6


def _values(experiment: ExperimentResults, axis: str) -> list[str]:
    fixed = experiment.fixed.get(axis)
    values = dict.fromkeys(entry.axes.get(axis, fixed) for entry in experiment.entries)
    return [value for value in values if value is not None]


def _datasets(experiment: ExperimentResults) -> list[str]:
    """The datasets whose labels it predicts."""
    return _values(experiment, "dataset") or list(filter(None, map(dataset_of_task, _values(experiment, "task"))))


def _short(names: list[str]) -> dict[str, str]:
    """Task names without the parts between slashes that all of them share."""
    parts = [name.split("/") for name in names]
    shared = set.intersection(*map(set, parts)) if len(names) > 1 else set()
    short = ["/".join(part for part in pieces if part not in shared) for pieces in parts]
    return dict(zip(names, short, strict=True)) if all(short) and len(set(short)) == len(short) else {}


def _suites(experiment: ExperimentResults) -> list[Suite]:
    """The suites of which the experiment has several tasks."""
    return [
        suite
        for suite in experiment.reporting.suites
        if suite.over in experiment.compared
        and sum(task.startswith(suite.prefix) for task in _values(experiment, suite.over)) > 1
    ]


def _main_score(experiment: ExperimentResults) -> dict[str, Any]:
    """The query for each entry's main score. Where several metrics could be it, the first is asked for by name."""
    rivals = experiment.rival_metrics
    return {"from": experiment.name} | ({"metric": rivals[:1]} if rivals else {})


def _main_name(experiment: ExperimentResults) -> str:
    """What a title calls the scores of `_main_score`."""
    metrics = experiment.rival_metrics[:1] or experiment.main_metrics
    return metrics[0] if len(metrics) == 1 else "main score"


class _DefaultReport:
    def __init__(self, experiments: list[ExperimentResults]) -> None:
        self.file: dict[str, Any] = {"optional": True, "labels": {}, "tables": {}, "figures": {}, "correlations": {}}
        self._names = {SCORECARD}
        tasks = list(dict.fromkeys(task for experiment in experiments for task in _values(experiment, "task")))
        self.file["labels"]["task"] = _short(tasks)

    def _add(self, section: str, wanted: str, **exhibit: Any) -> None:
        stem = slug(wanted).lstrip("+.-") or "x"
        numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(name for name in numbered if name.lower() not in self._names)
        self._names.add(name.lower())
        self.file[section][name] = exhibit

    def describe(self, experiment: ExperimentResults) -> None:
        """Datasets or tasks go side by side, unless the table is short enough to show each entry's setting."""
        name, varying, headline = experiment.name, experiment.varying, experiment.headline
        along = [axis for axis in varying if axis in experiment.reporting.measured_on][:1]
        down = [axis for axis in varying if axis not in along]
        panels = len(_values(experiment, along[0])) if along else 1
        constant = [f"{axis} {value}" for axis, value in experiment.entries[0].axes.items() if axis not in varying]
        title = name + (f" ({', '.join(constant)})" if constant else "")
        validation = [metric for metric in experiment.metrics if metric in alternatives(experiment.selects_on or "")]
        shows_everything = not experiment.reporting.metrics  # of a stage that names none, any may matter
        everything = list(dict.fromkeys([*headline, *validation, *(experiment.metrics if shows_everything else ())]))
        main = [*experiment.main_metrics, *validation] if experiment.tuned and not shows_everything else everything
        long = {"from": name, "rows": [*along, *down], "columns": [METRIC], "settings": True, "title": title}
        shown = long | {"metric": list(dict.fromkeys(main))}
        cells = len({tuple(map(entry.axes.get, down)) for entry in experiment.entries}) * panels
        mostly_filled = along and down and 2 * len(experiment.entries) > cells
        side_by_side = mostly_filled and (len(experiment.entries) > _LONG_UP_TO or not experiment.tuned)
        if side_by_side and (len(headline) == 1 or not shows_everything):
            shown = _main_score(experiment) | {"rows": down, "columns": along}
            shown["title"] = f"{title}: {_main_name(experiment)}"
        self._add("tables", name, **shown, note=_baselines(experiment))
        if shown.get("metric") != everything:
            self._add("tables", f"{name}_entries", **long, metric=everything, terminal=False)
        for suite in _suites(experiment):
            averages = _main_score(experiment) | {"average": suite.name, "rows": down, "columns": [suite.into]}
            self._add("tables", f"{name}_{suite.name}", **averages, title=f"{name}: group averages ({suite.name})")
        self._add_figure(experiment, down, along, title)

    def _add_figure(self, experiment: ExperimentResults, down: list[str], along: list[str], title: str) -> None:
        """A dot plot of the main metric, if one column of a paper can hold it."""
        panels = len(_values(experiment, along[0])) if along else 1
        series = down[-1:] if len(down) > 1 and len(_values(experiment, down[-1])) <= _MOST_SERIES else []
        dots = len(experiment.entries)
        if down and panels <= _MOST_PANELS and dots <= min(_MOST_DOTS, panels * _MOST_DOTS // 4):
            figure = _main_score(experiment) | {"rows": down[: len(down) - len(series)], "columns": series}
            metric = _main_name(experiment)
            self._add("figures", f"{experiment.name}_{metric}", **figure, panels=along, title=f"{title}: {metric}")

    def set_side_by_side(self, experiments: list[ExperimentResults]) -> None:
        """One table for the commands that predict a dataset's test split, and the other experiments that do."""
        plain = [experiment for experiment in experiments if not experiment.rival_metrics]
        commands = [own for own in plain if own.block.is_command and own.reporting.headline]
        datasets = list(dict.fromkeys(dataset for command in commands for dataset in _datasets(command)))
        metrics = {metric for command in commands for metric in command.main_metrics}
        met = [own for own in plain if set(_datasets(own)) & set(datasets) and metrics & set(own.main_metrics)]
        if len(met) > 1:
            axes = dict.fromkeys(axis for own in met for axis in own.varying if axis not in ("dataset", "task"))
            shown = list(dict.fromkeys(metric for own in met for metric in own.main_metrics))
            self._add(
                "tables",
                "by_dataset",
                **{"from": [own.name for own in met]},
                where={"dataset": datasets},
                rows=["experiment", *axes],
                columns=["dataset", *([METRIC] if len(shown) > 1 else [])],
                title=f"By dataset: {shown[0] if len(shown) == 1 else 'main score'}",
            )

    def relate(self, x: ExperimentResults, y: ExperimentResults) -> None:
        """Correlate two experiments over the compared axes that they share."""
        over = _shared_axes(x, y)
        shared = _places(x, over) & _places(y, over)
        if not over or len(shared) < 2:
            return
        family = x.reporting.family
        families = {place[over.index(family)] for place in shared} if family in over else set()
        (x_query, rows), (y_query, columns) = _side(x, over), _side(y, over)
        title = f"Correlation of {x.name} with {y.name}"
        common: dict[str, Any] = {"y": y_query, "columns": columns, "over": over, "family": f"{x.name} {y.name}"}
        common["within"] = family if 1 < len(families) < len(shared) else None
        suites = [] if "average" in x_query else _suites(x)  # a query has room for one average
        for suite in suites:
            averages = {
                "x": x_query | {"average": suite.name},
                "rows": [suite.into, *(axis for axis in rows if axis != suite.over)],
                "title": f"{title}: {suite.name}",
            }
            self._add("correlations", f"{x.name}_{suite.name}_vs_{y.name}", **common, **averages)
        self._add("correlations", f"{x.name}_vs_{y.name}", **common, x=x_query, rows=rows, title=title)


def _places(experiment: ExperimentResults, axes: list[str]) -> set[tuple[str | None, ...]]:
    """The combinations of these axes that its entries have."""
    return {tuple(entry.axes.get(axis, experiment.fixed.get(axis)) for axis in axes) for entry in experiment.entries}


def _shared_axes(x: ExperimentResults, y: ExperimentResults) -> list[str]:
    """The axes that name an entry of both, and that take several values between them."""
    left_out = {*x.reporting.measured_on, *y.reporting.measured_on, "seed"}
    axes = [axis for axis in dict.fromkeys([*x.compared, *y.compared]) if axis not in left_out]
    if x.reporting.subject and y.reporting.subject:
        allowed = (*x.reporting.subject, *x.reporting.subject_if_varied)
        axes = [axis for axis in dict.fromkeys([*axes, *x.reporting.subject]) if axis in allowed]
    on_both = [axis for axis in axes if _values(x, axis) and _values(y, axis)]
    return [axis for axis in on_both if len({*_values(x, axis), *_values(y, axis)}) > 1]


def _baselines(experiment: ExperimentResults) -> str:
    """What guessing would score, as a note."""
    varied = [axis for axis in experiment.reporting.measured_on if len(_values(experiment, axis)) > 1]
    sentences = []
    for metric, label in experiment.reporting.baselines.items():
        levels = {}
        for entry in experiment.entries:
            if entry.values(metric):
                levels[entry.axes.get(varied[0], "") if varied else ""] = entry.values(metric)[0]
        short = _short(list(levels))
        listed = ", ".join(f"{short.get(name, name)} {value:.2f}".strip() for name, value in levels.items())
        if listed:
            sentences.append(f"{label}: {listed}.")
    return " ".join(sentences)


def _side(experiment: ExperimentResults, over: list[str]) -> tuple[dict[str, Any], list[str]]:
    """One side of a correlation: its query, and the axes along which there is a correlation for each value."""
    several = experiment.reporting.correlated_as != "outcome"
    metrics = experiment.headline[: _MOST_METRICS if several else 1]
    query = _main_score(experiment) | ({"metric": metrics} if len(metrics) > 1 else {})
    if "seed" in experiment.varying:
        query["average"] = {"over": "seed"}
    by = [axis for axis in experiment.varying if axis not in (*over, "seed")]
    named = [axis for axis in experiment.reporting.measured_on if _values(experiment, axis)][:1]
    if len(metrics) > 1:
        return query, [*by, METRIC]
    return query, by or named


def _related(experiments: list[ExperimentResults]) -> list[tuple[ExperimentResults, ExperimentResults]]:
    """Predictors against outcomes. Between two stages that may be either, the tuned one is the outcome."""
    roles = ["predictor", "either", "outcome"]

    def rank(experiment: ExperimentResults) -> tuple[int, bool]:
        role = experiment.reporting.correlated_as
        return roles.index(role), role == "either" and bool(experiment.tuned)

    related = []
    for pair in itertools.combinations(
        [experiment for experiment in experiments if experiment.reporting.correlated_as != "never"], 2
    ):
        x, y = sorted(pair, key=rank)
        if rank(x) != rank(y) or x.reporting.correlated_as == "either":
            related.append((x, y))
    return related


def spec_for(experiments: list[ExperimentResults]) -> ReportSpec:
    """The default report file: tables and a figure for each experiment, and correlations between them."""
    scored = [experiment for experiment in experiments if experiment.metrics]
    writer = _DefaultReport(scored)
    for experiment in scored:
        writer.describe(experiment)
    writer.set_side_by_side(scored)
    for x, y in _related(scored):
        writer.relate(x, y)
    return ReportSpec(writer.file, Places(Path("the default report")))
