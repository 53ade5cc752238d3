"""Builds and writes a sweep's report, and carries its results to another machine."""

import functools
import gc
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sentlm.errors import InputError
from sentlm.report import report_file
from sentlm.report.results import archive, by_name, merging
from sentlm.stages import BUILT_IN
from sentlm.sweep import targets
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.paths import Store

if TYPE_CHECKING:
    from sentlm.report.build import Report


@functools.cache
def built_in_reporting() -> dict[str, Reporting]:
    """What today's built-in stages declare. It stands in where a manifest is older than declarations."""
    return {name: targets.load(target).reporting for name, target in BUILT_IN.items()}


def build_report(sweep: str, store: Path | None, file: str | None, default: bool) -> "Report":
    if file and default:
        raise InputError("--file and --default contradict each other. Give one of them.")
    gc.disable()  # a large sweep is millions of objects and no garbage: looking for some would cost a second
    try:
        source = by_name.open_source(sweep, store)
        chosen = None if default else report_file.for_sweep(source.manifest, file)
        from sentlm.report.build import build  # pandas and scipy load only once the input is known to be good

        return build(source, chosen, built_in_reporting)
    finally:
        gc.freeze()
        gc.enable()


def write_report(made: "Report", out: Path | None, *, tables_only: bool) -> Path:
    """Gives the folder."""
    from sentlm.report.render import output

    folder = (out or Path("sentlm-report", made.source.manifest.sweep)).expanduser()
    output.write(made, folder, tables_only=tables_only)
    return folder


@dataclass
class Exported:
    path: Path
    results: int
    damaged: list[str]


def export(sweep: str, store: Path | None, out: Path | None, file: str | None, default: bool) -> Exported:
    if out and out.suffix.lower() != ".zip":
        raise InputError(f"an archive's name ends in .zip. Use --out {shlex.quote(f'{out}.zip')}.")
    source = by_name.open_source(sweep, store)
    path = (out or Path(f"{source.manifest.sweep}.zip")).expanduser()
    count = archive.export(source, None if default else report_file.for_sweep(source.manifest, file), path)
    return Exported(path, count, source.damaged)


def import_archive(path: Path, store: Store) -> merging.Merged:
    return merging.merge(archive.read(path.expanduser()), store)
