"""Compares a launch with the project as it is now, for the commands that read results. It imports nothing of it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sentlm.errors import InputError
from sentlm.sweep import targets
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.operate import cleanup, stale_runs
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.listed_files import listed_files
from sentlm.sweep.revisions.acceptances import Acceptance
from sentlm.sweep.revisions.judge import Judge, Today
from sentlm.sweep.store import launches, outline_cache, results, upgrade
from sentlm.sweep.store.manifest import CHECKED_BY, AcceptedEdit, Manifest, Revision, Staleness
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun, done_runs
from sentlm.sweep.store.results import Origin
from sentlm.sweep.user_code.reach import reach, read_file
from sentlm.utils import shipped
from sentlm.utils.stamps import has_other_content
from sentlm.utils.wording import command, counted


class CheckedLaunch(NamedTuple):
    """A launch, for a reader of its results."""

    manifest: Manifest
    """With the warnings among its own, and with its accepted edits."""
    stale: set[str]
    """The runs whose results are to be left out."""
    warnings: list[str]


@dataclass
class Freshness:
    """How a launch's results stand to the project of today."""

    stale: set[str] = field(default_factory=set)
    """The finished runs whose code or data has changed since, and those computed from them."""
    changes: set[str] = field(default_factory=set)
    accepted: Counter[Acceptance] = field(default_factory=Counter)
    """The accepted edits through which results count, with the number of those."""
    unchecked: int = 0
    is_edited: bool = False
    """Whether code that its runs reach has changed, whether or not any has finished."""
    sweep_file_changed: bool = False

    def warnings(self, name: str) -> list[str]:
        """What keeps the launch's results from being those of the project as it is, with the remedies."""
        sentences = []
        if self.stale:
            sentences.append(_stale_warning(name, Staleness(runs=len(self.stale), changes=sorted(self.changes))))
        if self.sweep_file_changed:
            sentences.append(f"The sweep file has changed since the launch. {command('run', name)} catches up.")
        return sentences


def _stale_warning(name: str, stale: Staleness) -> str:
    return f"{stale_runs.why_stale(stale)} They are left out. See {command('plan', name)}, or {command('run', name)}."


def unchecked_note(results: int) -> str:
    """The sentence on results whose origin is not known."""
    return f"{counted(results, 'result')} unchecked: the code or the data that made them is not here to compare."


def relocation(name: str, manifest: Manifest) -> Callable[[str], str]:
    """From a path at launch to the same in the project that `name` means now, which may have been moved or copied."""
    path = launches.file_of(name)
    if path is None or not os.path.isabs(manifest.source) or str(path) == manifest.source:
        return lambda at_launch: at_launch
    old, new = os.path.dirname(manifest.source), str(path.parent)

    def move(at_launch: str) -> str:
        relative = os.path.relpath(at_launch, old)
        moved = os.path.normpath(os.path.join(new, relative))
        return moved if not relative.startswith("..") or os.path.exists(moved) else at_launch

    return move


def relocated(name: str, manifest: Manifest) -> Manifest:
    """A launch as it would be planned from where its project is now."""
    move = relocation(name, manifest)
    if not os.path.isabs(manifest.source) or move(manifest.source) == manifest.source:
        return manifest
    folders = {key: move(folder) for key, folder in manifest.folders.items()}
    return replace(manifest, source=move(manifest.source), cwd=move(manifest.cwd), folders=folders)


def with_todays_report(name: str, manifest: Manifest) -> Manifest:
    """A launch with the report file that its sweep file names now, since that choice changes no run."""
    source = Path(relocation(name, manifest)(manifest.source))
    is_overridden = any(override.startswith("report=") for override in manifest.overrides)
    if is_overridden or not (manifest.code and source.is_absolute()):
        return manifest
    try:
        named = sweep_file.report_key_in(source)
    except (InputError, OSError):
        return manifest
    if named == manifest.definition.get("report") or "${" in str(named):
        return manifest
    if named is None:
        return replace(manifest, report=None)
    try:
        return replace(manifest, report=sweep_file.find_report(str(named), source.parent, source.stem))
    except InputError:  # only a command that reads the report file should refuse it
        return replace(manifest, report=str(source.parent / str(named)))


def _today(revision: Revision, move: Callable[[str], str]) -> Today | None:
    """A revision as it is now. None if its code is gone, so that there is nothing to compare."""
    program = replace(revision.program, folder=os.path.realpath(move(revision.program.folder)))
    roots = {top: move(folder) for top, folder in revision.roots.items()}
    try:
        if not os.path.isdir(program.folder):
            return None
        listed = tuple(listed_files(program.listed, Path(program.folder)))
    except (InputError, OSError):
        listed = ()
    reached = reach(program, listed, read_file, roots.get)
    if not reached.files and (revision.files or not revision.digest):
        return None
    return Today(Revision.of(program, reached), reached, listed)


def todays(name: str, manifest: Manifest) -> list[Today | None]:
    """Each of a launch's revisions as it is now, or None for one whose code is gone."""
    move = relocation(name, manifest)
    return [_today(revision, move) for revision in manifest.revisions]


def checked_parts(location: Any) -> Iterator[dict[str, Any]]:
    """The parts of a location that name the function which checks them."""
    if isinstance(location, dict):
        if str(location.get(CHECKED_BY)).startswith("sentlm."):
            yield location
        else:
            for inner in location.values():
                yield from checked_parts(inner)


def _changed_inputs(store: Store, manifest: Manifest, move: Callable[[str], str]) -> dict[int, list[str]]:
    """What has other content now, for each of the launch's inputs that has any such thing."""
    files = {path: stamp for stored in manifest.inputs for path, stamp in stored.files.items()}
    changed = {path for path, stamp in files.items() if has_other_content(move(path), stamp)}
    catalogue = Catalogue(store=store, base=store.root, data=store.root)
    by_input = {}
    for index, stored in enumerate(manifest.inputs):
        changes = [os.path.basename(path) for path in sorted(changed.intersection(stored.files))]
        for part in checked_parts(stored.location):
            changes += targets.load(part[CHECKED_BY])(catalogue, part, move)
        if changes:
            by_input[index] = changes
    return by_input


def check(store: Store, name: str, manifest: Manifest, done: Mapping[str, DoneRun] | None = None) -> Freshness:
    """How a launch's results stand. `done` has them, if the caller has read them already."""
    found = Freshness()
    move = relocation(name, manifest)
    if manifest.written and manifest.source not in shipped.names("sweeps"):
        source = Path(move(manifest.source))
        found.sweep_file_changed = os.path.isfile(source) and sweep_file.written_in(source) != manifest.written
    changed_inputs = _changed_inputs(store, manifest, move)
    may_be_faulty = [block for block in manifest.blocks if block.stage in upgrade.STAGES_WITH_FAULTS]
    if not (manifest.revisions or changed_inputs or may_be_faulty):
        return found
    checks_all = manifest.revisions or changed_inputs
    ids = manifest.runs.keys() if checks_all else {run_id for block in may_be_faulty for run_id in block.ids}
    outline_cache.load(store, manifest.sweep)
    now = todays(name, manifest)
    found.is_edited = any(
        today and revision.digest not in ("", today.revision.digest)
        for today, revision in zip(now, manifest.revisions, strict=True)
    )
    judge = Judge(store, move(manifest.cwd))
    for run_id, row in done_runs(store, manifest, ids) if done is None else done.items():
        block, cell = manifest.runs[run_id]
        required = manifest.requirements_at(block, cell)
        changes = [file for index in required.inputs.values() for file in changed_inputs.get(index, ())]
        today = None if required.revision is None else now[required.revision]
        if required.revision is not None and today is None:
            found.unchecked += 1
        elif today or row.origin:
            verdict = judge.verdict(block.stage, today, run_id, Origin.parse(row.origin), row.code)
            changes += verdict.changes
            found.unchecked += verdict.is_unchecked and not changes
            if verdict.accepted:
                found.accepted.update(verdict.accepted)
        if changes:
            found.stale.add(run_id)
            found.changes.update(changes)
    if found.stale:
        found.stale = cleanup.with_dependents(manifest, found.stale) & results.present(store)
    return found


def checked_launch(store: Store, name: str) -> CheckedLaunch:
    """The latest launch of a sweep, checked against its project."""
    manifest = launches.latest(store, name)
    found = check(store, name, manifest)
    accepted = [
        AcceptedEdit(stage=edit.stage, changes=edit.changes, why=edit.why, date=edit.when[:10], runs=runs)
        for edit, runs in sorted(found.accepted.items(), key=lambda item: item[0].when)
    ]
    held = [_stale_warning(Path(name).name, manifest.staleness)] if manifest.staleness.runs else []
    warnings = held + found.warnings(Path(name).name)
    checked = replace(
        with_todays_report(name, manifest),
        warnings=[*manifest.warnings, *warnings],
        accepted=accepted or manifest.accepted,
        unchecked=found.unchecked or manifest.unchecked,
    )
    return CheckedLaunch(checked, found.stale, warnings)
