"""What venues ask of a paper's appendix: the compute, the search, the chosen settings, and the versions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sentlm.report.analysis.entries import ExperimentResults, as_text, spelt
from sentlm.report.analysis.points import METRIC, Point
from sentlm.report.analysis.scores import DETAILS, Scores
from sentlm.report.exhibits.cautions import selection_note
from sentlm.report.exhibits.pivot import pivot
from sentlm.report.exhibits.tables import Cell, Column, Table, span_text
from sentlm.report.report_file import Exhibit
from sentlm.report.results.stored import Setup, Spent, SweepResults, total
from sentlm.utils.wording import counted, some

_MOST_VALUES = 30
_MOST_ENTRIES = 2_000


def plain_table(name: str, title: str, columns: list[Column], rows: Sequence[Sequence[str | float]]) -> Table:
    """Of texts, and of numbers that are no scores and so have no trace."""

    def cell(value: str | float) -> Cell:
        if isinstance(value, str):
            return Cell(value)
        return Cell(f"{value:,}" if isinstance(value, int) else f"{value:,.2f}", value)

    heads = [f"{column.head} {column.under}".strip() for column in columns]
    records = [dict(zip(heads, row, strict=True)) for row in rows]
    body = [[cell(value) for value in row] for row in rows]
    return Table(name=f"appendix/{name}", title=title, columns=columns, rows=body, records=records)


def _hardware(setups: Sequence[Setup]) -> str:
    described = []
    for setup in setups:
        share = f"{setup.gpus:g} GPU, " if setup.gpus else ""
        described.append(f"{setup.device or 'device not recorded'} ({share}{setup.cpus:g} CPU)")
    return some(sorted(set(described)), 4, "; ")


class _Cost(NamedTuple):
    label: str
    runs: int
    failed: Spent
    spent: Spent
    """By all attempts, failed or not."""
    hardware: str


def compute(source: SweepResults) -> Table | None:
    """A run that several experiments name counts with the first."""
    labels = dict.fromkeys(block.label for block in source.manifest.blocks)
    runs: Counter[str] = Counter()
    seconds: dict[str, dict[Setup, float]] = {label: {} for label in labels}
    lost = {label: [source.failed_attempts.get(label, Spent())] for label in labels}
    for run_id, summary in source.summaries.items():
        label = source.manifest.runs[run_id][0].label
        runs[label] += 1
        seconds[label][summary.setup] = seconds[label].get(summary.setup, 0.0) + summary.seconds
        if summary.earlier:
            lost[label].append(summary.earlier)
    costs = []
    for label in labels:
        failed = total(lost[label])
        finished = [Spent(0, time, time * setup.gpus, time * setup.cpus) for setup, time in seconds[label].items()]
        if runs[label] or failed.attempts:
            costs.append(_Cost(label, runs[label], failed, total([failed, *finished]), _hardware(list(seconds[label]))))
    if not costs:
        return None
    everything = total(cost.spent for cost in costs)
    costs.append(_Cost("total", runs.total(), total(cost.failed for cost in costs), everything, ""))
    unit, length = ("hours", 3600) if everything.seconds >= 1800 else ("seconds", 1)
    rows: list[list[str | float]] = []
    for label, count, failed, spent, hardware in costs:
        times = (spent.seconds, failed.seconds, spent.gpu_seconds, spent.cpu_seconds)
        rows.append([label, count, int(failed.attempts), *(time / length for time in times), hardware])
    columns = [Column("experiment", numeric=False), Column("finished", under="runs"), Column("other", under="attempts")]
    columns += [Column(head, under=unit) for head in ("all attempts", "other attempts", "GPU", "CPU core")]
    table = plain_table("compute", "Compute spent", [*columns, Column("hardware", numeric=False, prose=True)], rows)
    table.sortable = False
    table.notes = [
        "Every setting that was tried is counted. A name in brackets is a stage that the experiments needed. Other "
        "attempts failed or were interrupted; those whose time was not recorded add none. GPUs and CPU cores are each "
        "run's share of its job, used or not."
    ]
    return table


def _parameter_counts(experiment: ExperimentResults, scores: Scores) -> list[Point]:
    first = next((entry.runs[0] for entry in experiment.entries if entry.runs), None)
    if first is None or scores.detail_of(first, "parameters") is None:
        return []
    return [point for point in scores.measured(experiment, f"{DETAILS}parameters") if point.finished]


def _search_rows(experiment: ExperimentResults, scores: Scores) -> Iterator[tuple[str, str]]:
    yield "stage", experiment.block.stage
    for axis in experiment.block.axes:
        role = "tuned" if axis.name in experiment.tuned else {"replicated": "repeated"}.get(axis.role, "compared")
        yield f"{axis.name} ({role})", some([as_text(value) for value in axis.values], _MOST_VALUES)
    if experiment.tuned:
        settings = counted(max(entry.settings for entry in experiment.entries), "setting")
        yield (
            "search",
            f"{settings} an entry, by the protocol {experiment.block.protocol}. {selection_note(experiment)}",
        )
    if experiment.fixed:
        yield "fixed", spelt(experiment.fixed)
    counts = sorted({round(point.value) for point in _parameter_counts(experiment, scores)})
    if counts:
        yield "model's parameters", span_text(f"{counts[0]:,}", f"{counts[-1]:,}")


def search_space(experiments: Sequence[ExperimentResults], scores: Scores) -> Table | None:
    rows = [[each.name, *row] for each in experiments if each.done for row in _search_rows(each, scores)]
    columns = [Column("experiment", numeric=False), Column("what", numeric=False)]
    columns.append(Column("values", numeric=False, prose=True))
    table = plain_table("search_space", "The search space and the models' sizes", columns, rows)
    table.sortable = False
    return table if rows else None


def chosen_settings(experiment: ExperimentResults, name: str, scores: Scores) -> Table | None:
    """Validation beside test. For more entries than a table can show, entries.csv has the same."""
    selects_on = experiment.selects_on
    if not (selects_on and (experiment.tuned or experiment.block.trains)) or len(experiment.entries) > _MOST_ENTRIES:
        return None
    metrics = dict.fromkeys([selects_on, *experiment.headline[:1]])
    points = [point for metric in metrics for point in scores.measured(experiment, metric)]
    if not any(point.finished for point in points):
        return None
    points += [replace(each, axes=each.axes | {METRIC: "parameters"}) for each in _parameter_counts(experiment, scores)]
    title = f"Chosen settings of {experiment.name}, with validation beside test"
    layout = {"from": experiment.name, "rows": experiment.varying, "columns": [METRIC], "settings": True}
    return pivot(f"appendix/settings_{name}", Exhibit.model_validate(layout | {"title": title}), points, scores)


def versions(source: SweepResults) -> Table | None:
    used: dict[str, Counter[str]] = {}
    for setup, count in Counter(summary.setup for summary in source.summaries.values()).items():
        for package, version in (("code fingerprint", setup.code[:8]), *setup.versions):
            used.setdefault(package, Counter())[version] += count
    rows = [(package, *counts) for package in sorted(used) for counts in sorted(used[package].items())]
    columns = [Column("package", numeric=False), Column("version", numeric=False), Column("runs")]
    return plain_table("versions", "Versions", columns, rows) if rows else None
