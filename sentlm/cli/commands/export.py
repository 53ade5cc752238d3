"""`sentlm export` and `sentlm import`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.commands.report import DefaultOption, FileOption, ResultsArgument
from sentlm.cli.options import DataOption, StoreOption
from sentlm.errors import InputError


def export(
    sweep: ResultsArgument,
    out: Annotated[Path | None, typer.Option("--out", help="The archive.", show_default="./SWEEP.zip")] = None,
    file: FileOption = None,
    default: DefaultOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Write one small archive of a sweep's results and its report file, without vectors or weights."""
    from sentlm.report import report_file
    from sentlm.report.results import archive, by_name
    from sentlm.wording import counted, some

    if out and out.suffix.lower() != ".zip":
        raise InputError(f"an archive's name ends in .zip. Use --out {shlex.quote(f'{out}.zip')}.")
    source = by_name.open_source(sweep, store)
    path = (out or Path(f"{source.manifest.sweep}.zip")).expanduser()
    count = archive.export(source, None if default else report_file.for_sweep(source.manifest, file), path)
    if source.damaged:
        left_out = counted(len(source.damaged), "damaged result file")
        print(f"warning: {left_out} left out: {some(source.damaged)}.", file=sys.stderr)
    print(f"Wrote {counted(count, 'result')} to {path} ({path.stat().st_size / 1e6:.2f} MB).", file=sys.stderr)
    print(f"Its report, on any machine: sentlm report {shlex.quote(str(path))}", file=sys.stderr)


def import_(
    path: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A file from `sentlm export`.")],
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Merge an exported archive into the store. Results that the store already has are kept."""
    from sentlm.report.escape import one_line
    from sentlm.report.results import archive
    from sentlm.report.results.merging import merge
    from sentlm.sweep.store.paths import Store
    from sentlm.wording import counted

    opened = Store(store)
    merged = merge(archive.read(path.expanduser()), opened)
    print(f"Added {counted(merged.added, 'result')} to {opened.root}, which had {merged.kept:,}.", file=sys.stderr)
    if merged.differing:
        print(
            f"warning: {merged.differing:,} of those have other metrics in the archive. Yours are kept.",
            file=sys.stderr,
        )
    print(f"Its report: sentlm report {one_line(shlex.quote(merged.sweep))}", file=sys.stderr)
