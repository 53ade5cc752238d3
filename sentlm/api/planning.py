"""Joins the sweep engine, the profile and the built-in stages, for the commands that read a sweep file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentlm import shipped
from sentlm.cluster import profile as profiles
from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.stages import BUILT_IN, UPSTREAM_ONLY
from sentlm.stages.inputs.declarations import check_catalogue
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.planner import Planner
from sentlm.sweep.plan.sweep_file import SweepFile
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store

FitToSite = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass
class Plan:
    manifest: Manifest
    modules: set[str]
    catalogue: Catalogue


def data_folder(store_root: Path, data: Path | None) -> Path:
    return Path(os.path.abspath(data.expanduser())) if data else store_root / "data"


def catalogue_of(sweep: SweepFile, store: Store, data: Path | None, download: bool) -> Catalogue:
    catalogue = Catalogue(
        store=store,
        base=Path(sweep.folders[""]),
        data=data_folder(store.root, data),
        encoders=sweep.entries("encoders"),
        datasets=sweep.entries("datasets"),
        download=download,
    )
    check_catalogue(catalogue)
    return catalogue


def open_sweep(
    name: str, overrides: Sequence[str] | None, store: Store | Path | None, data: Path | None, download: bool = False
) -> tuple[SweepFile, Catalogue]:
    sweep = sweep_file.load(name, overrides or ())
    return sweep, catalogue_of(sweep, store if isinstance(store, Store) else Store(store), data, download)


def as_launched(manifest: Manifest) -> SweepFile:
    """The sweep as a launch read it, overrides included."""
    folders = manifest.folders
    if manifest.source in shipped.names("sweeps"):  # it may be installed elsewhere by now
        folders = dict.fromkeys(folders, str(shipped.folder("sweeps")))
    return SweepFile(manifest.definition, Places(Path(manifest.source)), folders, manifest.overrides)


def load_profile(name: str | None, workers: int | None = None) -> dict[str, Any]:
    return profiles.load(name, BUILT_IN | UPSTREAM_ONLY) | ({"max_jobs": workers} if workers else {})


def _report(sweep: SweepFile) -> str | None:
    if sweep.report is None:
        return None
    try:
        path = shipped.find("analysis", sweep.report, Path(sweep.folders[""]))
        if path.parent == Path(sweep.folders[""]) and path.stem == sweep.path.stem == sweep.report:
            path = shipped.find("analysis", sweep.report, shipped.folder("analysis"))  # not the sweep file itself
    except InputError as error:
        raise sweep.places.error(("report",), error) from None
    return path.stem if path.parent == shipped.folder("analysis") else str(path)


def make_plan(
    sweep: SweepFile,
    store: Store,
    data: Path | None,
    profile: dict[str, Any],
    *,
    download: bool = False,
    fit: FitToSite = dict,
) -> Plan:
    """With `download`, the sweep is first checked whole, so that a typo is not found after a long download."""

    def resources(stage: str, trains: bool, experiment: str | None) -> dict[str, Any]:
        key = ("experiments", experiment, "resources") if experiment else ()
        own = sweep.experiments[experiment].resources if experiment else {}
        own = profiles.own_resources(own, key, sweep.places) if own else {}
        try:
            found = profiles.resources_for(profile, stage, trains, own)
        except InputError as error:
            raise (
                sweep.places.error(key, error) if own else InputError(f"in the profile, for {stage}: {error}")
            ) from None
        return fit(found)

    for fetching in (False, True):
        catalogue = catalogue_of(sweep, store, data, fetching)
        planner = Planner(sweep, catalogue, BUILT_IN, resources, UPSTREAM_ONLY)
        manifest = planner.plan()
        manifest.report = _report(sweep)
        if not (download and manifest.inputs):
            break
        store.create()
    manifest.sweep, manifest.source = launches.folder_for(store, sweep.path), launches.source_of(sweep.path)
    manifest.from_store = os.path.relpath(sweep.path, store.root)
    manifest.definition, manifest.folders, manifest.overrides = sweep.definition, sweep.folders, sweep.overrides
    manifest.data, manifest.profile = str(catalogue.data) if data else "", profile
    return Plan(manifest, planner.modules, catalogue)
