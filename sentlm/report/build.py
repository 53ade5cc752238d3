"""Makes a report from a sweep's results and a report file. Nothing is written or drawn here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sentlm.config.document import Key
from sentlm.errors import InputError, unknown
from sentlm.report.analysis import statistics
from sentlm.report.analysis.entries import ExperimentResults, as_text, experiment_of, spelt
from sentlm.report.analysis.marks import Mark, Marks, Notice
from sentlm.report.analysis.points import Point
from sentlm.report.analysis.scores import Absent, Scores
from sentlm.report.analysis.stage_reporting import BuiltIn, StageReporting
from sentlm.report.escape import slug
from sentlm.report.exhibits import (
    appendix,
    charts,
    comparisons,
    completeness,
    correlations,
    curves,
    default,
    findings,
    shortlists,
    tables,
    tested_cells,
    tuning_effects,
)
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.findings import Verdict
from sentlm.report.exhibits.pivot import pivot, with_own_spelling
from sentlm.report.exhibits.stability import stability_table
from sentlm.report.exhibits.tables import Cell, Table
from sentlm.report.report_file import EXHIBITS, Exhibit, Number, ReportSpec
from sentlm.report.results.stored import SweepResults
from sentlm.utils.wording import some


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
    appendix: dict[str, Table] = field(default_factory=dict)
    appendix_charts: dict[str, Chart] = field(default_factory=dict)
    macros: dict[str, Cell] = field(default_factory=dict)
    terms: dict[str, str] = field(default_factory=dict)
    verdicts: list[tuple[str, Verdict, Marks]] = field(default_factory=list)
    """Each claim, with its verdict and that one's marks."""

    @property
    def all_tables(self) -> dict[str, Table]:
        return self.tables | self.appendix

    @property
    def all_charts(self) -> dict[str, Chart]:
        return self.charts | self.appendix_charts

    @property
    def numbers(self) -> dict[str, Cell]:
        """Every number that can be traced or quoted, by its key."""
        cells = [cell for table in self.all_tables.values() for cell in table.numbers]
        return {cell.key: cell for cell in (*cells, *self.macros.values()) if cell.point}

    @property
    def gaps(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.gap]


class _ReportBuilder:
    def __init__(self, report: Report, spec: ReportSpec) -> None:
        self.report, self.spec, self.scores = report, spec, report.scores
        self.left_out: dict[str, list[str]] = {}
        self.not_drawn: list[str] = []

    @contextmanager
    def _part(self, *key: str | int) -> Iterator[None]:
        """Errors name their place in the file. What a partial sweep cannot give yet is left out."""
        try:
            yield
        except InputError as error:
            if not (isinstance(error, Absent) and self.scores.lenient):
                raise self.spec.places.error(key, error) from None
            self.left_out.setdefault(str(error), []).append(str(key[1]))

    def _add(self, table: Table, chart: Chart | None) -> None:
        self.report.tables[table.name] = table
        if chart:
            self.report.charts[table.name] = chart

    def _finished(self, query: Number) -> list[Point]:
        points = self.scores.points(query)
        finished = [point for point in points if point.finished]
        if not finished or (self.spec.file.optional and all(point.is_published for point in finished)):
            raise Absent("there is no result for them." if self.scores.lenient else "no run has a finite score for it.")
        return points

    def _check_subject(self, exhibit: Exhibit, points: list[Point]) -> None:
        """An exhibit without what it is about would mislead under its title."""
        measured = [point for point in points if point.finished and not point.is_published]
        for wanted in exhibit.needs:
            if not any(self.scores.fits(point, wanted) for point in measured):
                named = spelt({axis: " or ".join(map(as_text, values)) for axis, values in wanted.items()})
                raise Absent(f"there is no result for {named}.")
        self.scores.axes.require(points, exhibit.compares)
        for axis in exhibit.compares:
            if len({self.scores.axes.value(point, axis) for point in measured}) < 2:
                raise Absent(f"there is no second {axis} to compare.")

    def _exhibit(self, section: str, name: str, exhibit: Exhibit) -> None:
        points = with_own_spelling(exhibit, self._finished(exhibit), self.scores.axes)
        self._check_subject(exhibit, points)
        table, chart = pivot(name, exhibit, points, self.scores), None
        tested_cells.mark(table, exhibit, self.scores)
        table.terminal = (section == "tables") if exhibit.terminal is None else exhibit.terminal
        if section == "figures" or exhibit.draw:
            chart = charts.chart_of(exhibit, points, self.scores.axes)
        if chart and chart.compares_nothing:
            if section == "figures" and self.spec.file.optional:
                raise Absent("each panel would have one point, and so nothing to compare.")
            self.not_drawn.append(name)
            chart = None
        self._add(table, chart)

    def _correlations(self) -> None:
        families: dict[str, list[correlations.Correlated]] = {}
        for name, spec in self.spec.file.correlations.items():
            with self._part("correlations", name):
                found = correlations.correlate(name, spec, self.scores)
                self.scores.computed[name] = found.points
                if self.spec.file.optional and all(point.n < statistics.LEAST_N for point in found.points):
                    self.scores.warnings |= dict.fromkeys(found.warnings)
                    raise Absent(f"a correlation needs {statistics.LEAST_N} entries on both sides.")
                families.setdefault(spec.family or name, []).append(found)
        for family in families.values():
            for table, chart in correlations.exhibits_of(family, self.scores.axes):
                self._add(table, chart)

    def _comparisons(self) -> None:
        families: dict[str, list[comparisons.Compared]] = {}
        for name, spec in self.spec.file.comparisons.items():
            with self._part("comparisons", name):
                found = comparisons.compare(name, spec, self.scores)
                families.setdefault(spec.family or name, []).append(found)
        for family in families.values():
            for table, chart in comparisons.exhibits_of(family, self.scores.axes):
                self._add(table, chart)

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
            verdict = findings.verdict_of(outcomes[-1])
            self.report.verdicts.append((finding.claim, verdict, findings.marks_of(outcomes[-1])))
        if outcomes:
            self._add(findings.scorecard(self.spec.file.findings, outcomes), None)
            self._append(findings.pairs_table(outcomes, self.scores.axes))

    def _append(self, table: Table | None, chart: Chart | None = None) -> None:
        if table and self.spec.file.appendix:
            self.report.appendix[table.name] = table
            if chart:
                self.report.appendix_charts[table.name] = chart

    def _appendix(self) -> None:
        source, experiments = self.report.source, self.report.experiments
        self._append(appendix.compute(source))
        self._append(appendix.search_space(experiments, self.scores))
        self._append(tuning_effects.table_of(experiments))
        taken: set[str] = set()
        for number, experiment in enumerate(experiments, 1):
            stem = slug(experiment.name)
            if stem.lower() in taken:
                stem += f"-{number}"
            taken.add(stem.lower())
            self._append(shortlists.table_of(experiment, stem))
            self._append(shortlists.audit_table(experiment, stem))
            self._append(appendix.chosen_settings(experiment, stem, self.scores))
            self._append(*curves.exhibit_of(experiment, stem, self.scores))
        self._append(appendix.versions(source))

    def build(self) -> None:
        file, report = self.spec.file, self.report
        if file.pretraining:
            self._check_pretraining(file.pretraining)
        self._correlations()
        self._comparisons()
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
        if file.appendix:
            self._appendix()
        for experiment in report.experiments:
            report.terms |= experiment.reporting.terms
        report.terms |= file.terms
        for table in report.all_tables.values():
            tables.explain_terms(table, report.terms)
        self._warn()

    def _check_pretraining(self, axis: str) -> None:
        known = dict.fromkeys(
            [*(name for each in self.report.experiments for name in each.compared), *self.spec.file.axes]
        )
        if axis not in known and not self.spec.file.optional:
            raise self.spec.places.error(("pretraining",), unknown("axis", axis, known))

    def _warn(self) -> None:
        report = self.report
        for mark, what in ((Mark.PARTIAL, "only part of their set"), (Mark.UNEVEN, "different sets")):
            marked = [name for name, table in report.tables.items() if mark in table.legend]
            marked += [name for name, cell in report.macros.items() if mark in cell.marks]
            if marked:
                gap = mark is Mark.UNEVEN or not self.spec.file.optional
                report.notices.append(Notice(f"Averages are over {what} in {some(marked, 6)}.", gap))
        warnings = dict.fromkeys(warning for table in report.tables.values() for warning in table.warnings)
        report.notices += map(Notice, warnings | self.scores.warnings)
        for reason, names in self.left_out.items():
            # What the sweep does not contain is no gap in it, and its unfinished runs have their own warning.
            report.notices.append(Notice(f"Left out {some(names, 8)}: {reason}", gap=not self.spec.file.optional))
        if self.not_drawn:
            report.notices.append(Notice(f"Not drawn, with one point a panel: {some(self.not_drawn, 8)}.", gap=False))


def experiments_of(source: SweepResults, stages: StageReporting) -> list[ExperimentResults]:
    return [experiment_of(source, block, stages.of(block)) for block in source.manifest.experiments]


def build(source: SweepResults, spec: ReportSpec | None = None, built_in: BuiltIn = dict) -> Report:
    stages = StageReporting(source.manifest, built_in)
    experiments = experiments_of(source, stages)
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
