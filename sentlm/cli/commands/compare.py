"""The command compare."""

from typing import Annotated

import typer

from sentlm.cli.options import DataOption, DefaultOption, FileOption, JsonOption, ResultsArgument, StoreOption


def compare(
    sweep: ResultsArgument,
    a: Annotated[str, typer.Argument(metavar="A", help="AXIS=VALUE terms with commas: encoder=bert,pooling=mean.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The system to set against it.")],
    metric: Annotated[
        str | None, typer.Option("--metric", help="The score to compare.", show_default="each experiment's main one")
    ] = None,
    pretraining: Annotated[
        str | None, typer.Option("--pretraining", metavar="AXIS", help="Resample this axis as pretraining seeds.")
    ] = None,
    gap: Annotated[
        float | None, typer.Option("--gap", help="Say how many seeds or test documents would show a gap of this size.")
    ] = None,
    file: FileOption = None,
    default: DefaultOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Test whether A beats B: A minus B, with its 95% interval and p-value, for each value of the other axes.

    Under a comparison that stays open, it says what would decide it.
    """
    from sentlm.api import reporting
    from sentlm.cli.show.console import print_json, report_console, warning_console
    from sentlm.report.escape import one_line
    from sentlm.report.render import terminal

    made = reporting.compare(
        sweep, store, a, b, metric=metric, pretraining=pretraining, gap=gap, file=file, default=default
    )
    if as_json:
        print_json(made.items)
    else:
        terminal.show_table(report_console(), made.table, most_rows=len(made.table.rows))
        for line in made.advice:
            report_console().print(f"\n{one_line(line)}", markup=False, highlight=False)
    terminal.warn(warning_console(), made.warnings)
