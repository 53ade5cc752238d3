"""The commands that look into one run: logs and debug."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import DataOption, SelectorArgument, StoreOption, SweepArgument
from sentlm.cli.show import units
from sentlm.errors import InputError
from sentlm.wording import command

if TYPE_CHECKING:
    from sentlm.sweep.state.survey import State
    from sentlm.sweep.store.paths import Store


def _one(store: "Store", sweep: str, terms: list[str] | None) -> tuple["State", str]:
    """Of the runs that match, the one that is most likely meant: failed before running before done."""
    from sentlm.cli.show.console import note
    from sentlm.cluster import launch
    from sentlm.sweep.operate import selectors
    from sentlm.sweep.store import launches

    state = launch.status_of(store, launches.latest(store, sweep)).state
    ids = selectors.select(state, terms or ()) if terms else list(state.failed) or selectors.select(state, ())
    run_id = next(
        (each for group in (state.failed, state.running, state.done) for each in ids if each in group), ids[0]
    )
    block, cell = state.manifest.runs[run_id]
    others = f" (1 of {len(ids):,} that match)" if len(ids) > 1 else ""
    note(f"{run_id} {block.label} {units.pairs(block.varied(cell))}{others}")
    return state, run_id


def logs(
    sweep: SweepArgument, selector: SelectorArgument = None, store: StoreOption = None, data: DataOption = None
) -> None:
    """Print one run's output, from every attempt."""
    from sentlm.sweep.store import logs as marks
    from sentlm.sweep.store import results
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    state, run_id = _one(opened, sweep, selector)
    history, result = state.histories.get(run_id, []), results.read(opened, run_id)
    if not history and not result:
        why = f"it is blocked: {state.blocked[run_id]}" if run_id in state.blocked else "it has not started"
        raise InputError(
            f"run {run_id} has no output, since {why.rstrip('.')}. Choose one with state=failed or state=done."
        )
    jobs = [each.owner.name if each.owner else (each.record or {}).get("job") for each in history]
    jobs += [result["job"]] if result else []
    paths = (path for job in dict.fromkeys(filter(None, jobs)) for path in opened.logs_of(job))
    text = "".join(marks.of_run(path, run_id) for path in paths)
    if record := state.failed.get(run_id):
        if (trace := record.get("traceback", "")) not in text:
            text += trace
        text = f"{text.rstrip()}\nFailed ({record['cause']}): {record['summary']}\n"
    sys.stdout.write(text or f"The log of job {jobs[-1]} is no longer in {opened.logs}.\n")


def debug(
    sweep: SweepArgument,
    selector: SelectorArgument = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger where it raises.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Do one run in the foreground with today's code. Records nothing."""
    import contextlib
    import os
    from dataclasses import replace

    import orjson

    from sentlm import atomic
    from sentlm.sweep.store.paths import Store
    from sentlm.sweep.worker.execute import Executor
    from sentlm.sweep.worker.recorder import task_for

    opened = Store(store)
    state, run_id = _one(opened, sweep, selector)
    manifest, link = state.manifest, state.manifest.link(run_id)
    if link.missing:
        raise InputError(f"run {run_id} cannot be done here: {link.missing}")
    for needed in link.needs.values():
        if needed not in state.done or (state.done[needed].artifact_bytes and not opened.artifact(needed).is_dir()):
            raise InputError(
                f"run {run_id} needs run {needed}, which is not done. See {command('logs', sweep, needed)}."
            )
    alone = replace(manifest.runs[run_id][0].resources, processes=1, nodes=1, strategy="ddp", deepspeed=None, gpus=None)
    sys.path[:0] = [*manifest.modules.values(), *manifest.folders.values()]
    with contextlib.suppress(OSError):
        os.chdir(manifest.cwd)
    task = task_for(manifest, {run_id: 0}, alone)  # no worker has attempt 0
    task = orjson.loads(orjson.dumps(task))
    try:
        answer = orjson.loads(Executor(opened, post_mortem=pdb).perform(task))
    finally:
        atomic.remove_tree(opened.staging(run_id, 0))
        atomic.remove_tree(opened.checkpoints(run_id, 0))
    if "outputs" not in answer:
        raise typer.Exit(1)
    print(orjson.dumps(answer["outputs"][0]["metrics"]).decode())
