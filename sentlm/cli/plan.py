"""The command plan."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli import words
from sentlm.cli.options import ClusterOption, DataOption, JsonOption, OverridesArgument, StoreOption, SweepArgument

if TYPE_CHECKING:
    from sentlm.cli.planning import Plan
    from sentlm.sweep.manifest import Block
    from sentlm.sweep.state import State
    from sentlm.sweep.store import Store

RESULT_BYTES = 4096
"""A result fits in one block of the disk."""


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
    from functools import partial

    from sentlm.cli.planning import load_profile, make_plan
    from sentlm.cli.status import print_json
    from sentlm.cluster.queue import Queue
    from sentlm.cluster.site import Site
    from sentlm.errors import InputError
    from sentlm.sweep import definition
    from sentlm.sweep.state import Ledger
    from sentlm.sweep.store import Store

    opened, profile = Store(store), load_profile(cluster)
    if scripts and profile["backend"] != "slurm":
        raise InputError("--scripts shows what goes to Slurm. Name a profile with --cluster.")
    fit = Site().fit if scripts and shutil.which("sbatch") else dict
    planned = make_plan(definition.load(sweep, overrides or ()), opened, data, profile, fit=fit)
    state = Ledger(opened).survey(planned.manifest, partial(Queue, opened))
    if scripts:
        _print_scripts(opened, planned, state)
    elif json:
        print_json(_summary(opened, planned, state))
    else:
        _print_summary(sweep, _summary(opened, planned, state))


def _known_bytes(planned: "Plan", block: "Block", left: set[str]) -> tuple[int, int]:
    """The size of the artifacts that the stage can compute, and how many runs that covers."""
    from sentlm.sweep import targets
    from sentlm.sweep.stage import Stage

    cls = targets.load(block.target)
    if getattr(cls, "artifact_bytes", Stage.artifact_bytes) is Stage.artifact_bytes:
        return 0, 0
    cells = (
        cell for run_id in left & set(block.ids) for owner, cell in [planned.manifest.runs[run_id]] if owner is block
    )
    sizes = [cls(**block.params_of(cell)).artifact_bytes(planned.catalogue) for cell in cells]
    return sum(filter(None, sizes)), sum(size is not None for size in sizes)


def _summary(store: "Store", planned: "Plan", state: "State") -> dict[str, Any]:
    from sentlm.cluster import local, profile
    from sentlm.sweep import pricing

    manifest = planned.manifest
    left = {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked}
    wanted = left | state.done.keys()
    jobs = manifest.profile.get("max_jobs") or (
        local.cores() if manifest.profile["backend"] == "local" else profile.DEFAULT_MAX_JOBS
    )
    rows = []
    for block, price in pricing.prices(state, left, store=store, jobs=jobs).items():
        own = block.ids if block.experiment else [each for each in block.ids if manifest.runs[each][0] is block]
        if runs := len(wanted.intersection(own)):
            computed, covered = _known_bytes(planned, block, left)
            rows.append(
                {
                    "experiment": block.experiment,
                    "stage": block.stage,
                    "runs": runs,
                    "to_run": len(left.intersection(own)),
                    "not_measured": price.unmeasured,
                    "cpu_hours": None if price.unmeasured == price.runs > 0 else price.cpu_hours,
                    "gpu_hours": None if price.unmeasured == price.runs > 0 else price.gpu_hours,
                    "disk_bytes": round(computed if covered else price.artifact_bytes) + price.runs * RESULT_BYTES,
                    "files": price.runs,
                }
            )
    missing = Counter(manifest.link(run_id).missing for run_id in state.blocked)
    everything = dict.fromkeys(each["missing"] for each in manifest.inputs if each["missing"])
    return {
        "total": len(wanted),
        "to_run": len(left),
        "experiments": {row["experiment"]: row["runs"] for row in rows if row["experiment"]},
        "done": len(state.done),
        "blocked": missing.total() - missing[None],
        "missing": list(everything),
        **{name: sum(row[name] or 0 for row in rows) for name in ("not_measured", "disk_bytes", "files")},
        **{
            name: None
            if all(row[name] is None for row in rows if row["to_run"]) and left
            else sum(row[name] or 0 for row in rows)
            for name in ("cpu_hours", "gpu_hours")
        },
        "parts": rows,
    }


def _print_summary(name: str, summary: dict[str, Any]) -> None:
    from rich.text import Text

    from sentlm.cli import display

    console = display.console()
    units = ["cpu_hours", *["gpu_hours"] * bool(summary["gpu_hours"])]
    table = display.table("experiment", "runs", "to run", *(f"{unit[:3].upper()} hours" for unit in units), "disk")

    def add(label: str, row: dict[str, Any], runs: int, style: str = "") -> None:
        at_least = "> " * bool(row["not_measured"])
        hours = ("not measured" if row[unit] is None else at_least + words.hours(row[unit]) for unit in units)
        cells = (f"{runs:,}", f"{row['to_run']:,}", *hours, words.size(row["disk_bytes"]))
        table.add_row(Text(words.printable(label)), *cells, style=style)

    for row in summary["parts"]:
        add(row["experiment"] or f"({row['stage']})", row, row["runs"])
    if len(summary["parts"]) > 1:
        add("total", summary, summary["total"], "bold")
    console.print(table)
    console.print(
        f"\n{summary['to_run']:,} of {words.count(summary['total'], 'run')} to do, which will leave {words.count(summary['files'], 'result file')}."
    )
    if summary["not_measured"]:
        trial = words.command("run", name, "--trial")
        console.print(f"{words.count(summary['not_measured'], 'run')} not measured: {trial} does one of each kind.")
    if summary["missing"]:
        console.print(Text(f"\nMissing, for {words.count(summary['blocked'], 'run')}", "bold yellow"))
        for reason in summary["missing"]:
            console.print(display.indented(f"- {reason}"))
        console.print(f"{words.command('fetch', name)} downloads what is public.")


def _print_scripts(store: "Store", planned: "Plan", state: "State") -> None:
    """One script for each kind of resources, as if all the runs were ready, and the follower's."""
    import os
    import sys

    from sentlm.cluster import profile, reconcile
    from sentlm.cluster.site import DEFAULT_MINUTES
    from sentlm.sweep import batches
    from sentlm.sweep.freeze import Code

    manifest = planned.manifest
    manifest.code, manifest.cwd, manifest.python = Code(planned.modules).fingerprint, os.getcwd(), sys.executable
    state.ready = {run_id: block.resources for run_id, (block, _) in manifest.runs.items()}
    for number, batch in enumerate(batches.group(state, state.ready), 1):
        batch.jobs = min(reconcile.jobs_for(batch), manifest.profile.get("max_jobs") or profile.DEFAULT_MAX_JOBS)
        batch.resources = batch.resources | {"time_minutes": batch.resources["time_minutes"] or DEFAULT_MINUTES}
        labels = dict.fromkeys(manifest.runs[unit[0]][0].label for unit in batch.units)
        print(f"# Workers for {words.value(' '.join(labels))}")
        print(reconcile.worker_request(store, manifest, batch, number).show(store))
    if manifest.profile.get("followers", True):
        print("# The follower of each array")
        print(reconcile.follower_request(store, manifest, "1.next", "--dependency=afterany:ARRAY").show(store))
