"""The command plan."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import ClusterOption, DataOption, JsonOption, OverridesArgument, StoreOption, SweepArgument
from sentlm.cli.show import units
from sentlm.wording import command, counted

if TYPE_CHECKING:
    from sentlm.api.planning import Plan
    from sentlm.sweep.store.paths import Store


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
    import shutil

    from sentlm.api import estimate
    from sentlm.api.planning import load_profile, make_plan
    from sentlm.cli.show.console import print_json
    from sentlm.cluster.site import Site
    from sentlm.errors import InputError
    from sentlm.sweep.plan import sweep_file
    from sentlm.sweep.store.paths import Store

    opened, profile = Store(store), load_profile(cluster)
    if scripts and profile["backend"] != "slurm":
        raise InputError("--scripts shows what goes to Slurm. Name a profile with --cluster.")
    fit = Site().fit if scripts and shutil.which("sbatch") else None
    planned = make_plan(sweep_file.load(sweep, overrides or ()), opened, data, profile, fit=fit)
    if scripts:
        _print_scripts(opened, planned)
    elif json:
        print_json(estimate.summary(opened, planned))
    else:
        _print_summary(sweep, estimate.summary(opened, planned))


def _print_summary(name: str, summary: dict[str, Any]) -> None:
    from rich.text import Text

    from sentlm.cli.show.console import console, indented, table

    out = console()
    columns = ["cpu_hours", "gpu_hours"] if summary["gpu_hours"] else ["cpu_hours"]
    prices = table("experiment", "runs", "to run", *(f"{unit[:3].upper()} hours" for unit in columns), "disk")

    def add(label: str, row: dict[str, Any], runs: int, style: str = "") -> None:
        at_least = "> " * bool(row["not_measured"])
        hours = ("not measured" if row[unit] is None else at_least + units.hours(row[unit]) for unit in columns)
        cells = (f"{runs:,}", f"{row['to_run']:,}", *hours, units.size(row["disk_bytes"]))
        prices.add_row(Text(units.printable(label)), *cells, style=style)

    for row in summary["parts"]:
        add(row["experiment"] or f"({row['stage']})", row, row["runs"])
    if len(summary["parts"]) > 1:
        add("total", summary, summary["total"], "bold")
    out.print(prices)
    runs, files = counted(summary["total"], "run"), counted(summary["files"], "result file")
    out.print(f"\n{summary['to_run']:,} of {runs} to do, which will leave {files}.")
    if summary["not_measured"]:
        trial = command("run", name, "--trial")
        out.print(f"{counted(summary['not_measured'], 'run')} not measured: {trial} does one of each kind.")
    if summary["missing"]:
        out.print(Text(f"\nMissing, for {counted(summary['blocked'], 'run')}", "bold yellow"))
        for reason in units.folded(summary["missing"]):
            out.print(indented(f"- {reason}"))
        out.print(f"{command('fetch', name)} downloads what is public.")


def _print_scripts(store: "Store", planned: "Plan") -> None:
    """One script for each kind of resources, as if all the runs were ready, and the follower's."""
    from dataclasses import replace

    from sentlm.cluster import profile, reconcile
    from sentlm.cluster.site import DEFAULT_MINUTES
    from sentlm.sweep.state import run_batches
    from sentlm.sweep.state.survey import State

    manifest = planned.manifest
    state = State(manifest, ready={run_id: block.resources for run_id, (block, _) in manifest.runs.items()})
    for number, batch in enumerate(run_batches.group(state, state.ready), 1):
        batch.jobs = min(reconcile.jobs_for(batch), profile.max_jobs(manifest.profile))
        batch.resources = replace(batch.resources, time_minutes=batch.resources.time_minutes or DEFAULT_MINUTES)
        labels = dict.fromkeys(manifest.runs[unit[0]][0].label for unit in batch.units)
        print(f"# Workers for {units.value(' '.join(labels))}")
        print(reconcile.worker_request(store, manifest, batch, number).show(store))
    if manifest.profile.get("followers", True):
        print("# The follower of each array")
        print(reconcile.follower_request(store, manifest, "1.next", "--dependency=afterany:ARRAY").show(store))
