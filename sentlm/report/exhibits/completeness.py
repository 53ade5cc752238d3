"""The warnings about a sweep as a whole: what is missing, damaged, unequal or mixed."""

from collections.abc import Iterator
from dataclasses import dataclass

from sentlm.report.analysis.entries import ExperimentResults
from sentlm.report.analysis.marks import Mark, Notice
from sentlm.report.exhibits.cautions import mixed_precision, mixed_versions
from sentlm.report.results.stored import SweepResults, written_select
from sentlm.sweep import metrics
from sentlm.sweep.metrics import alternatives
from sentlm.sweep.operate.freshness import unchecked_note
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.tuning import shortlists
from sentlm.utils.wording import counted, some


@dataclass(frozen=True)
class RunCount:
    """Distinct runs, as `sentlm status` counts them."""

    done: int
    total: int
    upstream: int
    """Those of the total that no experiment names: pilots, and what the experiments read."""
    upstream_done: int


def count_runs(source: SweepResults, experiments: list[ExperimentResults]) -> RunCount:
    """How many of a sweep's runs are done, of how many."""
    named = {run_id for experiment in experiments for run_id in experiment.needed}
    always_run = [block for block in source.manifest.blocks if not (block.experiment or block.is_tuning)]
    upstream = {run_id for block in always_run for run_id in block.ids} - named
    upstream_done = len(upstream & source.summaries.keys())
    total = len(named) + len(upstream) + sum(experiment.undecided for experiment in experiments)
    return RunCount(len(named & source.summaries.keys()) + upstream_done, total, len(upstream), upstream_done)


def counted_under(block: Block) -> str:
    """The name under which a block's runs are counted. Those that only choose settings count with their experiment."""
    return block.pilot_of if block.is_tuning and block.pilot_of else block.label


def finished_runs(source: SweepResults, experiments: list[ExperimentResults]) -> dict[str, list[str]]:
    """By the label of each block, the finished runs that it needs. Every count of a block's runs is of these."""
    done = {experiment.name: experiment.done for experiment in experiments}
    others: dict[str, dict[str, None]] = {}
    for block in source.manifest.blocks:
        if counted_under(block) not in done:
            others.setdefault(block.label, {}).update(
                dict.fromkeys(run for run in block.ids if run in source.summaries)
            )
    return done | {label: list(runs) for label, runs in others.items()}


def _of_select(experiment: ExperimentResults) -> Iterator[Notice]:
    name, metric = experiment.name, experiment.selects_on
    if not (metric and any(entry.settings > 1 for entry in experiment.entries)):
        return
    source = experiment.source
    if metrics.is_test(metric):
        is_meant = bool(written_select(experiment.block, source.manifest).get("on_test"))
        said = f"{name}: settings are chosen on {metric}, a test score, so its test scores are too good."
        yield Notice(said if is_meant else f"{said} Give `select` a validation score.", gap=not is_meant)
    if name in source.losses_maximised:
        said = f"{name}: it was launched to find the highest {metric}, and the report takes the lowest."
        if experiment.protocol.runs_every_cell:
            yield Notice(said, gap=False)
        else:
            yield Notice(f"{said} Give `select` `mode: min`, and run again for the runs that this needs.")


def _of_shortlists(experiment: ExperimentResults) -> Iterator[Notice]:
    source = experiment.source
    if not shortlists.facts_of(experiment.block):
        return
    for pilot in shortlists.pilots_for(experiment.block, source.manifest).values():
        scores = source.pilot_scores(pilot)
        later = scores.keys() - (source.picked_from or ())
        if later and pilot.settings_of(experiment.choices.shortlisted):
            runs = counted(len(later), "pilot run") if len(later) < len(scores) else "pilot runs"
            yield Notice(
                f"{experiment.name}: a shortlist was picked without {runs} that have finished since. "
                "`sentlm run` picks it anew."
            )


def _of_experiment(experiment: ExperimentResults) -> Iterator[Notice]:
    name, entries, summaries = experiment.name, experiment.entries, experiment.source.summaries

    def in_entries(affected: list[str], what: str, *, gap: bool = True) -> Iterator[Notice]:
        if affected:
            count = f"{len(affected):,} of {counted(len(entries), 'entry')}"
            yield Notice(f"{name}: {what} in {count}, such as {affected[0]}.", gap)

    if len(experiment.done) < experiment.wanted:
        yield Notice(f"{name}: {len(experiment.done):,} of {counted(experiment.wanted, 'run')} finished.")
    if experiment.pilot and len(experiment.pilot.done) < experiment.pilot.wanted:
        finished = f"{len(experiment.pilot.done):,} of {counted(experiment.pilot.wanted, 'pilot run')}"
        yield Notice(f"{name}: {finished} finished.", gap=False)  # every entry has the same shortlist all the same
    if not experiment.done:
        return
    if experiment.tuned and set(alternatives(experiment.selects_on or "")).isdisjoint(experiment.metrics):
        given = some(experiment.metrics, 8) or "none"
        yield Notice(f"{name}: no run has {experiment.selects_on}, which `select` names. Its metrics: {given}.")
        return
    yield from in_entries([str(entry) for entry in entries if not entry.runs], "there is no result")
    unscored = [
        f"{entry} ({metric})"
        for entry in entries
        for metric in experiment.main_metrics_of(entry)[:1]
        if any(metric not in summaries[run].metrics for run in entry.runs)
    ]
    yield from in_entries(unscored, "the main metric is missing")
    short = [f"{entry} ({len(entry.runs)} of {entry.repeats})" for entry in entries if Mark.REPEATS in entry.marks]
    yield from in_entries(short, "repeats are missing")
    unequal = [
        f"{entry} ({counted(entry.contenders, 'setting')} compared on {counted(entry.seeds, 'seed')})"
        for entry in entries
        if Mark.TUNING in entry.marks
    ]
    yield from in_entries(unequal, "tuning is unequal")
    unsound = [
        str(entry)
        for entry in entries
        if Mark.NOT_FINITE in entry.marks or any(None in summaries[run].metrics.values() for run in entry.runs)
    ]
    yield from in_entries(unsound, "a score is not finite")
    if experiment.protocol.records_choices:
        open_contests = [str(entry) for entry in entries if entry.runs and entry.settings > 1 and not entry.recorded]
        yield from in_entries(open_contests, "no winner is on record yet")
    edges = [f"{entry} ({entry.edges[0]}={entry.setting[entry.edges[0]]})" for entry in entries if entry.edges]
    yield from in_entries(edges, "the best setting is at the edge of the grid", gap=False)
    for axis in experiment.block.axes:
        numeric = all(type(value) in (int, float) for value in axis.values)
        if axis.name in experiment.tuned and numeric and len(axis.values) == 2:
            yield Notice(f"{name}: {axis.name} has two values, so the best is always at the edge of the grid.", False)


def of_sweep(source: SweepResults, experiments: list[ExperimentResults]) -> list[Notice]:
    """The warnings and notes about a sweep's results, whatever a report shows of them."""
    notices = [Notice(warning) for warning in source.manifest.warnings]
    if source.damaged:
        count, files = counted(len(source.damaged), "damaged result file"), some(source.damaged, 10)
        notices.append(Notice(f"{count} left out: {files}. `sentlm resume` does such runs again."))
    if source.foreign:
        count = counted(len(source.foreign), "foreign JSON file")
        notices.append(Notice(f"{count} among the results ignored: {some(source.foreign, 10)}."))
    for experiment in experiments:
        notices += [*_of_select(experiment), *_of_shortlists(experiment), *_of_experiment(experiment)]
    if source.manifest.unchecked:
        notices.append(Notice(unchecked_note(source.manifest.unchecked), gap=False))
    done = finished_runs(source, experiments)
    for block in {block.label: block for block in source.manifest.blocks if not block.is_tuning}.values():
        summaries = [source.summaries[run_id] for run_id in done[block.label]]
        name = f"the {block.stage} stage" if block.is_derived else block.label
        notices += [Notice(sentence, gap=False) for sentence in mixed_versions(summaries, name)]
        notices += map(Notice, mixed_precision(summaries, name))
    return notices
