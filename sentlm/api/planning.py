"""Joins the sweep engine, the profile and the built-in stages, for the commands that read a sweep file."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

from sentlm.api import reporting
from sentlm.cluster import profile as profiles
from sentlm.config import ambiguous, secrets
from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.stages import BUILT_IN, UPSTREAM_ONLY
from sentlm.stages.inputs.command_data import COMMAND_DATA
from sentlm.stages.inputs.declarations import check_catalogue
from sentlm.sweep import identity
from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.operate import stale_runs, steering
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.planner import PlannedRuns, Planner, ResourcesFor
from sentlm.sweep.plan.sweep_file import SweepFile
from sentlm.sweep.revisions.ids import Earlier, Findings, RunIds
from sentlm.sweep.revisions.judge import Judge, Today
from sentlm.sweep.revisions.packages import commit_of
from sentlm.sweep.state import lost_artifacts
from sentlm.sweep.state.withholding import SKIPPED, STALE
from sentlm.sweep.store import attempts, launches, outline_cache
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import ResultIndex
from sentlm.sweep.store.settings import Profile, Resources
from sentlm.utils import atomic, shipped
from sentlm.utils.wording import counted
from sentlm.version import __version__

_log = logging.getLogger(__name__)
Hold = Callable[[Collection[str]], Collection[str]] | None
"""From the stale runs to those that are withheld. None withholds them all, unless redoing them is cheap."""
FitToSite = Callable[[Resources], Resources]


@dataclass
class Plan:
    """A launch that is not recorded yet, with the code and the catalogue that it was planned with."""

    manifest: Manifest
    code: Code
    catalogue: Catalogue
    judge: Judge
    index: ResultIndex
    todays: list[Today]
    findings: Findings
    """What is stale, whether or not the manifest holds it."""
    stages: Mapping[str, Adapter]
    """That of each experiment."""

    def record_revisions(self) -> None:
        """Put on record all that the manifest's ids rest on. It must precede the launch."""
        stale_runs.RevisionRecorder(self.judge, self.manifest).launch(self.todays, self.findings)
        outline_cache.save(self.judge.store, self.manifest.sweep, self.code.sources)

    def with_checkpoints(self) -> dict[str, Earlier]:
        """The runs that start again although they have saved, since their checkpoints are of other code or data."""
        store = self.judge.store
        saved = set(atomic.names(store.scratch)) if self.findings.restarted else set()
        return {
            run_id: earlier
            for run_id, earlier in self.findings.restarted.items()
            if earlier.id in saved and _has_saved(store, earlier.id)
        }

    def notes(self) -> list[str]:
        """What a launch of this plan does about edits, unasked."""
        sentences = []
        held = set(self.manifest.withheld.get(STALE, ())) | set(self.manifest.withheld.get(SKIPPED, ()))
        if redone := [earlier for run_id, earlier in self.findings.stale.items() if run_id not in held]:
            sentences.append(f"{stale_runs.why_stale(stale_runs.staleness(redone))} They are done again.")
        if restarted := self.with_checkpoints():
            sentences.append(
                f"{counted(len(restarted), 'unfinished run')} will start again: their checkpoints are of other "
                "code or data."
            )
        return sentences


def _has_saved(store: Store, run_id: str) -> bool:
    by_attempt = (attempts.has_saved(store, run_id, attempt.number) for attempt in attempts.history(store, run_id))
    return any(by_attempt) or bool(atomic.names(store.program_checkpoints(run_id)))


def data_folder(store_root: Path, data: Path | None) -> Path:
    """The data folder: the one that was given, or else the store's own."""
    return Path(os.path.abspath(os.path.expanduser(data))) if data else store_root / "data"


def catalogue_of(sweep: SweepFile, store: Store, data: Path | None, download: bool, large: bool = False) -> Catalogue:
    """The catalogue of a sweep, with its entries checked."""
    catalogue = Catalogue(
        store=store,
        base=Path(sweep.folders[""]),
        data=data_folder(store.root, data),
        encoders=sweep.entries("encoders"),
        datasets=sweep.entries("datasets"),
        experiments={name: entry for name, entry in sweep.entries("experiments").items() if entry.spec},
        command_data=COMMAND_DATA,
        download=download,
        download_large=large,
    )
    check_catalogue(catalogue)
    return catalogue


def as_launched(manifest: Manifest) -> SweepFile:
    """The sweep as a launch read it, overrides included."""
    folders = manifest.folders
    if manifest.source in shipped.names("sweeps"):  # it may be installed elsewhere by now
        folders = dict.fromkeys(folders, str(shipped.folder("sweeps")))
    definition = copy.deepcopy(manifest.definition)
    for key, text in manifest.ambiguous:
        ambiguous.put(definition, key, ambiguous.Ambiguous(text))
    return SweepFile(definition, Places(Path(manifest.source)), folders, manifest.overrides, written=manifest.written)


def load_profile(name: str | None, workers: int | None = None) -> Profile:
    """The profile of this name, or the local one. `workers` takes the place of its `max_jobs`."""
    profile = profiles.load(name, BUILT_IN | UPSTREAM_ONLY)
    return replace(profile, max_jobs=workers) if workers else profile


def _report(sweep: SweepFile) -> str | None:
    """The report file that a sweep names, as `Manifest.report` has it."""
    if sweep.report is None:
        return None
    try:
        return sweep_file.find_report(sweep.report, Path(sweep.folders[""]), sweep.path.stem)
    except InputError as error:
        raise sweep.places.error(("report",), error) from None


def _resources_from(sweep: SweepFile, profile: Profile, fit: FitToSite | None) -> ResourcesFor:
    def resources(stage: str, trains: bool, experiment: str | None) -> Resources:
        key = ("experiments", experiment, "resources") if experiment else ()
        own = sweep.experiments[experiment].resources if experiment else {}
        if own:
            own = profiles.own_resources(copy.deepcopy(own), key, sweep.places)
        try:
            merged = profiles.resources_for(profile, stage, trains, own)
        except InputError as error:
            if own:
                raise sweep.places.error(key, error) from None
            raise InputError(f"in the profile, for {stage}: {error}") from None
        return fit(merged) if fit else merged

    return resources


def make_plan(
    sweep: SweepFile,
    store: Store,
    data: Path | None,
    profile: Profile,
    *,
    download: bool = False,
    large: bool = False,
    fit: FitToSite | None = None,
    trial: bool = False,
    only: Sequence[str] = (),
    resumed: Manifest | None = None,
    hold: Hold = None,
) -> Plan:
    """The launch that `run` would record. One that resumes another keeps its name and its working folder.

    With `download`, the sweep is first checked whole, so that a typo is not found after a long download. It is
    planned again only if there was something to download.
    With `large`, it downloads whatever the size. With `only`, it downloads nothing for the skipped experiments.
    """
    cwd = resumed.cwd if resumed and os.path.isdir(resumed.cwd) else os.getcwd()
    code, judge = Code(), Judge(store, cwd)
    resources = _resources_from(sweep, profile, fit)
    name = resumed.sweep if resumed else launches.folder_for(store, sweep.path)
    index = ResultIndex(store, name)
    outline_cache.load(store, name)
    refused: dict[str, str] = {}
    remade: set[str] = set()

    def planned(catalogue: Catalogue, download_only_for: Sequence[str] = ()) -> tuple[PlannedRuns, Manifest]:
        """The runs, and a manifest of no more than them. A run that has lost its files may need a new id."""
        while True:
            runs = Planner(
                sweep, catalogue, BUILT_IN, resources, UPSTREAM_ONLY, code, RunIds(judge, name, index, refused)
            ).plan(download_only_for)
            manifest = Manifest(sweep=name, blocks=runs.blocks, requirements=runs.requirements, inputs=runs.inputs)
            if only:
                manifest.withheld[SKIPPED] = steering.outside_of(manifest, only)
            lost = lost_artifacts.needing_new_ids(store, manifest, index)
            remade.update(stale_runs.remade(judge, manifest, lost))
            if lost <= remade:
                return runs, manifest
            refused.update(dict.fromkeys(lost - remade, stale_runs.LOST))

    with code.in_use():
        catalogue = catalogue_of(sweep, store, data, download=False)
        runs, manifest = planned(catalogue)
        report = _report(sweep)
        if download and catalogue.has_downloads:
            store.create()
            in_use = steering.experiments_in_use(manifest, only) if only else []
            _announce_downloads(catalogue, manifest, in_use, large=large)
            catalogue = catalogue_of(sweep, store, data, download=True, large=large)
            runs, manifest = planned(catalogue, in_use)
    for today in runs.todays:
        code.leave_out(today.revision.generated, today.revision.program.folder)
    code.revisions = [today.revision for today in runs.todays]
    code.refuse_secrets()
    for block in runs.blocks:  # these have the stage's defaults, which may come from os.environ
        remedy = "Export it, and read the variable inside the stage and not in a parameter's default."
        secrets.refuse_in_settings(block.params, (), Places(Path(block.stage)), remedy)
    for text in catalogue.warnings:
        _log.warning(text)
    variant = identity.digest([identity.canonical([sweep.overrides, sweep.environment, str(catalogue.data)])])
    stale = runs.findings.stale
    held = hold(stale.keys()) if hold else _held_by_default(stale, manifest, inf if trial else sweep.redo_minutes)
    if held:
        manifest.withheld[STALE] = list(held)
    manifest = replace(
        manifest,
        source=resumed.source if resumed else launches.source_of(sweep.path),
        from_store=resumed.from_store if resumed else os.path.relpath(sweep.path, store.root),
        cwd=cwd,
        revisions=code.revisions,
        salts=runs.findings.salts,
        staleness=stale_runs.staleness([stale[run_id] for run_id in held]),
        held_results=[stale[run_id].id for run_id in held],
        remade=sorted(remade),
        written=sweep.written,
        commit=commit_of(sweep.folders[""]) if download else "",
        definition=ambiguous.read_as_values(sweep.definition),
        ambiguous=[[list(key), str(text)] for key, text in ambiguous.found_in(sweep.definition)],
        folders=sweep.folders,
        overrides=sweep.overrides,
        report=report,
        data=str(catalogue.data) if data else "",
        profile=profile,
        python=sys.executable,
        code=code.fingerprint,
        modules=dict(sorted(code.origins.items())),
        preload=code.slow_imports,
        release=__version__,
        trial=trial,
        only=list(only),
        variant=resumed.variant if resumed else variant,
        warnings=catalogue.warnings,
    )
    if not resumed:
        reporting.refuse_impossible_rules(manifest)
    return Plan(manifest, code, catalogue, judge, index, runs.todays, runs.findings, runs.stages)


def _announce_downloads(checked: Catalogue, manifest: Manifest, experiments: Sequence[str], *, large: bool) -> None:
    """Say how much MTEB data is about to be downloaded: for these experiments, or for all if none is named."""
    blocks = [block for block in manifest.experiments if block.stage == "mteb"]
    if blocks := [block for block in blocks if block.label in experiments or not experiments]:
        from sentlm.stages.inputs import mteb

        mteb.announce_downloads(checked, [task for block in blocks for task in block.column("task")[0]], large=large)


def _held_by_default(stale: Mapping[str, Earlier], manifest: Manifest, redo_minutes: float) -> list[str]:
    """The stale runs that a launch would do, if they took more than so many minutes in all."""
    skipped = set(manifest.withheld.get(SKIPPED, ()))
    wanted = {run_id: earlier for run_id, earlier in stale.items() if run_id not in skipped}
    is_cheap = redo_minutes > 0 and stale_runs.staleness(wanted.values()).seconds <= redo_minutes * 60
    return [] if is_cheap else list(wanted)


def plan_named(
    name: str,
    overrides: Sequence[str],
    store: Store,
    data: Path | None,
    cluster: str | None = None,
    *,
    fetch: bool = False,
    only: Sequence[str] = (),
) -> Plan:
    """The plan of a sweep and a profile that are given by name, as a user gives them."""
    profile = load_profile(cluster)
    return make_plan(sweep_file.load(name, overrides), store, data, profile, download=fetch, large=fetch, only=only)
