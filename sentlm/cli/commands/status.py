"""The command status."""

import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import DataOption, JsonOption, StoreOption, SweepArgument

if TYPE_CHECKING:
    from sentlm.cluster.launch import LaunchStatus
    from sentlm.sweep.store.paths import Store


def _as_json(name: str, store: "Store", look: "LaunchStatus", by: list[str]) -> dict[str, Any]:
    from sentlm.cli.show import progress
    from sentlm.cli.show.problems import warnings
    from sentlm.sweep.operate import diagnosis
    from sentlm.sweep.state.survey import STATES

    state = look.state
    return state.counts() | {
        "groups": [
            dict(zip(by or ["experiment"], key, strict=True)) | {name: counts[name] for name in STATES}
            for key, counts in progress.tally(state, by).items()
        ],
        "failures": [
            {
                "runs": len(group.ids),
                "cause": group.cause,
                "summary": group.summary,
                "message": group.message,
                "experiment": group.experiment,
                "shared": group.shared,
                "example": group.ids[0],
            }
            for group in diagnosis.groups(state)
        ],
        "blocked_by": Counter(state.blocked.values()),
        "jobs": [{"id": job.id, "name": job.name, "state": job.state, "reason": job.reason} for job in look.jobs],
        "codes": Counter(each.code for each in state.done.values()),
        "seconds_left": progress.seconds_left(state),
        "warnings": warnings(name, store, look),
    }


def status(
    sweep: SweepArgument,
    by: Annotated[list[str] | None, typer.Option(metavar="AXIS", help="Count by an axis. May be repeated.")] = None,
    json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it until nothing more will happen.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Show progress, time left, and what failed and why."""
    from rich.live import Live

    from sentlm.cli.show import progress
    from sentlm.cli.show.console import console, print_json
    from sentlm.cluster import launch
    from sentlm.sweep.state.survey import Surveyor
    from sentlm.sweep.store import launches
    from sentlm.sweep.store.paths import Store

    opened, axes = Store(store), [name for each in by or () for name in each.split(",")]
    manifest, surveyor, out = launches.latest(opened, sweep), Surveyor(opened), console()
    live = Live(console=out, auto_refresh=False) if watch and not json and sys.stdout.isatty() else None
    started, idle, shown = time.monotonic(), 0, None
    try:
        while True:
            before = time.process_time()
            look = launch.status_of(opened, manifest, surveyor)
            if live:
                live.start()
                live.update(progress.whole(sweep, opened, look, axes, bars=True), refresh=True)
            elif shown != (shown := look.state.counts()):
                if json:
                    print_json(_as_json(sweep, opened, look, axes))
                else:
                    out.print(progress.whole(sweep, opened, look, axes, bars=sys.stdout.isatty()))
            idle = 0 if look.jobs or look.state.running or look.error else idle + 1
            if not watch or look.state.settled or idle > 3:
                return
            time.sleep(max(min(1 + (time.monotonic() - started) / 30, 15), (time.process_time() - before) * 5))
            if launches.numbers(opened, manifest.sweep)[-1] != manifest.number:
                manifest = launches.latest(opened, sweep)
    except KeyboardInterrupt:
        return
    finally:
        if live:
            live.stop()
