"""`sentlm report` and `sentlm trace`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, DefaultOption, FileOption, JsonOption, ResultsArgument, StoreOption

_MOST_LISTED = 200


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

    from sentlm.cli.show.console import report_console, warning_console
    from sentlm.report.render import terminal
    from sentlm.utils.wording import counted

    folder = write_report(made, out, tables_only=tables_only)
    terminal.show(report_console(), made)
    errors = warning_console()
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
    from sentlm.api.reporting import find_numbers

    cells = find_numbers(sweep, store, number, selectors or [], file=file, default=default)

    import orjson

    from sentlm.report import trace as tracing

    if as_json:
        print(orjson.dumps([tracing.whole(cell) for cell in cells], option=orjson.OPT_INDENT_2).decode())
    elif len(cells) == 1:
        print("\n".join(tracing.as_lines(tracing.whole(cells[0]))))
    else:
        print("\n".join(f"{cell.key} = {cell.text}" for cell in cells[:_MOST_LISTED]))
        print(f"{len(cells):,} numbers match. Give one's key, or add axis=value.", file=sys.stderr)
