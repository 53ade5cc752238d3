"""The command plan."""

from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import ClusterOption, DataOption, JsonOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.cli.show import units
from sentlm.wording import command, counted, folded, size

if TYPE_CHECKING:
    from sentlm.api.estimate import Estimate, WorkLeft


def plan(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    scripts: Annotated[bool, typer.Option("--scripts", help="Print the sbatch scripts of the profile.")] = False,
    json: JsonOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Show what would run, its price, and what is missing. Runs nothing."""
    from sentlm.api.estimate import estimate
    from sentlm.api.planning import plan_named
    from sentlm.cli.show.console import print_json
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    if scripts:
        from sentlm.api.job_scripts import job_scripts

        print("\n".join(job_scripts(sweep, overrides or (), opened, data, cluster)))
        return
    found = estimate(opened, plan_named(sweep, overrides or (), opened, data, cluster))
    if json:
        print_json(found)
    else:
        _print_summary(sweep, found)


def _print_summary(name: str, summary: "Estimate") -> None:
    from rich.text import Text

    from sentlm.cli.show.console import console, indented, table

    out = console()
    headings = ["CPU hours", "GPU hours"] if summary.gpu_hours else ["CPU hours"]
    prices = table("experiment", "runs", "to run", *headings, "disk")

    def add(label: str, row: "WorkLeft", runs: int, style: str = "") -> None:
        at_least = "> " if row.not_measured else ""
        shown = [row.cpu_hours, row.gpu_hours] if summary.gpu_hours else [row.cpu_hours]
        hours = ["not measured" if each is None else at_least + units.hours(each) for each in shown]
        cells = (f"{runs:,}", f"{row.to_run:,}", *hours, size(row.disk_bytes))
        prices.add_row(Text(units.printable(label)), *cells, style=style)

    for row in summary.parts:
        add(row.experiment or f"({row.stage})", row, row.runs)
    if len(summary.parts) > 1:
        add("total", summary, summary.total, "bold")
    out.print(prices)
    runs, files = counted(summary.total, "run"), counted(summary.files, "result file")
    out.print(f"\n{summary.to_run:,} of {runs} to do, which will leave {files}.")
    if summary.not_measured:
        trial = command("run", name, "--trial")
        out.print(f"{counted(summary.not_measured, 'run')} not measured: {trial} does one of each kind.")
    if summary.missing:
        out.print(Text(f"\nMissing, for {counted(summary.blocked, 'run')}", "bold yellow"))
        for reason in folded(summary.missing):
            out.print(indented(f"- {reason}"))
        out.print(f"{command('fetch', name)} downloads what is public.")
