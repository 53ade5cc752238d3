"""What `recheck` does: it runs a few finished runs again with today's code, and compares."""

import os
import statistics
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sentlm.api import edits, launching
from sentlm.api.launching import Options
from sentlm.api.planning import Plan
from sentlm.api.side_launch import repeat_launch
from sentlm.cluster import launch
from sentlm.errors import InputError
from sentlm.sweep import metrics
from sentlm.sweep.operate import cleanup, rechecking
from sentlm.sweep.operate.rechecking import Comparison
from sentlm.sweep.revisions.ids import salted
from sentlm.sweep.state.lost_artifacts import with_lost_upstream
from sentlm.sweep.store import frozen_code, launches, results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.wording import command, counted, pairs, some
from sentlm.version import __version__

Say = Callable[[str], None]


@dataclass(kw_only=True)
class Recheck:
    """What `sentlm recheck` has found."""

    checked: int
    """The runs that were done again."""
    stale: int
    """The results that were stale before."""
    agree: bool
    accepted: bool = False
    findings: list[str] = field(default_factory=list)
    """All of it in sentences, with what to do next."""


@contextmanager
def _done_again(
    store: Store, manifest: Manifest, run_ids: Collection[str]
) -> Iterator[dict[str, results.Result | str]]:
    """A context with a new result of each of these runs, or why it has none. Afterwards they are set aside.

    They run under ids of their own, which keep their seeds. So do the upstream runs whose files are not there.
    """
    to_do = with_lost_upstream(store, manifest, run_ids)
    salt = int.from_bytes(os.urandom(4)) | 1
    new_ids = {run_id: salted(run_id, salt) for run_id in to_do}
    launch.upgrade_store(store)
    side = launches.save(store, repeat_launch(manifest, f"{manifest.sweep}-recheck-{salt:08x}", new_ids))
    try:
        state = launching.submit(store, side).finish().state
        yield {
            run_id: results.read(store, new_id)
            or (
                state.failed[new_id]["summary"]
                if new_id in state.failed
                else state.blocked.get(new_id, "it was stopped")
            )
            for run_id, new_id in new_ids.items()
        }
    finally:
        launch.cancel(store, side)
        for new_id in new_ids.values():
            cleanup.forget(store, new_id)
        for folder in (store.sweeps / side.sweep, store.index(side.sweep)):
            atomic.remove_tree(folder)


class _Checker:
    """Rechecks one plan."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._manifest, self._judge = store, plan.manifest, plan.judge
        self._stale = plan.findings.stale
        self.finished = {run_id: (earlier.id, earlier.done) for run_id, earlier in self._stale.items() if earlier.done}
        """For each run that can be compared, the id of its old result and that result's row of the index."""
        if not self.finished:
            self.finished = {
                run_id: (run_id, done) for run_id, done in launch.state_of(store, plan.manifest).done.items()
            }
        self.comparisons: dict[str, Comparison] = {}
        self.failures: dict[str, str] = {}

    def _old(self, run_id: str) -> results.Result | None:
        return results.read(self._store, self.finished[run_id][0]) if run_id in self.finished else None

    def compare(self, say: Say) -> None:
        """Do a sample again."""
        seconds = {run_id: done.seconds + done.earlier_seconds for run_id, (_, done) in self.finished.items()}
        changes = {run_id: earlier.changes for run_id, earlier in self._stale.items()}
        chosen = rechecking.sample(self._manifest, seconds, changes)
        minutes = sum(map(seconds.__getitem__, chosen)) / 60
        say(f"Doing {len(chosen):,} of {counted(len(seconds), 'run')} again. They took {minutes:,.1f} minutes in all.")
        with _done_again(self._store, self._manifest, chosen) as outcomes:
            for run_id, new in outcomes.items():
                if isinstance(new, str):
                    self.failures[run_id] = new
                elif old := self._old(run_id):
                    self.comparisons[run_id] = rechecking.compare(self._store, old, new)

    def has_evidence(self) -> bool:
        """Whether for each change something continuous was compared, of a run that has it or of one downstream."""
        shown = set()
        for run_id, comparison in self.comparisons.items():
            if comparison.is_sensitive:
                behind = (self._stale.get(one) for one in (run_id, *self._manifest.upstream(run_id)))
                shown |= {(earlier.stage, earlier.changes) for earlier in behind if earlier}
        return shown >= {(earlier.stage, earlier.changes) for earlier in self._stale.values() if earlier.changes}

    def _label(self, run_id: str) -> str:
        block, cell = self._manifest.runs[run_id]
        return f"{block.label} {pairs(block.varied(cell))}".strip()

    def disagreements(self) -> Iterator[str]:
        """A sentence for each of the first runs that failed or differ, and one on what that shows."""
        for run_id, why in list(self.failures.items())[:5]:
            yield f"{self._label(run_id)} failed: {why}"
        differing = [run_id for run_id, comparison in self.comparisons.items() if comparison.differences]
        for run_id in differing[:5]:
            yield f"{self._label(run_id)} differs in {self._in_words(run_id, self.comparisons[run_id])}."
        if differing and self._stale:
            yield from self._with_old_code(differing[0])

    def _in_words(self, run_id: str, comparison: Comparison) -> str:
        phrases = []
        for name, (old, new) in list(comparison.differences.items())[:3]:
            spread = self._spread(run_id, name)
            over_seeds = "" if spread is None else f"; its seeds spread by {spread:.3g}"
            phrases.append(name if old is None and new is None else f"{name} ({old!r} then, {new!r} now{over_seeds})")
        return some(phrases, 3)

    def _spread(self, run_id: str, metric: str) -> float | None:
        """The standard deviation of a metric over the old results of a run's seeds."""
        block, cell = self._manifest.runs[run_id]
        keys = list(zip(block.keys("compared"), block.keys("tuned"), strict=True))
        olds = (self._old(other) for other, key in zip(block.ids, keys, strict=True) if key == keys[cell])
        values: list[Any] = [metrics.as_numbers(old["metrics"]).get(metric) for old in olds if old]
        values = [value for value in values if value is not None]
        return statistics.stdev(values) if len(values) > 1 else None

    def _with_old_code(self, run_id: str) -> Iterator[str]:
        """What a run that differs gives under the code that made it, which tells an edit's effect from chance."""
        old = self._old(run_id)
        then = old and self._launch_of(old)
        earlier = self._stale[run_id]
        data_changed = self._judge.data_changes(self._judge.reads(earlier.origin.reads) or (), earlier.today)
        if not old or not then or data_changed:
            return
        with _done_again(self._store, then, [old["id"]]) as outcomes:
            again = outcomes[old["id"]]
            repeated = None if isinstance(again, str) else rechecking.compare(self._store, old, again)
        if repeated and repeated.differences:
            yield (
                f"The old code differs from its own result too, in {self._in_words(run_id, repeated)}. "
                "So this stage does not repeat here, and a recheck cannot judge the edit."
            )
        elif repeated:
            yield "The old code repeats its result, so the edit changes the numbers."

    def _launch_of(self, result: results.Result) -> Manifest | None:
        """The sweep's launch that made a result, if its frozen code can still be run."""
        store, sweep = self._store, self._manifest.sweep
        for number in reversed(launches.numbers(store, sweep)):
            then = launches.load(store, sweep, number)
            if (then.code, then.release) == (result["code"], __version__) and result["id"] in then.runs:
                usable = (
                    not frozen_code.is_purged(store, then.code)
                    and then.profile.backend == self._manifest.profile.backend
                )
                return replace(then, earlier_attempts={}) if usable else None
        return None


def recheck(name: str, store: Store, data: Path | None, options: Options, say: Say = lambda _: None) -> Recheck:
    """Do a few of a sweep's finished runs again. If results are stale and the evidence suffices, accept them."""
    plan = edits.plan_holding(name, store, data, options)
    checker, stale = _Checker(store, plan), len(plan.findings.stale)
    if not checker.finished:
        raise InputError(
            f"{name} has no result of this code and data to check. {command('plan', name)} shows what is left."
        )
    plan.code.freeze(store)
    checker.compare(say)
    findings = list(checker.disagreements())
    found = Recheck(
        checked=len(checker.comparisons) + len(checker.failures), stale=stale, agree=not findings, findings=findings
    )
    accept, redo = command("accept", name, "--why", "TEXT"), command("redo", name, "state=stale")
    same = f"{counted(found.checked, 'run')} came out the same"
    if not found.agree:
        findings += [f"The results are still stale. {redo} does them again, and {accept} keeps them."] * bool(stale)
    elif not stale:
        findings.append(f"{same}.")
    elif checker.has_evidence():
        why = f"Checked on {found.checked:,} of {counted(stale, 'run')}, which came out the same"
        accepted = edits.accept_runs(name, plan, plan.findings.stale, why, store, data)
        found.accepted = True
        findings.append(f"{same}. {accepted.in_words(name)}")
    else:
        findings.append(
            f"{same}, but only in scores that a real change often leaves as they are. Nothing is accepted on that. "
            f"Runs that report a loss can be rechecked. Otherwise use {accept}, or {redo}."
        )
    return found
