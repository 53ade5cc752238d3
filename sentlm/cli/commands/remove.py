"""The commands that remove something: redo and clean. Both only show what they would do, until it is confirmed."""

import sys
from collections import Counter
from functools import partial
from typing import Annotated

import typer

from sentlm.cli.commands.run import WaitOption, resume
from sentlm.cli.options import DataOption, SelectorArgument, StoreOption, SweepArgument
from sentlm.cli.show import units
from sentlm.errors import InputError
from sentlm.wording import counted

YesOption = Annotated[bool, typer.Option("--yes", help="Do it without asking.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show it. The default outside a terminal.")]


def _confirmed(question: str, yes: bool, dry_run: bool) -> bool:
    if not dry_run and (yes or (sys.stdin.isatty() and typer.confirm(question, err=True))):
        return True
    print("Nothing was changed. Add --yes to do it.", file=sys.stderr)
    return False


def redo(
    sweep: SweepArgument,
    selector: SelectorArgument = None,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    shared: Annotated[bool, typer.Option("--shared", help="Also when other sweeps use these results.")] = False,
    wait: WaitOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Run chosen runs again, and those computed from them, then resume."""
    from sentlm.cluster import launch
    from sentlm.cluster.queue import Queue
    from sentlm.sweep.operate import cleanup, selectors
    from sentlm.sweep.store import launches, results
    from sentlm.sweep.store.paths import Store

    if not selector:
        raise InputError("say which runs to redo: ids, AXIS=VALUE, or state=done for all that are done.")
    opened = Store(store)
    state = launch.status_of(opened, launches.latest(opened, sweep)).state
    manifest, chosen = state.manifest, set(selectors.select(state, selector))
    touched = results.present(opened) | state.histories.keys()
    ids = set().union(*(cleanup.with_dependents(each, chosen) for each in cleanup.every_launch(opened)))
    others = sorted(
        {each.sweep for each in cleanup.current(opened) if ids & touched & each.runs.keys()} - {manifest.sweep}
    )
    if others and not shared:
        raise InputError(f"these runs are also used by {', '.join(others)}. Add --shared to redo them for all.")

    def refuse_if_running() -> None:
        if running := ids & cleanup.held(opened, partial(Queue, opened)):
            raise InputError(f"run {min(running)} is one of them, or reads one, and is running. Wait, or cancel first.")

    refuse_if_running()
    doomed = ids & touched
    for run_id in [run_id for run_id in manifest.runs if run_id in doomed][:20]:
        block, cell = manifest.runs[run_id]
        print(units.printable(f"{run_id} {block.label} {units.pairs(block.varied(cell))}"))
    print(f"{counted(len(doomed), 'run')} to redo, {len(doomed - chosen):,} of them for depending on a chosen one.")
    if _confirmed(f"Redo them? The old results are kept in {opened.set_aside}.", yes, dry_run):
        refuse_if_running()
        cleanup.forget_winners(opened, doomed)
        for run_id in sorted(doomed, key=lambda each: each in chosen):  # no result outlives what it was computed from
            cleanup.forget(opened, run_id)
        resume(sweep, wait=wait, store=store, data=data)


def clean(
    finished: Annotated[bool, typer.Option("--finished", help="Also vectors whose readers are all done.")] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Delete artifacts and checkpoints that no sweep needs. Results stay."""
    from sentlm.cluster.queue import Queue
    from sentlm.sweep.operate import cleanup
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    if not opened.root.is_dir():
        raise InputError(f"there is no store at {opened.root}. Name it with --store or SENTLM_STORE.")
    find = partial(cleanup.leftovers, opened, partial(Queue, opened), finished=finished)
    if not (found := find()):
        print("Nothing to clean: a sweep or a job needs all that is there.")
        return
    for each in sorted(found, key=lambda each: -each.size)[:20]:
        print(f"{units.size(each.size):>8}  {each.what}  {each.path.relative_to(opened.root)}")
    kinds = ", ".join(f"{number:,} {what}" for what, number in Counter(each.what for each in found).items())
    print(f"{units.size(sum(each.size for each in found))} in all: {kinds}.")
    if _confirmed("Delete them?", yes, dry_run):
        shown = {each.path for each in found}
        deleted = [each for each in find() if each.path in shown]  # a launch may have come while the user thought
        for each in deleted:
            each.delete()
        print(f"Deleted {units.size(sum(each.size for each in deleted))}.", file=sys.stderr)
