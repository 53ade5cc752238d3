"""The commands that remove something: redo and clean. Both only show what they would do, until it is confirmed."""

import sys
from collections import Counter
from dataclasses import replace
from typing import Annotated

import typer

from sentlm.cli.commands.run import show_launch
from sentlm.cli.options import DataOption, SelectorArgument, StoreOption, SweepArgument, WaitOption
from sentlm.cli.show import units
from sentlm.utils.wording import counted, pairs, size

YesOption = Annotated[bool, typer.Option("--yes", help="Do it without asking.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show it. The default outside a terminal.")]
_MOST_LISTED = 20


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
    from sentlm.api import launching, removal
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    planned = removal.plan_redo(sweep, selector or (), opened, data, shared=shared)
    to_redo = planned.to_forget | planned.stale
    in_this_sweep = [run_id for run_id in planned.manifest.runs if run_id in to_redo]
    for run_id in in_this_sweep[:_MOST_LISTED]:
        block, cell = planned.manifest.runs[run_id]
        print(units.printable(f"{run_id} {block.label} {pairs(block.varied(cell))}"))
    dependents = planned.to_forget - planned.chosen
    print(f"{counted(len(to_redo), 'run')} to redo, {len(dependents):,} of them for depending on a chosen one.")
    loses_nothing = bool(planned.stale) and not planned.to_forget
    if _confirmed(f"Redo them? The old results are kept in {opened.set_aside}.", yes or loses_nothing, dry_run):
        planned.forget()
        show_launch(sweep, launching.resume(sweep, opened, data, replace(planned.options, wait=wait)))


def clean(
    finished: Annotated[
        bool, typer.Option("--finished", help="Also vectors whose readers are done, and failed runs' checkpoints.")
    ] = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Delete artifacts and checkpoints that no sweep needs. Results stay."""
    from sentlm.api import removal
    from sentlm.sweep.store.paths import Store

    opened = Store(store)
    found = removal.leftovers(opened, finished=finished)
    if not found:
        more = "" if finished else " --finished may find more."
        print(f"Nothing to clean: a sweep or a job needs all that is there.{more}")
        return
    for each in sorted(found, key=lambda each: -each.size)[:_MOST_LISTED]:
        print(f"{size(each.size):>8}  {each.what}  {each.path.relative_to(opened.root)}")
    kinds = ", ".join(f"{number:,} {what}" for what, number in Counter(each.what for each in found).items())
    print(f"{size(sum(each.size for each in found))} in all: {kinds}.")
    if _confirmed("Delete them?", yes, dry_run):
        deleted = removal.delete(opened, found, finished=finished)
        print(f"Deleted {size(sum(each.size for each in deleted))}.", file=sys.stderr)
