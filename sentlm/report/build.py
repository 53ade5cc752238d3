"""Makes a report from a sweep's results and a report file. Nothing is written or drawn here."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sentlm.errors import unknown
from sentlm.report import default_report
from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.analysis.marks import Mark, Notice
from sentlm.report.analysis.points import Absent
from sentlm.report.analysis.queries import Number
from sentlm.report.analysis.scores import Scores
from sentlm.report.analysis.verdicts import FindingOutcome
from sentlm.report.exhibits import completeness
from sentlm.report.exhibits.cautions import unequal_tuning
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.number_text import rounded, style_for
from sentlm.report.exhibits.tables import NUMBERED, Cell, Table, TableBuilder
from sentlm.report.report_file import KINDS, ReportSpec
from sentlm.report.results.stored import SweepResults
from sentlm.utils.wording import some


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """All that a report says, ready to write in any format."""

    title: str
    source: SweepResults
    experiments: list[ExperimentResults]
    scores: Scores
    notices: list[Notice]
    tables: dict[str, Table]
    charts: dict[str, Chart]
    """By the name of the table that has their numbers."""
    appendix: dict[str, Table]
    appendix_charts: dict[str, Chart]
    macros: dict[str, Cell]
    terms: dict[str, str]
    findings: list[FindingOutcome]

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


def _check_pretraining(spec: ReportSpec, experiments: list[ExperimentResults]) -> None:
    axis = spec.file.pretraining
    known = dict.fromkeys([*(name for experiment in experiments for name in experiment.compared), *spec.file.axes])
    if axis and axis not in known and not spec.file.optional:
        raise spec.places.error(("pretraining",), unknown("axis", axis, known))


def _exhibits(spec: ReportSpec, context: Context) -> list[Exhibit]:
    """The exhibits of every kind that the report file asks for."""
    made: list[Exhibit] = []
    for section, make in KINDS.items():
        if asked := getattr(spec.file, section):
            made += make(asked, context)
    return made


def _tables_in_order(exhibits: Iterable[Exhibit], spec: ReportSpec) -> dict[str, Table]:
    """The tables by name: those that the file names, in its order, then the others, and last those for look-up.

    Those whose titles number them, as in `Figure 2: ...`, stand together in the order of their numbers.
    """
    order = {name: index for index, (_, name) in enumerate(spec.exhibits)}
    ordered = sorted(exhibits, key=lambda exhibit: (exhibit.for_look_up, order.get(exhibit.table.name, len(order))))
    first_of_series: dict[str, int] = {}
    places = {}
    for index, exhibit in enumerate(ordered):
        places[exhibit.table.name] = (index, 0)
        if number := NUMBERED.match(exhibit.table.title):
            series = f"{number['kind']} {number['prefix']}"
            places[exhibit.table.name] = (first_of_series.setdefault(series, index), int(number["number"]))
    return {table.name: table for table in sorted((one.table for one in ordered), key=lambda one: places[one.name])}


def _called(name: str, titles: Mapping[str, str]) -> str:
    """An exhibit as a reader knows it: by its number if no other has that, or else by its title."""
    title = titles.get(name) or name
    if (number := NUMBERED.match(title)) and sum(other.startswith(number[0]) for other in titles.values()) == 1:
        return number[0].removesuffix(": ")
    return name if title == name else f"\N{LEFT DOUBLE QUOTATION MARK}{title}\N{RIGHT DOUBLE QUOTATION MARK}"


def _macros(numbers: Mapping[str, Number], context: Context) -> dict[str, Cell]:
    """The numbers that a paper's text quotes. One that cannot be given yet is `??`, as in LaTeX."""

    def macro(name: str, number: Number) -> Cell:
        [point] = context.scores.axes.index(context.scores.points(number), [], "`where` or `average`").values()
        if not point.finished:
            raise Absent("there is no result for them.")
        return Cell(rounded(point.value, style_for([point], number.digits)), point.value, point, point.marks, key=name)

    return {name: Cell("??") for name in numbers} | context.make_all("numbers", numbers, macro)


def _notices(
    tables: Mapping[str, Table], macros: Mapping[str, Cell], spec: ReportSpec, context: Context
) -> Iterator[Notice]:
    """The warnings about what the report shows, and about what it lacks."""
    titles = {name: getattr(getattr(spec.file, section)[name], "title", "") for section, name in spec.exhibits}

    def listed(names: Iterable[str]) -> str:
        return some([_called(name, titles) for name in names], 8)

    for mark, what in ((Mark.PARTIAL, "only part of their set"), (Mark.UNEVEN, "different sets")):
        marked = [name for name, table in tables.items() if mark in table.legend]
        marked += [name for name, cell in macros.items() if mark in cell.marks]
        if marked:
            gap = mark is Mark.UNEVEN or not context.optional
            yield Notice(f"Averages are over {what} in {listed(marked)}.", gap)
    if settings := {name: count for table in tables.values() for name, count in table.unequal_tuning.items()}:
        yield Notice(unequal_tuning(settings))
    of_tables = [warning for table in tables.values() for warning in table.warnings]
    yield from map(Notice, dict.fromkeys([*of_tables, *context.scores.warnings, *context.warnings]))
    for reason, names in context.left_out.items():
        # What the sweep does not contain is no gap in it, and its unfinished runs have their own warning.
        yield Notice(f"Left out {listed(names)}: {reason}", gap=not context.optional)
    if context.not_drawn:
        yield Notice(f"Not drawn, with one point a panel: {listed(context.not_drawn)}.", gap=False)


def _charts(exhibits: Iterable[Exhibit]) -> dict[str, Chart]:
    return {exhibit.table.name: exhibit.chart for exhibit in exhibits if exhibit.chart}


def build(source: SweepResults, spec: ReportSpec | None = None) -> Report:
    """The report that a report file asks for, or the default one."""
    experiments = experiments_of(source)
    spec = spec or default_report.spec_for(experiments)
    file = spec.file
    _check_pretraining(spec, experiments)
    terms = {term: meaning for experiment in experiments for term, meaning in experiment.reporting.terms.items()}
    terms |= file.terms
    context = Context(
        source=source,
        experiments=experiments,
        scores=Scores(source, experiments, file, spec.places),
        tables=TableBuilder(terms, file.bare),
        places=spec.places,
        optional=file.optional,
    )
    exhibits = _exhibits(spec, context)
    body = [exhibit for exhibit in exhibits if not exhibit.table.name.startswith(APPENDIX)]
    appendix = [exhibit for exhibit in exhibits if exhibit.table.name.startswith(APPENDIX) and file.appendix]
    tables, macros = _tables_in_order(body, spec), _macros(file.numbers, context)
    return Report(
        title=file.title or source.manifest.sweep,
        source=source,
        experiments=experiments,
        scores=context.scores,
        notices=[*completeness.of_sweep(source, experiments), *_notices(tables, macros, spec, context)],
        tables=tables,
        charts=_charts(body),
        appendix=_tables_in_order(appendix, spec),
        appendix_charts=_charts(appendix),
        macros=macros,
        terms=terms,
        findings=[finding for exhibit in body for finding in exhibit.findings],
    )
