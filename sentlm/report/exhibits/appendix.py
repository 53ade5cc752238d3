"""What venues ask of a paper's appendix: the compute, the search, the chosen settings, and the versions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sentlm.report.analysis.entries import ExperimentResults, as_text, spelt
from sentlm.report.analysis.points import METRIC, Point
from sentlm.report.analysis.scores import DETAILS, Scores
from sentlm.report.escape import slug
from sentlm.report.exhibits import curves, shortlists, tuning_effects
from sentlm.report.exhibits.cautions import selection_note
from sentlm.report.exhibits.completeness import counted_under, finished_runs
from sentlm.report.exhibits.context import APPENDIX, Context, Exhibit
from sentlm.report.exhibits.number_text import span_text
from sentlm.report.exhibits.pivot import Pivot, pivot
from sentlm.report.exhibits.tables import Column
from sentlm.report.results.stored import SweepResults, total
from sentlm.sweep.metrics import alternatives
from sentlm.sweep.store.manifest import ABSENT, AcceptedEdit
from sentlm.sweep.store.result_index import Setup, Spent
from sentlm.utils.wording import counted, some

_MOST_VALUES = 30
_MOST_ENTRIES = 2_000


def _hardware(setups: Sequence[Setup]) -> str:
    described = []
    for setup in setups:
        share = f"{setup.gpus:g} GPU, " if setup.gpus else ""
        described.append(f"{setup.device or 'device not recorded'} ({share}{setup.cpus:g} CPU)")
    return some(sorted(set(described)), 4, "; ")


class _Cost(NamedTuple):
    label: str
    runs: int
    """The finished runs that it needs, as the table of completeness counts them."""
    shared: int
    """Those of them whose time counts in another row."""
    spare: int
    """Finished runs that nothing needs, such as repeats of a setting that no longer wins."""
    failed: Spent
    spent: Spent
    """By all attempts, failed or not."""
    hardware: str


def _costs(source: SweepResults, experiments: list[ExperimentResults]) -> list[_Cost]:
    """What each block's runs took. The time of a run that several blocks name counts with the first."""
    rows = {block.label: counted_under(block) for block in source.manifest.blocks}
    labels = dict.fromkeys(rows.values())
    done = finished_runs(source, experiments)
    needed = {run_id for runs in done.values() for run_id in runs}
    spare: Counter[str] = Counter()
    seconds: dict[str, dict[Setup, float]] = {label: {} for label in labels}
    lost = {label: [source.failed_attempts.get(own, Spent()) for own in rows if rows[own] == label] for label in labels}
    for run_id, summary in source.summaries.items():
        label = rows[source.manifest.runs[run_id][0].label]
        spare[label] += run_id not in needed
        seconds[label][summary.setup] = seconds[label].get(summary.setup, 0.0) + summary.seconds
        if summary.earlier:
            lost[label].append(summary.earlier)
    costs, counted_above = [], set[str]()
    for label in labels:
        failed, runs = total(lost[label]), done[label]
        finished = [Spent(0, time, time * setup.gpus, time * setup.cpus) for setup, time in seconds[label].items()]
        if runs or finished or failed.attempts:
            counts = len(runs), len(counted_above.intersection(runs)), spare[label]
            costs.append(_Cost(label, *counts, failed, total([failed, *finished]), _hardware(list(seconds[label]))))
        counted_above.update(runs)
    return costs


def _compute(context: Context) -> Exhibit | None:
    costs = _costs(context.source, context.experiments)
    if not costs:
        return None
    everything, failed = total(cost.spent for cost in costs), total(cost.failed for cost in costs)
    shared, spare = sum(cost.shared for cost in costs), sum(cost.spare for cost in costs)
    unit, length = ("hours", 3600) if everything.seconds >= 1800 else ("seconds", 1)
    columns: list[Column[_Cost]] = [
        Column("experiment", lambda cost: cost.label, numeric=False),
        Column("finished", lambda cost: cost.runs, under="runs"),
    ]
    notes = ["Every setting that was tried is counted."]
    if shared:
        columns.append(Column("shared", lambda cost: cost.shared or None, under="runs"))
        notes.append(
            "Shared runs are finished runs that a row above has too. Their time and the total count them once."
        )
    if spare:
        columns.append(Column("spare", lambda cost: cost.spare or None, under="runs"))
        notes.append("Spare runs finished too, and their time counts, but the sweep no longer needs them.")
    columns += [
        Column("other", lambda cost: int(cost.failed.attempts), under="attempts"),
        Column("all attempts", lambda cost: cost.spent.seconds / length, under=unit),
        Column("other attempts", lambda cost: cost.failed.seconds / length, under=unit),
        Column("GPU", lambda cost: cost.spent.gpu_seconds / length, under=unit),
        Column("CPU core", lambda cost: cost.spent.cpu_seconds / length, under=unit),
        Column("hardware", lambda cost: cost.hardware, numeric=False, prose=True),
    ]
    notes.append(
        "A name in brackets is a stage that the experiments needed. Other attempts failed or were interrupted; those "
        "whose time was not recorded add none. GPUs and CPU cores are each run's share of its job, used or not."
    )
    whole = _Cost("total", sum(cost.runs for cost in costs) - shared, 0, spare, failed, everything, "")
    name, title = f"{APPENDIX}compute", "Compute spent"
    return Exhibit(
        context.tables.build(
            name, title, [*costs, whole], columns, total=lambda cost: cost is whole, notes=notes, sortable=False
        )
    )


def _parameter_counts(experiment: ExperimentResults, scores: Scores) -> list[Point]:
    first = next((entry.runs[0] for entry in experiment.entries if entry.runs), None)
    if first is None or scores.detail_of(first, "parameters") is None:
        return []
    return [point for point in scores.measured(experiment, f"{DETAILS}parameters") if point.finished]


def _search_rows(experiment: ExperimentResults, scores: Scores) -> Iterator[tuple[str, str]]:
    yield "stage", experiment.block.stage
    for axis in experiment.block.axes:
        role = "tuned" if axis.name in experiment.tuned else {"replicated": "repeated"}.get(axis.role, "compared")
        values = [as_text(value) for value in axis.values]
        if axis.name in experiment.block.params and ABSENT in axis.index:  # which the cells without the axis have
            values.append(as_text(experiment.block.params[axis.name]))
        yield f"{axis.name} ({role})", some(list(dict.fromkeys(values)), _MOST_VALUES)
    if experiment.tuned:
        settings = counted(max(entry.settings for entry in experiment.entries), "setting")
        search = f"{settings} an entry, by the protocol {experiment.block.protocol}. {selection_note(experiment)}"
        yield "search", " ".join([search, *shortlists.method_without_pilot(experiment)])
    varied = {axis.name for axis in experiment.block.axes}
    if fixed := {name: value for name, value in experiment.fixed.items() if name not in varied}:
        yield "fixed", spelt(fixed)
    counts = sorted({round(point.value) for point in _parameter_counts(experiment, scores)})
    if counts:
        yield "model's parameters", span_text(f"{counts[0]:,}", f"{counts[-1]:,}")


class _Searched(NamedTuple):
    experiment: str
    what: str
    values: str


def _search_space(context: Context) -> Exhibit | None:
    rows = [
        _Searched(experiment.name, what, values)
        for experiment in context.experiments
        if experiment.done
        for what, values in _search_rows(experiment, context.scores)
    ]
    if not rows:
        return None
    columns: list[Column[_Searched]] = [
        Column("experiment", lambda row: row.experiment, numeric=False, groups=True),
        Column("what", lambda row: row.what, numeric=False),
        Column("values", lambda row: row.values, numeric=False, prose=True),
    ]
    title = "The search space and the models' sizes"
    return Exhibit(context.tables.build(f"{APPENDIX}search_space", title, rows, columns, sortable=False))


def _chosen_settings(experiment: ExperimentResults, name: str, context: Context) -> Exhibit | None:
    """Each entry's setting, with validation beside test. For more entries than a table can show, see entries.csv."""
    scores = context.scores
    selects_on = experiment.selects_on
    if not (selects_on and (experiment.tuned or experiment.block.trains)) or len(experiment.entries) > _MOST_ENTRIES:
        return None
    metrics = dict.fromkeys([*alternatives(selects_on), *experiment.main_metrics])
    points = [point for metric in metrics for point in scores.measured(experiment, metric)]
    if not any(point.finished for point in points):
        return None
    sizes = _parameter_counts(experiment, scores)
    points += [replace(size, axes=size.axes | {METRIC: "parameters"}) for size in sizes]
    title = f"Chosen settings of {experiment.name}, with validation beside test"
    layout = {"from": experiment.name, "rows": experiment.varying, "columns": [METRIC], "settings": True}
    spec = Pivot.model_validate(layout | {"title": title})
    return Exhibit(pivot(f"{APPENDIX}settings_{name}", spec, points, scores, context.tables))


class _Version(NamedTuple):
    package: str
    version: str
    runs: int


def _versions(context: Context) -> Exhibit | None:
    used: Counter[tuple[str, str]] = Counter()
    for setup, runs in Counter(summary.setup for summary in context.source.summaries.values()).items():
        for package, version in (("code fingerprint", setup.code[:8]), *setup.versions):
            used[package, version] += runs
    rows = sorted(_Version(package, version, runs) for (package, version), runs in used.items())
    columns: list[Column[_Version]] = [
        Column("package", lambda row: row.package, numeric=False, groups=True),
        Column("version", lambda row: row.version, numeric=False),
        Column("runs", lambda row: row.runs),
    ]
    return Exhibit(context.tables.build(f"{APPENDIX}versions", "Versions", rows, columns)) if rows else None


def _accepted_edits(context: Context) -> Exhibit | None:
    rows = context.source.manifest.accepted
    columns: list[Column[AcceptedEdit]] = [
        Column("date", lambda row: row.date, numeric=False),
        Column("stage", lambda row: row.stage, numeric=False),
        Column("what changed", lambda row: some(row.changes, 10), numeric=False, prose=True),
        Column("why the results stand", lambda row: row.why, numeric=False, prose=True),
        Column("runs", lambda row: row.runs),
    ]
    title = "Edits that were accepted without running again"
    return Exhibit(context.tables.build(f"{APPENDIX}accepted_edits", title, rows, columns)) if rows else None


def _file_names(experiments: Sequence[ExperimentResults]) -> Iterator[tuple[ExperimentResults, str]]:
    """Each experiment, with a name for its files that no other one has, even where case is ignored."""
    taken: set[str] = set()
    for number, experiment in enumerate(experiments, 1):
        name = slug(experiment.name)
        if name.lower() in taken:
            name += f"-{number}"
        taken.add(name.lower())
        yield experiment, name


_OF_THE_SWEEP = (_compute, _search_space, tuning_effects.exhibit)
_OF_EACH_EXPERIMENT = (shortlists.method_exhibit, shortlists.audit_exhibit, _chosen_settings, curves.exhibit)


def exhibits(_wanted: bool, context: Context) -> list[Exhibit]:
    """The exhibits of the appendix, but for those that would be empty."""
    made = [make(context) for make in _OF_THE_SWEEP]
    for experiment, name in _file_names(context.experiments):
        made += [make(experiment, name, context) for make in _OF_EACH_EXPERIMENT]
    made += [_versions(context), _accepted_edits(context)]
    return [exhibit for exhibit in made if exhibit]
