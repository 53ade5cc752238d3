"""Answers a report file's queries: from experiments, outside tables and other scores to points."""

from dataclasses import replace
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.report.analysis import averages
from sentlm.report.analysis.entries import Entry, ExperimentResults, as_text, is_test_metric
from sentlm.report.analysis.marks import NONE, Mark
from sentlm.report.analysis.points import EXPERIMENT, METRIC, Axes, Point, credit, deviation, matches, mean
from sentlm.report.analysis.stage_reporting import StageReporting
from sentlm.report.report_file import Query, ReportFile
from sentlm.report.results.stored import SweepResults, details_of

DETAILS = "details."


class Absent(InputError):
    """The sweep has nothing of what a query asks for."""


class Scores:
    def __init__(
        self, source: SweepResults, experiments: list[ExperimentResults], file: ReportFile, stages: StageReporting
    ) -> None:
        self.axes = Axes(file)
        self.computed: dict[str, list[Point]] = {}
        """The points of each correlation exhibit, which later queries may read."""
        self.lenient = file.optional or not all(entry.runs for each in experiments for entry in each.entries)
        """Whether a query that finds nothing is to be expected, and so is no error."""
        self._source, self._file, self._stages = source, file, stages
        self._experiments = {experiment.name: experiment for experiment in experiments}
        self._named: dict[str, list[Point] | None] = {}
        self._measured: dict[tuple[str, str], list[Point]] = {}
        self._details: dict[str, dict[str, Any]] = {}

    def detail(self, point: Point, name: str) -> Any:
        """A fact from the details of a point's first run. `data.train` is `train` in `data`."""
        if not (point.entry and point.entry.runs):
            return None
        run_id = point.entry.runs[0]
        if run_id not in self._details:
            self._details[run_id] = details_of(self._source.read(run_id))
        found: Any = self._details[run_id]
        for part in name.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        return found

    def _point(self, entry: Entry, metric: str) -> Point | None:
        """None if the entry is finished and has no such metric, as a labelling dataset has no Kendall's tau."""
        axes = entry.axes | {METRIC: metric, EXPERIMENT: entry.experiment.name}
        point = Point(axes=axes, fixed=entry.experiment.fixed, entry=entry, marks=entry.marks, blocked=entry.blocked)
        if not entry.runs:
            return point
        if metric.startswith(DETAILS) and metric not in entry.experiment.metrics:
            fact = self.detail(point, metric.removeprefix(DETAILS))
            return replace(point, value=fact, marks=NONE) if type(fact) in (int, float) else None
        caveats = entry.experiment.reporting.caveats
        point.remarks = tuple(caveat.says for caveat in caveats if caveat.applies(self.detail(point, caveat.detail)))
        values = entry.values(metric)
        if len(values) < len(entry.runs):
            if not any(metric in self._source.summaries[run_id].metrics for run_id in entry.runs):
                return None
            point.marks |= {Mark.NOT_FINITE}
        point.value, point.sd, point.n, point.across = mean(values), deviation(values), len(values), "seed"
        return point

    def measured(self, experiment: ExperimentResults, metric: str) -> list[Point]:
        key = (experiment.name, metric)
        if key not in self._measured:
            self._measured[key] = [point for entry in experiment.entries if (point := self._point(entry, metric))]
        return self._measured[key]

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

    def _score(self, name: str) -> list[Point]:
        if name not in self._named:
            self._named[name] = None
            try:
                self._named[name] = self.points(self._file.scores[name], inside=name)
            except InputError as error:
                del self._named[name]
                raise error if isinstance(error, Absent) else InputError(f"in scores.{name}: {error}") from None
        if (points := self._named[name]) is None:
            raise InputError(f"{name!r} is made from itself. Take it out of `from`.")
        return points

    def _from(self, name: str, metrics: list[str], inside: str | None) -> list[Point]:
        """A score hides an experiment of its name, except from itself."""
        if name in self._file.scores and not (name == inside and (name in self._experiments or self._file.optional)):
            points = self._score(name)
        elif experiment := self._experiments.get(name):
            chosen = metrics or experiment.headline[:1] or [""]
            points = [point for metric in chosen for point in self.measured(experiment, metric)]
            lacking = [metric for metric in chosen if not self.measured(experiment, metric)]
            if lacking and not (points and self._file.optional):
                raise Absent(f"in {name}, {unknown('metric', lacking[0], experiment.metrics)}")
        elif name in self._file.outside:
            points = self._outside(name)
        elif name in self.computed:
            points = self.computed[name]
        elif self._file.optional or name in self._file.correlations:
            raise Absent(f"the sweep has no {name}.")
        else:
            raise unknown("source", name, [*self._experiments, *self._file.scores, *self._file.outside])
        kept = [point for point in points if not metrics or point.axes[METRIC] in metrics]
        if points and not kept:
            raise Absent(f"in {name}, {unknown('metric', metrics[0], {point.axes[METRIC]: 0 for point in points})}")
        return kept

    def _where(self, points: list[Point], alternatives: list[dict[str, list[Any]]]) -> list[Point]:
        for axis, wanted in (item for alternative in alternatives for item in alternative.items()):
            if self._file.optional:
                continue
            self.axes.require(points, [axis])
            values = [value for value in dict.fromkeys(self.axes.value(point, axis) for point in points) if value]
            for each in wanted:
                if not any(matches(value, each) for value in values):
                    raise unknown(axis, as_text(each), values)

        def fits(point: Point, alternative: dict[str, list[Any]]) -> bool:
            values = ((self.axes.value(point, axis), wanted) for axis, wanted in alternative.items())
            return all(any(matches(value, each) for each in wanted) for value, wanted in values)

        return [point for point in points if any(fits(point, alternative) for alternative in alternatives)]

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
                fact.value = finished[0].value
                if any(abs(point.value - fact.value) > 1e-9 * abs(fact.value) for point in finished):
                    fact.marks = frozenset({Mark.UNEVEN})
                    fact.remarks = (f"Entries disagree on {place[-1]} for {fact}; the first is shown.",)
            facts.append(fact)
        return facts

    def _best(self, points: list[Point], axis: str) -> list[Point]:
        self.axes.require(points, [axis])
        tested = [point.axes[METRIC] for point in points if is_test_metric(point.axes[METRIC])]
        if tested:
            raise InputError(f"`best` would choose on {tested[0]}, a test score. Set `metric` to a validation score.")
        entry = next((leaf.entry for point in points for leaf in point.leaves() if leaf.entry), None)
        select = (entry and entry.experiment.block.select) or {}
        lowest = select.get("mode") == "min" and select["metric"] == points[0].axes[METRIC]
        try:
            return averages.best_of(points, axis, self.axes, lowest)
        except ValueError:
            raise InputError(
                f"`best` needs numbers, and {axis} has other values. Leave them out with `where`."
            ) from None

    def points(self, query: Query, inside: str | None = None) -> list[Point]:
        average = query.average
        if isinstance(average, str):
            average = averages.of_suite(self._stages.suite(average))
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
        if query.per:
            points = self._per(points, query.per)
        if average:
            points = averages.averaged(points, average, self.axes, self.detail)
        if query.best and points:
            points = self._best(points, query.best)
        if not points:
            raise Absent(f"nothing in {', '.join(query.sources)} matches.")
        added = {axis: as_text(value) for axis, value in query.set.items()}
        return [replace(point, axes=point.axes | added) for point in points] if added else points
