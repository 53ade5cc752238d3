"""Builds and writes a sweep's report, compares systems, and carries results to another machine."""

import functools
import logging
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from sentlm.cluster import launch
from sentlm.errors import InputError
from sentlm.report import report_paths
from sentlm.report.results import archive, by_name, merging, upgrade
from sentlm.report.results.anonymity import Anonymiser
from sentlm.report.results.stored import SweepResults, is_large
from sentlm.stages import BUILT_IN
from sentlm.sweep import targets
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import shipped
from sentlm.utils.heap import without_collecting

if TYPE_CHECKING:
    from sentlm.report.build import Report
    from sentlm.report.direct_comparison import DirectComparison
    from sentlm.report.exhibits.tables import Cell
    from sentlm.report.report_file import ReportSpec

_log = logging.getLogger(__name__)


@functools.cache
def built_in_reporting() -> dict[str, Reporting]:
    """What today's built-in stages declare for the report, by their names."""
    return {name: targets.load(target).reporting for name, target in BUILT_IN.items()}


def open_results(sweep: str, store: Path | None, *, passing_on: bool = False) -> SweepResults:
    """The results of a sweep or an archive of any release, ready for a report."""
    return upgrade.sweep_results(by_name.open_source(sweep, store, passing_on=passing_on), built_in_reporting)


def _open(
    sweep: str, store: Path | None, file: str | None, default: bool, *, passing_on: bool = False
) -> tuple[SweepResults, "ReportSpec | None"]:
    if file and default:
        raise InputError("--file and --default contradict each other. Give one of them.")
    source = open_results(sweep, store, passing_on=passing_on)
    from sentlm.report import report_file  # pandas and scipy load only once the sweep is known to be there

    return source, None if default else report_file.for_sweep(source.manifest, file)


def _anonymous(
    source: SweepResults, spec: "ReportSpec | None", anonymiser: Anonymiser
) -> tuple[SweepResults, "ReportSpec | None"]:
    from sentlm.report.report_file import ReportSpec

    source = anonymiser.results(source)
    return source, spec and ReportSpec(anonymiser.report_file(spec.data), spec.places)


def build_report(sweep: str, store: Path | None, file: str | None, default: bool) -> "Report":
    """The anonymous report of a sweep or an archive, by `file`, by its own report file, or the default one."""
    with without_collecting():
        source, spec = _open(sweep, store, file, default)
        from sentlm.report.build import build

        return build(*_anonymous(source, spec, Anonymiser.of(source.manifest)))


def find_numbers(
    sweep: str, store: Path | None, name: str, selectors: list[str], *, file: str | None, default: bool
) -> "list[Cell]":
    """The numbers to trace, with their real paths. Names as the anonymous report spells them are found too."""
    with without_collecting():
        source, spec = _open(sweep, store, file, default)
        from sentlm.report import trace
        from sentlm.report.build import build

        report = build(source, spec)
        try:
            return trace.find(report, name, selectors)
        except InputError:
            return trace.find(build(*_anonymous(source, spec, Anonymiser.of(source.manifest))), name, selectors)


def write_report(made: "Report", out: Path | None, *, tables_only: bool) -> Path:
    """Write a report's files, and give their folder."""
    from sentlm.report.render import output

    folder = Path(os.path.expanduser(out or Path("sentlm-report", made.source.manifest.sweep)))
    output.write(made, folder, tables_only=tables_only)
    return folder


def compare(
    sweep: str,
    store: Path | None,
    a: str,
    b: str,
    *,
    metric: str | None = None,
    pretraining: str | None = None,
    gap: float | None = None,
    file: str | None = None,
    default: bool = False,
) -> "DirectComparison":
    """System A minus system B, each named by `AXIS=VALUE` terms."""
    source, spec = _open(sweep, store, file, default)
    from sentlm.report import direct_comparison

    return direct_comparison.compare(source, spec, a, b, metric=metric, pretraining=pretraining, gap=gap)


def refuse_impossible_rules(manifest: Manifest) -> None:
    """Raise `InputError` if a planned sweep's report file has a rule that no outcome could satisfy.

    A shipped file has none, whatever the sweep.
    """
    if manifest.report is None or manifest.report in shipped.names("analysis"):
        return
    try:
        if not report_paths.has_findings(report_paths.of_sweep(manifest.report)):
            return
        from sentlm.report import report_file  # pandas and scipy take most of a second to load
        from sentlm.report.analysis import feasibility

        spec = report_file.for_sweep(manifest)
    except InputError:
        return  # its other mistakes can be mended once the runs are done
    if spec:
        feasibility.refuse_impossible(spec.file.findings, spec.file, spec.places, manifest)


def export(
    sweep: str,
    store: Path | None,
    out: Path | None,
    file: str | None,
    default: bool,
    add_files: archive.AddFiles | None = None,
) -> archive.Exported:
    """Write a sweep's anonymous archive.

    Its report is built before the file appears, so `report` cannot refuse it. That of a very large sweep is not.
    """
    if out and out.suffix.lower() != ".zip":
        raise InputError(f"an archive's name ends in .zip. Use --out {shlex.quote(f'{out}.zip')}.")
    source, spec = _open(sweep, store, file, default, passing_on=True)
    from sentlm.report import report_file
    from sentlm.report.analysis.chosen_runs import chosen_runs
    from sentlm.report.build import build

    anonymiser = Anonymiser.of(source.manifest)
    source, spec = _anonymous(source, spec, anonymiser)
    path = Path(os.path.expanduser(out or f"{source.manifest.sweep}.zip"))

    def check(written: SweepResults) -> None:
        written_spec = report_file.for_sweep(written.manifest)
        if not is_large(written.manifest):
            build(upgrade.sweep_results(written, built_in_reporting), written_spec)

    try:
        if spec and not is_large(source.manifest):
            build(source, spec)
    except InputError as error:
        raise InputError(f"{error} Mend that, or export with --default.") from None
    chosen = chosen_runs(source) if source.may_have_predictions else set()
    for warning in source.manifest.warnings:
        _log.warning(warning)
    return archive.export(source, spec.data if spec else None, path, anonymiser, chosen, check, add_files)


def import_archive(path: Path, store: Store) -> merging.Merged:
    """Add an archive's results to a store."""
    source = archive.read(Path(os.path.expanduser(path)))
    launch.upgrade_store(store)
    return merging.merge(source, store)
