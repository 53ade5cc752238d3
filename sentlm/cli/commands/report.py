"""`sentlm report` and `sentlm trace`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, JsonOption, StoreOption

ResultsArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep, or a .zip archive from `sentlm export`.")
]
FileOption = Annotated[
    str | None,
    typer.Option("--file", help="A report file, or the name of a shipped one.", show_default="the sweep's own"),
]
DefaultOption = Annotated[bool, typer.Option("--default", help="Use no report file, even if the sweep names one.")]
_MOST_LISTED = 200


def replace_unprintable() -> None:
    """Not every login node's locale has ± and rho."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def report(
    sweep: ResultsArgument,
    out: Annotated[
        Path | None, typer.Option("--out", help="The report's folder.", show_default="./sentlm-report/SWEEP")
    ] = None,
    file: FileOption = None,
    default: DefaultOption = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is any warning.")] = False,
    tables_only: Annotated[bool, typer.Option("--tables-only", help="Skip the figures and the page.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Choose settings on validation, then write the tables, figures, correlations and a page."""
    from sentlm.api.reporting import build_report, write_report

    made = build_report(sweep, store, file, default)

    from rich.console import Console

    from sentlm.report.render import terminal
    from sentlm.wording import counted

    folder = write_report(made, out, tables_only=tables_only)
    replace_unprintable()
    terminal.show(Console(highlight=False), made)
    errors = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    terminal.warn(errors, made.notices)
    figures = "" if tables_only else f" and {counted(len(made.all_charts), 'figure')}"
    errors.print(f"Wrote {counted(len(made.all_tables), 'table')} (CSV, Markdown, LaTeX){figures}.")
    errors.print(f"Open {folder / ('report.md' if tables_only else 'index.html')}")
    if strict and made.gaps:
        errors.print(f"--strict: failed, with {counted(len(made.gaps), 'warning')}.")
        raise typer.Exit(1)


def trace(
    sweep: ResultsArgument,
    number: Annotated[
        str, typer.Argument(metavar="NUMBER", help="A number's key, or the name of a table, a macro or an experiment.")
    ],
    selectors: Annotated[
        list[str] | None, typer.Argument(metavar="[AXIS=VALUE]...", help="Narrows a table.", show_default=False)
    ] = None,
    file: FileOption = None,
    default: DefaultOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Follow a number of the report to its winning setting, runs, jobs and data."""
    from sentlm.api.reporting import build_report

    made = build_report(sweep, store, file, default)

    import orjson

    from sentlm.report import trace as tracing

    cells = tracing.find(made, number, selectors or [])
    if as_json:
        print(orjson.dumps([tracing.whole(cell) for cell in cells], option=orjson.OPT_INDENT_2).decode())
    elif len(cells) == 1:
        print("\n".join(tracing.as_lines(tracing.whole(cells[0]))))
    else:
        print("\n".join(f"{cell.key} = {cell.text}" for cell in cells[:_MOST_LISTED]))
        print(f"{len(cells):,} numbers match. Give one's key, or add axis=value.", file=sys.stderr)
