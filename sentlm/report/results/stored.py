"""What a report is made from: a sweep's manifest and its results, here as a store holds them."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from sentlm.errors import unknown
from sentlm.sweep import tuning
from sentlm.sweep.metrics import selected
from sentlm.sweep.reporting import Suite
from sentlm.sweep.store import attempts, results
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import LARGE_SWEEP, ResultIndex, Spent, Summary, amount
from sentlm.sweep.store.results import Result
from sentlm.sweep.tuning import later_steps, shortlists
from sentlm.utils import atomic

if TYPE_CHECKING:
    from sentlm.predictions import Predictions


def is_large(manifest: Manifest) -> bool:
    return sum(len(block.ids) for block in manifest.blocks) > LARGE_SWEEP


class SummariesOnDemand(Mapping[str, Summary]):
    """The summaries of these finished runs, each made from its result when it is asked for, and not kept."""

    def __init__(self, finished: Collection[str], read: Callable[[str], Result | None]) -> None:
        self._finished, self._read = finished, read

    def __contains__(self, run_id: object) -> bool:
        return run_id in self._finished

    def __getitem__(self, run_id: str) -> Summary:
        if run_id in self._finished and (result := self._read(run_id)):
            return Summary.of(result)
        raise KeyError(run_id)

    def __iter__(self) -> Iterator[str]:
        return iter(self._finished)

    def __len__(self) -> int:
        return len(self._finished)


def total(spent: Iterable[Spent]) -> Spent:
    return Spent(*map(sum, zip(*spent, strict=True)))


@dataclass(kw_only=True, repr=False)
class SweepResults:
    """A sweep's manifest and its finished runs, from a store or from an archive."""

    manifest: Manifest
    summaries: Mapping[str, Summary]
    """The sweep's finished runs, by id."""
    read: Callable[[str], Result | None]
    read_predictions: Callable[[str], bytes | None]
    choices: dict[str, tuning.Choices]
    """For each experiment whose protocol records its choices."""
    damaged: list[str]
    """Result files of this sweep that cannot be read, from the store's root."""
    foreign: list[str]
    """JSON files among the results that sentlm did not write."""
    failed_attempts: dict[str, Spent] = field(default_factory=dict)
    """The ended attempts of runs that have no result, by the label of their block."""
    archive: str | None = None
    """The name of the file, if it was read from one."""
    losses_maximised: Container[str] = ()
    """The experiments that were launched to find the highest loss, for want of a `mode`."""
    picked_from: Collection[str] | None = ()
    """The pilot runs that had finished when their shortlist was picked. None for an archive that does not say."""
    may_have_predictions: bool = True
    built_in_suites: Callable[[], Iterable[Suite]] = tuple

    def predictions(self, run_id: str) -> "Predictions | None":
        """What a run predicted. None if it kept nothing, or if that is damaged."""
        from sentlm.predictions import Predictions  # numpy, which `results` and `export` do without

        try:
            return Predictions.decode(self.read_predictions(run_id) or b"")
        except ValueError:
            return None

    def pilot_scores(self, pilot: shortlists.Pilot) -> dict[str, float]:
        """The validation score of each finished run of a pilot that has one."""
        metric = (pilot.block.select or {}).get("metric", "")
        finished = (run_id for run_id in pilot.runs if run_id in self.summaries)
        return {run: score for run in finished if (score := selected(self.summaries[run].metrics, metric)) is not None}

    def _suites(self) -> Iterator[Suite]:
        for block in self.manifest.experiments:
            yield from block.reporting.suites if block.reporting else ()
        yield from self.built_in_suites()

    def suite(self, name: str) -> Suite:
        """The suite of this name: the sweep's own, or a built-in stage's, by which a leaderboard may be averaged."""
        for suite in self._suites():
            if suite.name == name:
                return suite
        raise unknown("suite", name, dict.fromkeys(suite.name for suite in self._suites()))


def written_select(block: Block, manifest: Manifest) -> dict[str, Any]:
    """An experiment's `select` as the sweep file has it. Empty if it has none."""
    written: Any = manifest.definition
    for key in ("experiments", block.label, "select"):
        written = written.get(key) if isinstance(written, dict) else None
    return written if isinstance(written, dict) else {}


def _read_predictions(store: Store, run_id: str) -> bytes | None:
    result = results.read_if_allowed(store, run_id)
    try:
        return results.read_predictions(store, result) if result else None
    except PermissionError:
        return None


def _failed_attempts(store: Store, manifest: Manifest, done: Container[str]) -> dict[str, Spent]:
    by_block: dict[str, list[Spent]] = {}
    for run_id in sorted(attempts.attempted(store)):
        if run_id in done or run_id not in manifest.runs:
            continue
        for attempt in attempts.history(store, run_id):
            if attempt.record:
                seconds, gpus, cpus = (amount(attempt.record.get(name)) for name in ("seconds", "gpus", "cpus"))
                spent = Spent(1, seconds, seconds * gpus, seconds * cpus)
                by_block.setdefault(manifest.runs[run_id][0].label, []).append(spent)
    return {label: total(spent) for label, spent in by_block.items()}


def from_store(
    store: Store, manifest: Manifest, without: Container[str] = (), *, passing_on: bool = False
) -> SweepResults:
    """The results that a store has for one launch, less those of some runs.

    `passing_on` says that no report of all of them will be made.
    """
    present, foreign = results.present_and_foreign(store)
    if later_steps.has_any(manifest):
        chosen = tuning.as_chosen(store, manifest, {run_id for run_id in present if run_id not in without})
        manifest, present = later_steps.standing_alone(chosen.manifest), present - chosen.stand_ins.keys()
    ids = [run_id for run_id in manifest.runs if run_id in present and run_id not in without]
    del present
    read = partial(results.read_if_allowed, store)
    summaries: Mapping[str, Summary]
    if passing_on and is_large(manifest):
        summaries = SummariesOnDemand(dict.fromkeys(filter(read, ids)), read)
        damaged = [run_id for run_id in ids if run_id not in summaries]
    else:
        summaries, damaged = ResultIndex(store, manifest.sweep).summaries(ids)
    recorded: dict[str, tuning.Choices] = {}
    picked_from: set[str] = set()
    for block in manifest.experiments:
        protocol = tuning.of(block)
        if protocol.records_choices:
            recorded[block.label] = protocol.recorded(block, manifest, store, summaries)
        if shortlists.facts_of(block):
            for pilot in shortlists.pilots_for(block, manifest).values():
                picked_from |= pilot.runs.keys() - pilot.unseen(store)
    return SweepResults(
        manifest=manifest,
        summaries=summaries,
        read=read,
        may_have_predictions=atomic.exists(store.root / "predictions"),
        read_predictions=lambda run_id: _read_predictions(store, run_id),
        choices=recorded,
        picked_from=picked_from,
        damaged=sorted(os.path.relpath(store.result(run_id), store.root) for run_id in damaged),
        foreign=[os.path.relpath(path, store.root) for path in foreign],
        failed_attempts=_failed_attempts(store, manifest, summaries),
    )
