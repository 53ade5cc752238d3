"""Makes a report from a sweep's results and a report file. Nothing is written or drawn here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sentlm.config.document import Key
from sentlm.errors import InputError
from sentlm.report.analysis import statistics
from sentlm.report.analysis.entries import ExperimentResults, experiment_of
from sentlm.report.analysis.marks import Mark, Notice
from sentlm.report.analysis.points import Point
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.analysis.stage_reporting import BuiltIn, StageReporting
from sentlm.report.exhibits import charts, completeness, correlations, default, findings, tables
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.pivot import pivot
from sentlm.report.exhibits.stability import stability_table
from sentlm.report.exhibits.tables import Cell, Table
from sentlm.report.report_file import EXHIBITS, Exhibit, Number, ReportSpec
from sentlm.report.results.stored import SweepResults
from sentlm.wording import counted, some


@dataclass(kw_only=True, repr=False)
class Report:
    title: str
    source: SweepResults
    experiments: list[ExperimentResults]
    scores: Scores
    notices: list[Notice]
    tables: dict[str, Table] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)
    """By the name of the table that has their numbers."""
    macros: dict[str, Cell] = field(default_factory=dict)

    @property
    def numbers(self) -> dict[str, Cell]:
        """Every number that can be traced or quoted, by its key."""
        cells = [cell for table in self.tables.values() for cell in table.numbers]
        return {cell.key: cell for cell in (*cells, *self.macros.values()) if cell.point}

    @property
    def gaps(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.gap]


class _ReportBuilder:
    def __init__(self, report: Report, spec: ReportSpec) -> None:
        self.report, self.spec, self.scores = report, spec, report.scores
        self.left_out: dict[str, list[str]] = {}

    @contextmanager
    def _part(self, *key: str | int) -> Iterator[None]:
        """Errors name their place in the file. What a partial sweep cannot give yet is left out."""
        try:
            yield
        except InputError as error:
            if not (isinstance(error, Absent) and self.scores.lenient):
                raise self.spec.places.error(key, error) from None
            self.left_out.setdefault(str(error), []).append(str(key[1]))

    def _finished(self, query: Number) -> list[Point]:
        points = self.scores.points(query)
        if not any(point.finished and Mark.PUBLISHED not in point.marks for point in points) and (
            self.spec.file.optional or not any(point.finished for point in points)
        ):
            raise Absent("there is no result for them." if self.scores.lenient else "no run has a finite score for it.")
        return points

    def _exhibit(self, section: str, name: str, exhibit: Exhibit) -> None:
        points = self._finished(exhibit)
        table = self.report.tables[name] = pivot(name, exhibit, points, self.scores.axes)
        table.terminal = section == "tables" if exhibit.terminal is None else exhibit.terminal
        if section == "figures" or exhibit.draw:
            self.report.charts[name] = charts.chart_of(exhibit, points, self.scores.axes)

    def _correlations(self) -> None:
        families: dict[str, list[correlations.Correlated]] = {}
        for name, spec in self.spec.file.correlations.items():
            with self._part("correlations", name):
                found = correlations.correlate(name, spec, self.scores)
                families.setdefault(spec.family or name, []).append(found)
                self.scores.computed[name] = found.points
        for members in families.values():
            tests = statistics.holm(
                [point.correlation for each in members for point in each.points if point.correlation]
            )
            where = ", ".join(each.name for each in members) if len(members) > 1 else "this table"
            family = f"Holm's correction is over the {counted(tests, 'test')} of {where}."
            for each in members:
                self.report.tables[each.name] = correlations.table_of(each, family)
                if chart := correlations.chart_of(each, self.scores.axes):
                    self.report.charts[each.name] = chart

    def _macro(self, name: str, number: Number) -> None:
        self.report.macros[name] = Cell("??")
        points = self.scores.points(number)
        [point] = self.scores.axes.index(points, [], "`where` or `average`").values()
        if not point.finished:
            raise Absent("there is no result for them.")
        text = tables.rounded(point.value, tables.style_for([point], number.digits))
        self.report.macros[name] = Cell(text, point.value, point, name, point.marks)

    def _scorecard(self) -> None:
        outcomes: list[list[findings.RuleOutcome]] = []
        for number, finding in enumerate(self.spec.file.findings):
            outcomes.append([])
            for place, rule in enumerate(finding.rules):
                key: Key = ("findings", number, "rules", place)
                with self._part(*key):
                    outcomes[-1].append(findings.outcome_of(rule, self.scores))
        if outcomes:
            table = findings.scorecard(self.spec.file.findings, outcomes)
            self.report.tables[table.name] = table

    def build(self) -> None:
        file, report = self.spec.file, self.report
        self._correlations()
        for section in ("tables", "figures"):
            for name, exhibit in getattr(file, section).items():
                with self._part(section, name):
                    self._exhibit(section, name, exhibit)
        for name, stability in file.stability.items():
            with self._part("stability", name):
                report.tables[name] = stability_table(name, stability, self.scores)
        order = [name for section in self.spec.data if section in EXHIBITS for name in getattr(file, section)]
        report.tables = {name: report.tables[name] for name in order if name in report.tables}
        self._scorecard()
        for name, exhibit in file.tables.items():
            if exhibit.terminal is False and name in report.tables:
                report.tables[name] = report.tables.pop(name)  # tables for look-up go last
        for name, number in file.numbers.items():
            with self._part("numbers", name):
                self._macro(name, number)
        self._warn()

    def _warn(self) -> None:
        report = self.report
        for mark, what in ((Mark.PARTIAL, "only part of their set"), (Mark.UNEVEN, "different sets")):
            marked = [name for name, table in report.tables.items() if mark in table.legend]
            marked += [name for name, cell in report.macros.items() if mark in cell.marks]
            if marked:
                gap = mark is Mark.UNEVEN or not self.spec.file.optional
                report.notices.append(Notice(f"Averages are over {what} in {some(marked, 6)}.", gap))
        warnings = dict.fromkeys(warning for table in report.tables.values() for warning in table.warnings)
        report.notices += map(Notice, warnings)
        for reason, names in self.left_out.items():
            # What the sweep does not contain is no gap in it, and its unfinished runs have their own warning.
            report.notices.append(Notice(f"Left out {some(names, 8)}: {reason}", gap=not self.spec.file.optional))


def build(source: SweepResults, spec: ReportSpec | None = None, built_in: BuiltIn = dict) -> Report:
    stages = StageReporting(source.manifest, built_in)
    experiments = [experiment_of(source, block, stages.of(block)) for block in source.manifest.experiments]
    spec = spec or default.spec_for(experiments)
    report = Report(
        title=spec.file.title or source.manifest.sweep,
        source=source,
        experiments=experiments,
        scores=Scores(source, experiments, spec.file, stages),
        notices=completeness.of_sweep(source, experiments),
    )
    _ReportBuilder(report, spec).build()
    return report
