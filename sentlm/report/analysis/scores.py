"""Answers a report file's queries: from experiments, outside tables and other scores to points."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sentlm.config.document import Places
from sentlm.errors import InputError, unknown
from sentlm.report.analysis import averages, choosing, joining
from sentlm.report.analysis.comparing import Compared, as_source, compare
from sentlm.report.analysis.contrasts import Contrast, Contrasts
from sentlm.report.analysis.correlating import Correlated, correlate
from sentlm.report.analysis.entries import Entry, ExperimentResults, as_text
from sentlm.report.analysis.families import Family
from sentlm.report.analysis.marks import NONE, Mark
from sentlm.report.analysis.own_metrics import MetricFailed, OwnMetrics
from sentlm.report.analysis.points import (
    EXPERIMENT,
    METRIC,
    SECONDS,
    Absent,
    Axes,
    Point,
    credit,
    deviation,
    matches,
    mean,
)
from sentlm.report.analysis.queries import Definitions, Query
from sentlm.report.results.stored import SweepResults
from sentlm.sweep.metrics import is_test
from sentlm.sweep.store.results import details_of
from sentlm.utils.wording import some

DETAILS = "details."


def require_main_metric(experiment: ExperimentResults, option: str) -> None:
    """Raise `InputError` if several metrics could be the main one. `option` is what the user names one with."""
    if rivals := experiment.rival_metrics:
        raise InputError(
            f"the main metric of {experiment.name} could be any of {some(rivals, 8)}. Name one with {option}."
        )


class Scores:
    """A sweep's scores as a report file defines them. What it names is made once, on first use.

    `places` says where the file's keys were written. Without it, the file's own metrics are never computed.
    """

    def __init__(
        self,
        source: SweepResults,
        experiments: list[ExperimentResults],
        file: Definitions,
        places: Places | None = None,
    ) -> None:
        self.axes = Axes(file)
        self.pretraining = file.pretraining
        self._own = OwnMetrics(file.metrics, places)
        self.contrasts = Contrasts(self.axes, file.pretraining, self._own)
        is_finished = all(entry.runs for experiment in experiments for entry in experiment.entries)
        self.lenient = file.optional or not is_finished or self._own.are_withheld
        """Whether a query that finds nothing is to be expected, and so is no error."""
        self.warnings: dict[str, None] = {}
        """About what the queries so far have read, each once."""
        self._source, self._file = source, file
        self._experiments = {experiment.name: experiment for experiment in experiments}
        entries = (entry for experiment in experiments for entry in experiment.entries)
        self._source_of = {run: entry.experiment.source for entry in entries if entry.folds for run in entry.runs}
        """The results that know each run that was joined from folds."""
        self._named: dict[str, list[Point] | None] = {}
        self._correlated: dict[str, Correlated | Absent] = {}
        self._compared: dict[str, Compared | Absent] = {}
        self._failures: dict[tuple[Entry | None, str], MetricFailed] = {}
        self._measured: dict[tuple[str, str], list[Point]] = {}
        self._details: dict[str, dict[str, Any]] = {}

    def detail_of(self, run_id: str, name: str) -> Any:
        """A fact from a run's details. `data.train` is `train` in `data`."""
        if run_id not in self._details:
            self._details[run_id] = details_of(self._source_of.get(run_id, self._source).read(run_id))
        detail: Any = self._details[run_id]
        for part in name.split("."):
            detail = detail.get(part) if isinstance(detail, dict) else None
        return detail

    def detail(self, point: Point, name: str) -> Any:
        """A fact from the details of a point's first run."""
        return self.detail_of(point.entry.runs[0], name) if point.entry and point.entry.runs else None

    def _by_run(self, entry: Entry, metric: str) -> dict[str, float | None]:
        """The value of each run that has this metric. It is None if it is not finite."""
        if metric in self._own:
            return self._own.by_run(entry, metric)
        summaries = {run_id: entry.experiment.source.summaries[run_id] for run_id in entry.runs}
        if metric not in entry.experiment.metrics:
            if metric == SECONDS:
                return {
                    run: summary.seconds + (summary.earlier.seconds if summary.earlier else 0)
                    for run, summary in summaries.items()
                }
            if metric.startswith(DETAILS):
                facts = {run_id: self.detail_of(run_id, metric.removeprefix(DETAILS)) for run_id in entry.runs}
                return {run_id: fact for run_id, fact in facts.items() if type(fact) in (int, float)}
        return {run_id: summary.metrics[metric] for run_id, summary in summaries.items() if metric in summary.metrics}

    def _without_score(self, entry: Entry, metric: str) -> Point:
        axes = entry.axes | {METRIC: metric, EXPERIMENT: entry.experiment.name}
        return Point(axes=axes, fixed=entry.experiment.fixed, entry=entry, marks=entry.marks, blocked=entry.blocked)

    def _point(self, entry: Entry, metric: str) -> Point | None:
        """None if the entry is finished and has no such metric, as a labelling dataset has no Kendall's tau."""
        point = self._without_score(entry, metric)
        if not entry.runs:
            return point
        point.minimised = self._own.is_minimised(metric)
        try:
            given = self._by_run(entry, metric)
        except MetricFailed as failure:  # it is an error only if this entry is asked for
            self._failures[entry, metric] = failure
            return point
        if not given:
            return None
        point.by_run = {run_id: value for run_id, value in given.items() if value is not None}
        values = list(point.by_run.values())
        if metric.startswith(DETAILS) and metric not in entry.experiment.metrics and len(set(values)) == 1:
            return replace(point, value=values[0], marks=NONE)  # a fact, such as a dataset's size, and no score
        caveats = entry.experiment.reporting.caveats
        point.remarks = tuple(caveat.says for caveat in caveats if caveat.applies(self.detail(point, caveat.detail)))
        if len(values) < len(entry.runs):
            point.marks |= {Mark.NOT_FINITE}
        point.value, point.sd, point.n, point.across = mean(values), deviation(values), len(values), "seed"
        return point

    def require_computed(self, points: Iterable[Point]) -> None:
        """Raise `InputError` if a metric of the user's own failed on one of these entries' runs."""
        for point in points if self._failures else ():
            if failure := self._failures.get((point.entry, point.axes[METRIC])):
                raise failure

    def unknown_metric(self, metric: str, known: Iterable[str]) -> InputError:
        """The error for a metric that no run has."""
        if metric in self._own:
            return InputError(f"no run kept predictions that give {metric}. Its stage must set `context.predictions`.")
        return unknown("metric", metric, [*known, *self._file.metrics])

    def measured(self, experiment: ExperimentResults, metric: str) -> list[Point]:
        """Each entry's score in a metric."""
        key = (experiment.name, metric)
        if key not in self._measured:
            self._measured[key] = [point for entry in experiment.entries if (point := self._point(entry, metric))]
        return self._measured[key]

    def main(self, experiment: ExperimentResults) -> list[Point]:
        """Each entry's score in the main metric of its dataset or task, or in the first of `rival_metrics`."""
        if not experiment.metrics:
            return self.measured(experiment, "")
        by_metric: dict[str, list[Entry]] = {}
        for entry in experiment.entries:
            by_metric.setdefault(experiment.main_metrics_of(entry)[0], []).append(entry)
        points = []
        for metric, entries in by_metric.items():
            measured = {point.entry: point for point in self.measured(experiment, metric)}
            own = [measured.get(entry) or self._without_score(entry, metric) for entry in entries]
            if len(by_metric) > 1:
                remark = f"The score is {metric} for {some(list(dict.fromkeys(entry.data for entry in entries)), 8)}."
                own = [replace(point, metric_varies=True, remarks=(remark, *point.remarks)) for point in own]
            points += own
        return sorted(points, key=lambda point: point.entry.number if point.entry else 0)

    def _of_experiment(self, experiment: ExperimentResults, metrics: list[str]) -> list[Point]:
        if not metrics and experiment.metrics:
            require_main_metric(experiment, "`metric`")
            return self.main(experiment)
        chosen = metrics or [""]
        points = [point for metric in chosen for point in self.measured(experiment, metric)]
        lacking = [metric for metric in chosen if not self.measured(experiment, metric)]
        if lacking and not (points and self._file.optional):
            raise Absent(f"in {experiment.name}, {self.unknown_metric(lacking[0], experiment.metrics)}")
        return points

    def _outside(self, name: str) -> list[Point]:
        outside, points = self._file.outside[name], []
        source, marks = outside.source.rstrip(".") + ".", frozenset({Mark.PUBLISHED})
        for row in outside.rows:
            if lacking := [axis for axis in outside.axes if axis not in row]:
                raise InputError(f"a row of {name} has no {lacking[0]}. Give every row its axes.")
            axes = {axis: as_text(row[axis]) for axis in outside.axes}
            for metric, value in row.items():
                if metric in axes or value is None:
                    continue
                if type(value) not in (int, float):
                    raise InputError(f"{metric} in {name} is {value!r}. Write a number, or list {metric} under `axes`.")
                place = axes | {METRIC: metric, EXPERIMENT: name}
                points.append(Point(axes=place, value=value, marks=marks, remarks=(credit(source),), source=source))
        return points

    def _readable_outside(self, name: str, metrics: list[str]) -> list[Point]:
        """A column that could not be read is an error if it is asked for, or if there is no other."""
        unread = self._file.outside[name].unread
        for column, cause in unread.items():
            if column in metrics:
                raise InputError(cause)
            if not metrics:
                self.warnings[f"A column of {name} is left out. {cause}"] = None
        points = self._outside(name)
        if unread and not points:
            raise InputError(next(iter(unread.values())))
        return points

    def _score(self, name: str) -> list[Point]:
        if name not in self._named:
            self._named[name] = None  # while it is being made, so that a cycle shows
            try:
                self._named[name] = self.points(self._file.scores[name], inside=name)
            except InputError as error:
                del self._named[name]
                if isinstance(error, Absent):
                    raise
                raise InputError(f"in scores.{name}: {error}") from None
        if (points := self._named[name]) is None:
            raise InputError(f"{name!r} is made from itself. Take it out of `from`.")
        return points

    def correlated(self, name: str) -> Correlated:
        """The correlations that the report file has under this name."""
        if name not in self._correlated:
            self._correlated[name] = Absent(f"{name!r} is made from itself.")  # for as long as it is being made
            spec = self._file.correlations[name]
            try:
                self._correlated[name] = correlate(name, spec, self.points(spec.x), self.points(spec.y), self.axes)
            except Absent as reason:
                self._correlated[name] = reason
        correlated = self._correlated[name]
        if isinstance(correlated, Absent):
            raise correlated
        return correlated

    def compared(self, name: str) -> Compared:
        """The differences that the report file has under this name."""
        if name not in self._compared:
            self._compared[name] = Absent(f"{name!r} is made from itself.")  # for as long as it is being made
            spec = self._file.comparisons[name]
            try:
                sides = self.points(spec.left), self.points(spec.right)
                self._compared[name] = compare(name, spec, *sides, self.contrasts, self.axes)
            except Absent as reason:
                self._compared[name] = reason
            except InputError:
                del self._compared[name]
                raise
        compared = self._compared[name]
        if isinstance(compared, Absent):
            raise compared
        return compared

    def _differences(self, name: str) -> list[Point]:
        """A comparison's differences, marked as its own table decides them."""
        compared, specs = self.compared(name), self._file.comparisons
        tests: list[Contrast] = []
        for other, spec in specs.items():
            if (spec.family or other) == (specs[name].family or name):
                with suppress(Absent):
                    tests += self.compared(other).contrasts.values()
        return as_source(compared, Family(tests), self.axes)

    def _from(self, name: str, metrics: list[str], inside: str | None) -> list[Point]:
        """The points of one source. A score hides an experiment of its name, except from itself."""
        means_experiment = name == inside and (name in self._experiments or self._file.optional)
        if name in self._file.scores and not means_experiment:
            points = self._score(name)
        elif experiment := self._experiments.get(name):
            points = self._of_experiment(experiment, metrics)
        elif name in self._file.outside:
            points = self._readable_outside(name, metrics)
        elif name in self._file.correlations:
            try:
                points = self.correlated(name).points
            except Absent:  # its own exhibit says why
                raise Absent(f"the sweep has no {name}.") from None
        elif name in self._file.comparisons:
            points = self._differences(name)
        elif self._file.optional:
            raise Absent(f"the sweep has no {name}.")
        else:
            named = [*self._file.scores, *self._file.outside, *self._file.comparisons, *self._file.correlations]
            raise unknown("source", name, [*self._experiments, *named])
        kept = [point for point in points if not metrics or point.axes[METRIC] in metrics]
        if points and not kept:
            known = dict.fromkeys(point.axes[METRIC] for point in points)
            raise Absent(f"in {name}, {unknown('metric', metrics[0], known)}")
        return kept

    def _where(self, points: list[Point], alternatives: list[dict[str, list[Any]]]) -> list[Point]:
        if not self._file.optional:
            for alternative in alternatives:
                for axis, wanted in alternative.items():
                    self._require_values(points, axis, wanted)
        return [point for point in points if any(self.fits(point, alternative) for alternative in alternatives)]

    def _require_values(self, points: list[Point], axis: str, wanted: list[Any]) -> None:
        self.axes.require(points, [axis])
        for value_wanted in wanted:
            if not any(self._has(point, axis, value_wanted) for point in points):
                values = dict.fromkeys(self.axes.value(point, axis) for point in points)
                raise unknown(axis, as_text(value_wanted), filter(None, values))

    def _has(self, point: Point, axis: str, wanted: Any) -> bool:
        value = self.axes.value(point, axis)
        if matches(value, wanted):
            return True
        return bool(point.source and value and joining.same_name(self.axes, axis, value, as_text(wanted)))

    def fits(self, point: Point, alternative: dict[str, list[Any]]) -> bool:
        """Whether a point has one of the wanted values on every axis of a `where` clause."""
        return all(any(self._has(point, axis, value) for value in wanted) for axis, wanted in alternative.items())

    def _per(self, points: list[Point], axes: list[str]) -> list[Point]:
        """Facts that depend on these axes alone, such as a dataset's size, which every entry repeats."""
        self.axes.require(points, axes)
        alike: dict[tuple[str, ...], list[Point]] = {}
        for point in points:
            alike.setdefault(self.axes.place(point, [*axes, METRIC]), []).append(point)
        facts = []
        for place, group in alike.items():
            finished = [point for point in group if point.finished]
            fact = Point(axes=dict(zip([*axes, METRIC], place, strict=True)), parts=finished[:1])
            if finished:
                fact.value, fact.is_mean = finished[0].value, True
                if any(abs(point.value - fact.value) > 1e-9 * abs(fact.value) for point in finished):
                    fact.marks = frozenset({Mark.UNEVEN})
                    fact.remarks = (f"Entries disagree on {place[-1]} for {fact}; the first is shown.",)
            facts.append(fact)
        return facts

    def _best(self, points: list[Point], axis: str, on_test: bool) -> list[Point]:
        self.axes.require(points, [axis])
        tested = [point.axes[METRIC] for point in points if is_test(point.axes[METRIC])]
        if tested and not on_test:
            raise InputError(f"`best` would choose on {tested[0]}, a test score. Set `metric` to a validation score.")
        try:
            return averages.best_of(points, axis, self.axes)
        except ValueError:
            raise InputError(
                f"`best` needs numbers, and {axis} has other values. Leave them out with `where`."
            ) from None

    def points(self, query: Query, inside: str | None = None) -> list[Point]:
        """The answer to a query. `inside` is the name of the score that the query defines, if any."""
        suite, average = None, query.average
        if isinstance(average, str):
            suite = self._source.suite(average)
            average = averages.of_suite(suite)
        points, reasons = [], []
        for name in query.sources:
            try:
                points += self._from(name, query.metric, inside)
            except Absent as error:
                reasons.append(error)
        if reasons and not (points and self._file.optional):
            raise reasons[0]
        if query.where:
            points = self._where(points, query.where)
        self.require_computed(points)
        if query.per:
            points = self._per(points, query.per)
        if average:
            points = averages.averaged(points, average, self.axes, self.detail, suite)
        if query.choose:
            points = choosing.on_validation(points, query.choose, query.choose_by, self.axes, self._point)
        if query.best and points:
            points = self._best(points, query.best, query.best_on_test)
        if not points:
            raise Absent(f"nothing in {', '.join(query.sources)} matches.")
        added = {axis: as_text(value) for axis, value in query.set.items()}
        return [replace(point, axes=point.axes | added) for point in points] if added else points
