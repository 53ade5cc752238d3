"""Builds and writes a sweep's report."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

from sentlm.errors import InputError
from sentlm.report import report_file
from sentlm.report.results import by_name

if TYPE_CHECKING:
    from sentlm.report.build import Report


def build_report(sweep: str, store: Path | None, file: str | None, default: bool) -> "Report":
    if file and default:
        raise InputError("--file and --default contradict each other. Give one of them.")
    gc.disable()  # a large sweep is millions of objects and no garbage: looking for some would cost a second
    try:
        source = by_name.open_source(sweep, store)
        chosen = None if default else report_file.for_sweep(source.manifest, file)
        from sentlm.report.build import build  # pandas and scipy load only once the input is known to be good

        return build(source, chosen)
    finally:
        gc.freeze()
        gc.enable()


def write_report(made: "Report", out: Path | None, *, tables_only: bool) -> Path:
    """Gives the folder."""
    from sentlm.report.render import output

    folder = (out or Path("sentlm-report", made.source.manifest.sweep)).expanduser()
    output.write(made, folder, tables_only=tables_only)
    return folder
