"""Checks the store, the profile against the cluster, and a sweep's data and models, before anything is launched."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentlm.api.estimate import Estimate, estimate
from sentlm.api.planning import Plan, load_profile, make_plan
from sentlm.cluster import advice, launch
from sentlm.cluster import profile as profiles
from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store import artifacts, attempts, frozen_code, launches
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.wording import command, counted, folded, size

_LEAST_FREE_BYTES = 1e8
_SPACE_MARGIN = 1.2


@dataclass
class Check:
    """One line of `doctor`."""

    subject: str
    text: str
    good: bool


def _store_check(store: Store) -> Check:
    try:
        return Check("store", _store_works(store), good=True)
    except InputError as error:
        return Check("store", str(error), good=False)


def examine(
    name: str | None,
    overrides: Sequence[str],
    store: Store,
    data: Path | None,
    cluster: str | None,
    try_jobs: Callable[[Plan], Iterator[Check]] | None = None,
) -> Iterator[Check]:
    """Each check as soon as it is made. `try_jobs` gives the last ones, if there is a store that jobs can write."""
    profile = load_profile(cluster)
    writable = _store_check(store)
    yield writable
    kinds = {stage: profiles.resources_for(profile, stage, True, {}) for stage in ("jobs", *profile.stages)}
    plan: Plan | None = None
    needed: Estimate | None = None
    if name:
        with tempfile.TemporaryDirectory() as spare:
            usable = store if writable.good else Store(spare)
            plan = make_plan(sweep_file.load(name, overrides), usable, data, profile)
            needed = estimate(usable, plan)
        kinds = {block.label: block.resources for block in plan.manifest.blocks}
        for reason in folded(needed.missing):
            yield Check("missing", reason, good=False)
        if not needed.missing:
            yield Check("sweep", f"{counted(needed.total, 'run')}; all data and models are here", good=True)
        if needed.to_run and _code_is_purged(store, plan.manifest.sweep):
            yield Check("launch", f"its {advice.about_purged_code(name)}", good=False)
        if writable.good and (purged := artifacts.purged(store, plan.manifest)):
            yield Check("artifacts", _about_purged(name, purged), good=False)
    if writable.good:
        yield _space(store, needed)
    yield from (Check(*finding) for finding in launch.backend_for(store, profile).checks(kinds))
    if try_jobs and plan and writable.good:
        yield from try_jobs(plan)


def _code_is_purged(store: Store, sweep: str) -> bool:
    still_open = launches.open_numbers(store, sweep)
    return bool(still_open) and frozen_code.is_purged(store, launches.load(store, sweep, still_open[-1]).code)


def _about_purged(name: str, run_ids: list[str]) -> str:
    return (
        f"those of {counted(len(run_ids), 'finished run')} have lost files, as when a site purges its scratch disk. "
        f"{command('resume', name)} computes again those that an unfinished run needs, "
        f"and {command('redo', name, run_ids[0][:8])} any other."
    )


def _space(store: Store, needed: Estimate | None) -> Check:
    free = free_bytes(store)
    text, enough = f"{size(free)} free", _LEAST_FREE_BYTES
    if needed:
        about = "at least" if "disk_bytes" in needed.lower_bounds else "about"
        text += f", {about} {size(needed.disk_bytes)} needed"
        enough = max(enough, needed.disk_bytes * _SPACE_MARGIN)
    if free > enough:
        return Check("space", text, good=True)
    return Check("space", f"{text}. Free some with `sentlm clean`, or move the store.", good=False)


def _nearest_existing(store: Store) -> Path:
    """The store's folder, or else the nearest above it."""
    return next(folder for folder in (store.root, *store.root.parents) if folder.exists())


def _store_works(store: Store) -> str:
    """Do in the store what jobs do there. A store that does not exist yet is not created."""
    probe = Path(atomic.aside(_nearest_existing(store) / ".doctor"))
    try:
        atomic.create(probe / "file", bytes(1 << 18))
        attempts.link_exclusively("owner", str(probe / "link"))
    except OSError as error:
        raise InputError(
            f"cannot write {store.root}: {error.strerror}. Choose a folder with room that you can write, "
            "on a file system with hard and symbolic links, with --store or SENTLM_STORE."
        ) from None
    finally:
        atomic.remove_tree(probe)
    return f"{store.root} can be written"


def free_bytes(store: Store) -> int:
    return shutil.disk_usage(_nearest_existing(store)).free
