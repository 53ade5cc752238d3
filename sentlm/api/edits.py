"""What `accept` does: it keeps stale results, for a reason that the report will give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sentlm.api import launching
from sentlm.api.launching import Options
from sentlm.api.planning import Plan
from sentlm.cluster import launch
from sentlm.errors import InputError
from sentlm.sweep.operate import selectors, stale_runs
from sentlm.sweep.revisions.ids import Earlier
from sentlm.sweep.state.survey import State
from sentlm.sweep.state.withholding import STALE
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from sentlm.utils.redaction import redacted
from sentlm.utils.wording import command, counted, some

HOLD_ALL = Options(hold=list)
"""For a plan that withholds every stale run."""


@dataclass(frozen=True)
class Accepted:
    """What `accept` has done."""

    results: int
    changes: list[str]
    still_stale: int
    unfinished: int
    """The runs that are left to do."""

    def in_words(self, name: str) -> str:
        sentences = [f"Accepted the changes to {some(self.changes, 5)}, which keeps {counted(self.results, 'result')}."]
        if self.still_stale:
            sentences.append(f"{self.still_stale:,} are still stale. {command('redo', name, 'state=stale')} does them.")
        elif self.unfinished:
            sentences.append(f"{command('resume', name)} does the {counted(self.unfinished, 'run')} left.")
        return " ".join(sentences)


def plan_holding(name: str, store: Store, data: Path | None, options: Options = HOLD_ALL) -> Plan:
    """The last launch with today's code, withholding every stale run. A sweep that was imported needs its file."""
    options = replace(options, hold=list)
    if launches.latest(store, name).code or launches.file_of(name) is None:
        return launching.plan_again(name, store, data, options)
    return launching.plan_file(name, (), store, data, options)


def matching_stale_runs(plan: Plan, terms: Sequence[str]) -> dict[str, Earlier]:
    """The stale and the restarted runs that terms mean, with those that they need. No terms mean all of them."""
    earlier = plan.findings.stale | plan.findings.restarted
    if not terms:
        return earlier
    manifest = plan.manifest
    every_run = State(manifest, waiting=set(manifest.runs.keys() - plan.findings.stale.keys()))
    every_run.withheld = dict.fromkeys(plan.findings.stale, STALE)
    chosen = set().union(
        *({block.ids[cell] for cell in cells} for block, cells in selectors.matching_cells(every_run, terms).items())
    )
    chosen |= manifest.needed_by(chosen)
    return {run_id: one for run_id, one in earlier.items() if run_id in chosen}


def accept(name: str, terms: Sequence[str], why: str, store: Store, data: Path | None) -> Accepted:
    """Keep the stale results that terms mean, and the checkpoints of such runs as have not finished."""
    if not why.strip():
        raise InputError("--why is empty. Say why the edit changes no result: the report's appendix will give it.")
    plan = plan_holding(name, store, data)
    return accept_runs(name, plan, matching_stale_runs(plan, terms), why, store, data)


def accept_runs(
    name: str, plan: Plan, chosen: dict[str, Earlier], why: str, store: Store, data: Path | None
) -> Accepted:
    """Put an acceptance on record. If the latest launch has those runs under new ids, it is replaced."""
    changes = stale_runs.staleness(chosen.values()).changes
    if not changes:
        raise InputError(
            f"there is nothing to accept: no such result of {name} is stale for an edit to your code or its data. "
            f"{command('plan', name)} shows what is left to do."
        )
    launch.refuse_beside_another_release(name, store, plan.manifest.sweep)
    recorder = stale_runs.RevisionRecorder(plan.judge, plan.manifest)
    recorder.revisions(plan.todays)
    recorder.accept(chosen, redacted(why))
    last = launches.latest(store, name)
    after = plan_holding(name, store, data)
    if not chosen.keys().isdisjoint(last.runs):
        was_closed = launches.closure(store, last.sweep, last.number)
        if was_closed:
            after.record_revisions()
            manifest = launch.record(store, after.manifest, after.code)
            launches.close(store, manifest.sweep, manifest.number, was_closed["why"], was_closed["message"])
        else:
            launching.submit_plan(name, store, after, HOLD_ALL, verb="resume")
    state = launch.state_of(store, after.manifest)
    kept = len(plan.findings.stale) - len(after.findings.stale)
    return Accepted(kept, changes, len(after.findings.stale), len(state.ready) + len(state.waiting) + len(state.failed))
