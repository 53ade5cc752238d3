"""Works out what may be redone or deleted without harming a running job or another sweep, and does it."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sentlm.sweep import tuning
from sentlm.sweep.state.claims import Liveness, tidy
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.store import attempts, launches, results
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_TEMPORARY = re.compile(r".*\.([0-9a-f]{12}|\d+)\.tmp")
_ABANDONED_SECONDS = 24 * 3600


def current(store: Store) -> Iterator[Manifest]:
    """The launches that still count: each sweep's latest, and any that is open."""
    for sweep in sorted(atomic.names(store.sweeps)):
        for number in {*launches.numbers(store, sweep)[-1:], *launches.open_numbers(store, sweep)}:
            yield launches.load(store, sweep, number)


def every_launch(store: Store) -> Iterator[Manifest]:
    for sweep in atomic.names(store.sweeps):
        yield from (launches.load(store, sweep, number) for number in launches.numbers(store, sweep))


def held(store: Store, liveness: Callable[[set[Owner]], Liveness]) -> set[str]:
    """The runs, of any sweep, whose claim is not known to be dead."""
    owners = {}
    for run_id in attempts.attempted(store):
        history = attempts.history(store, run_id)
        if history and history[-1].owner:
            owners[run_id] = history[-1].owner
    scheduler = liveness(set(owners.values()))
    return {run_id for run_id, owner in owners.items() if scheduler.alive(owner) is not False}


def with_dependents(manifest: Manifest, ids: set[str]) -> set[str]:
    """These runs, and all of the manifest's that are computed from them."""
    affected = set(ids)
    while True:
        needs_one = [not affected.isdisjoint(required.needs.values()) for required in manifest.requirements]
        more = {run_id for run_id, (block, cell) in manifest.runs.items() if needs_one[block.requirement_index[cell]]}
        if more <= affected:
            return affected
        affected |= more


def forget(store: Store, run_id: str) -> None:
    """Make a run one that was never done. Its result and predictions are kept aside; all else of it goes."""
    results.set_aside(store, run_id)
    atomic.discard(store.tracking(run_id))
    atomic.discard(store.artifact(run_id))
    tidy(store, run_id, len(attempts.history(store, run_id)))


def forget_winners(store: Store, ids: set[str]) -> None:
    """Drop the recorded winners and shortlists that rest on these runs."""
    for path in store.winners.glob("*.json"):
        record = atomic.read_json(path) or {}
        if not ids.isdisjoint(record.get("scores", ())):
            path.unlink()


@dataclass
class Leftover:
    path: Path
    what: str
    size: int

    def delete(self) -> None:
        if self.path.is_dir():
            atomic.discard(self.path)
        else:
            atomic.remove(self.path)


def _size(folder: Path) -> int:
    return sum(os.lstat(Path(below, name)).st_size for below, _, names in os.walk(folder) for name in names)


def _temporaries(store: Store, *, at_work: bool) -> list[Leftover]:
    """What killed writers left aside. While anything may be writing there, only what is a day old."""
    found = []
    for folder, folders, files in os.walk(store.root):
        here = Path(folder)
        downloads = here.is_relative_to(store.root / "data")  # `fetch` holds no claim
        for name in (*folders, *files):
            if downloads:
                is_temporary = bool(_TEMPORARY.fullmatch(name))
            else:
                is_temporary = name.endswith(".tmp") and here != store.sweeps  # a sweep may have any name
            if not is_temporary:
                continue
            with contextlib.suppress(FileNotFoundError):
                status = (here / name).lstat()
                may_be_in_use = (at_work or downloads) and time.time() - status.st_mtime <= _ABANDONED_SECONDS
                if not may_be_in_use:
                    size = _size(here / name) if name in folders else status.st_size
                    found.append(Leftover(here / name, "temporary file", size))
        if here in (store.artifacts, store.scratch, store.root / "tracking") or here.parent == store.codes:
            # The names below are the runs' and the user's own.
            folders.clear()
        folders[:] = [name for name in folders if not name.endswith(".tmp")]
    return found


def _passed_over(
    store: Store, manifest: Manifest, done: set[str], liveness: Callable[[set[Owner]], Liveness]
) -> set[str]:
    """The runs of a launch's scripts and pipelines whose output has no use, since another setting was chosen."""
    if not any(block.has_output or block.earlier_settings for block in manifest.blocks):
        return set()
    state = Surveyor(store).survey(manifest, liveness)
    over = done | state.failed.keys() | state.blocked.keys()
    return tuning.passed_over(tuning.SoFar(store=store, manifest=manifest, done=done, is_over=over.__contains__))


def leftovers(store: Store, liveness: Callable[[set[Owner]], Liveness], *, finished: bool) -> list[Leftover]:
    """Artifacts, checkpoints and temporary files that nothing needs.

    With `finished`, also derived artifacts whose readers are done, and the checkpoints of runs that have failed.
    """
    # Listed before the claims and launches that protect them, so that nothing newer than those is taken for unneeded.
    artifacts = {name for name in atomic.names(store.artifacts) if not name.endswith(".tmp")}
    scratch = set(atomic.names(store.scratch))
    running, done = held(store, liveness), results.present(store)
    needed, unfinished = set(running), set(running)
    failed: set[str] = set()
    passed_over: set[str] = set()
    for manifest in current(store):
        not_done = manifest.runs.keys() - done
        if finished and not scratch.isdisjoint(not_done):
            failed_here = Surveyor(store).survey(manifest, liveness).failed.keys()
            failed |= failed_here
            not_done -= failed_here
        unfinished |= not_done
        left = tuning.still_to_do(store, manifest, done)
        kept = {run_id for block in manifest.blocks if block.experiment or not finished for run_id in block.ids}
        unused = _passed_over(store, manifest, done, liveness) if not artifacts.isdisjoint(kept) else set()
        passed_over |= unused
        needed |= kept - unused
        needed |= manifest.needed_by(left) | left
        needed.update(manifest.held_results)
    if running:
        for manifest in every_launch(store):  # a job may belong to a closed launch
            needed |= manifest.needed_by(running & manifest.runs.keys())
    found = []
    for name in sorted(artifacts - needed):
        result = results.read(store, name)
        what = f"{result['stage']} artifact" if result else "unfinished artifact"
        if result and name in passed_over:
            what = f"{result['stage']} output that tuning passed over"
        found.append(Leftover(store.artifacts / name, what, _size(store.artifacts / name)))
    for name in sorted(scratch - unfinished):
        what = "checkpoints of a failed run" if name in failed else "checkpoints"
        found.append(Leftover(store.scratch / name, what, _size(store.scratch / name)))
    return found + _temporaries(store, at_work=bool(running))
