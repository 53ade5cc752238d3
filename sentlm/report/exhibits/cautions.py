"""What a table must say of its numbers, whatever its layout: how they were chosen, and where they come from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sentlm.report.analysis.entries import Entry, ExperimentResults
from sentlm.report.analysis.points import Point, credit, entries_of, remarks_of, sources_of
from sentlm.report.exhibits.tables import Caution
from sentlm.sweep.metrics import is_test
from sentlm.sweep.store.result_index import Summary
from sentlm.utils.wording import counted, some

_MOST_REMARKS = 12


def selection_note(experiment: ExperimentResults) -> str:
    """The sentence that says how an experiment's settings are chosen."""
    direction = "lower" if experiment.minimises else "higher"
    note = f"Settings are chosen {experiment.choice_in_words} ({direction} is better)."
    if is_test(experiment.selects_on or ""):
        note += " That is a test score, so the test scores are an upper bound."
    return note


def _selection_notes(experiments: Iterable[ExperimentResults]) -> list[str]:
    """One sentence for each way of choosing. Where there are several, each names its experiments."""
    names: dict[str, list[str]] = {}
    for experiment in experiments:
        names.setdefault(selection_note(experiment), []).append(experiment.name)
    if len(names) == 1:
        return list(names)
    return sorted(f"{', '.join(sorted(chosen_so))}: {note}" for note, chosen_so in names.items())


def _mixture(values: Iterable[str | None], noun: str, of: str) -> list[str]:
    """A sentence that says so, if runs differ in these values."""
    counts = Counter(value for value in values if value)
    if len(counts) < 2:
        return []
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    listed = some([f"{value} ({counted(count, 'run')})" for value, count in ranked])
    return [f"Results of {of} come from different {noun}: {listed}."]


def mixed_versions(summaries: Iterable[Summary], of: str) -> list[str]:
    """A sentence for each package of which these runs had different versions."""
    setups = Counter(summary.setup for summary in summaries)
    versions: dict[str, Counter[str]] = {}
    for setup, runs in setups.items():
        for package, version in setup.versions:
            versions.setdefault(package, Counter())[version] += runs
    mixed = (
        _mixture(counts.elements(), f"versions of {package}", of)
        for package, counts in versions.items()
        if len(counts) > 1
    )
    return [sentence for sentences in mixed for sentence in sentences]


def mixed_precision(summaries: Iterable[Summary], of: str) -> list[str]:
    """A sentence that says so, if these runs were done in different precisions."""
    return _mixture((summary.precision for summary in summaries), "precision", of)


def unequal_tuning(settings: Mapping[str, int]) -> str:
    """The sentence that says how many settings each of these experiments tried."""
    listed = ", ".join(f"{name} has {count} settings" for name, count in settings.items())
    return f"Tuning is unequal: {listed}."


def cautions(points: Sequence[Point]) -> list[Caution]:
    """The notes that any table of these points needs."""
    credits = [credit(source) for source in sources_of(points)]
    others = [remark for remark in remarks_of(points) if remark not in credits]
    scored = entries_of(leaf for point in points for leaf in point.leaves() if leaf.n)
    chosen = dict.fromkeys(entry.experiment for entry in scored if entry.settings > 1)
    notes = [*_selection_notes(chosen), *credits, *others[:_MOST_REMARKS]]
    if len(others) > _MOST_REMARKS:
        notes.append(f"{counted(len(others) - _MOST_REMARKS, 'more such remark')}: trace a number to see its own.")
    by_experiment: dict[str, list[Entry]] = {}
    for entry in entries_of(points):
        by_experiment.setdefault(entry.experiment.name, []).append(entry)
    settings = {}
    for name, entries in by_experiment.items():
        summaries = [entry.experiment.source.summaries[run_id] for entry in entries for run_id in entry.runs]
        notes += mixed_versions(summaries, name) + mixed_precision(summaries, name)
        settings[name] = max(entry.settings for entry in entries)
    tuned = {name: count for name, count in settings.items() if count > 1}
    stated = [Caution(note) for note in notes]
    if len(set(tuned.values())) > 1:
        stated.append(Caution(unequal_tuning(tuned), tuple(tuned.items())))
    return stated
