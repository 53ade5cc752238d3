"""`sentlm export` and `sentlm import`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, DefaultOption, FileOption, ResultsArgument, StoreOption


def export(
    sweep: ResultsArgument,
    out: Annotated[Path | None, typer.Option("--out", help="The archive.", show_default="./SWEEP.zip")] = None,
    file: FileOption = None,
    default: DefaultOption = False,
    with_code: Annotated[
        bool, typer.Option("--with-code", help="Add what is needed to run it again. It may name you.")
    ] = False,
    with_data: Annotated[
        bool, typer.Option("--with-data", help="As --with-code, and the project's data files too.")
    ] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Write one small, anonymous archive of a sweep's results and its report file, without vectors or weights."""
    from sentlm.api import reporting, rerun_package
    from sentlm.cli.show.console import note
    from sentlm.sweep.store.paths import Store
    from sentlm.utils.wording import counted, size, some

    if with_code or with_data:
        package = rerun_package.export(sweep, Store(store), out, file, default, with_data=with_data)
        made = package.exported
        note("Beside the results it holds these files, which are not made anonymous:")
        for name in package.files:
            note(f"  {name}")
        if package.left_out:
            more = "" if with_data else " --with-data adds what is inside the project."
            note(f"It lacks data that the runs read: {some(package.left_out, 10)}.{more}")
    else:
        made = reporting.export(sweep, store, out, file, default)
    if made.damaged:
        left_out = counted(len(made.damaged), "damaged result file")
        print(f"warning: {left_out} left out: {some(made.damaged)}.", file=sys.stderr)
    if made.shortened:
        print(f"warning: details too large for an archive are left out of {some(made.shortened)}.", file=sys.stderr)
    if made.report_is_untried:
        print("warning: the sweep is too large to try its report file here. `sentlm report` does.", file=sys.stderr)
    written = size(made.path.stat().st_size)
    print(f"Wrote {counted(made.results, 'result')} to {made.path} ({written}).", file=sys.stderr)
    print(f"Its report, on any machine: sentlm report {shlex.quote(str(made.path))}", file=sys.stderr)


def import_(
    path: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A file from `sentlm export`.")],
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Merge an exported archive into the store. Results that the store already has are kept."""
    from sentlm.api import reporting
    from sentlm.report.escape import one_line
    from sentlm.sweep.store.paths import Store
    from sentlm.utils.wording import counted

    opened = Store(store)
    merged = reporting.import_archive(path, opened)
    kept = f" It had {merged.kept:,} of the archive's already." if merged.kept else ""
    print(f"Added {counted(merged.added, 'result')} to {opened.root}.{kept}", file=sys.stderr)
    if merged.differing:
        print(
            f"warning: {merged.differing:,} of those have other metrics in the archive. Yours are kept.",
            file=sys.stderr,
        )
    print(f"Its report: sentlm report {one_line(shlex.quote(merged.sweep))}", file=sys.stderr)
