"""What `redo` and `clean` would remove, and removing it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentlm.api import budget, launching
from sentlm.api.edits import HOLD_ALL
from sentlm.api.launching import Options
from sentlm.cluster import launch
from sentlm.cluster.local import LocalBackend
from sentlm.errors import InputError
from sentlm.sweep.operate import cleanup, selectors
from sentlm.sweep.operate.cleanup import Leftover
from sentlm.sweep.revisions.ids import Earlier
from sentlm.sweep.state.withholding import STALE
from sentlm.sweep.store import results, spending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import LOCAL


@dataclass
class Redo:
    """The runs that `redo` would forget."""

    store: Store
    manifest: Manifest
    chosen: set[str]
    affected: set[str]
    """The chosen runs and all that are computed from them, in any sweep."""
    to_forget: set[str]
    """Those of the affected runs that have a result or an attempt."""
    stale: set[str]
    """The chosen runs that are stale. Their results stay where they are, for the code that made them."""
    options: Options
    """Those of the launch that follows."""

    def refuse_if_running(self) -> None:
        running = self.affected & cleanup.held(
            self.store, launch.backend_for(self.store, self.manifest.profile).liveness
        )
        if running:
            raise InputError(f"run {min(running)} is one of them, or reads one, and is running. Wait, or cancel first.")

    def forget(self) -> None:
        self.refuse_if_running()
        launch.upgrade_store(self.store)  # for the launch that follows, while a refusal still costs nothing
        cleanup.forget_winners(self.store, self.to_forget)
        dependents_first = sorted(self.to_forget, key=lambda run_id: run_id in self.chosen)
        for run_id in dependents_first:  # so that no result outlives what it was computed from
            cleanup.forget(self.store, run_id)


def _as_of_today(term: str, stale: Mapping[str, Earlier]) -> str:
    """A term that means in today's plan what it meant before an edit, when stale runs were done and had other ids."""
    if term.startswith("state="):
        return term.replace("done", "done|stale")
    renamed = [run_id for run_id, earlier in stale.items() if earlier.id.startswith(term)]
    return renamed[0] if len(renamed) == 1 else term


def plan_redo(name: str, terms: Sequence[str], store: Store, data: Path | None, *, shared: bool) -> Redo:
    """What redoing these runs would forget. The launch to follow is planned first, so that a refusal costs nothing."""
    if not terms:
        raise InputError("say which runs to redo: ids, AXIS=VALUE, or state=done for all that are done.")
    plan = launching.plan_again(name, store, data, HOLD_ALL)
    state = launch.state_of(store, plan.manifest)
    launch.refuse_beside_another_release(name, store, state.manifest.sweep)
    chosen = set(selectors.select(state, [_as_of_today(term, plan.findings.stale) for term in terms]))
    stale = {run_id for run_id in chosen if state.withheld.get(run_id) == STALE}
    stale |= plan.manifest.needed_by(stale) & plan.findings.stale.keys()
    unchosen = state.withheld.keys() - state.undecided.keys() - cleanup.with_dependents(plan.manifest, stale)
    options = Options(hold=unchosen.intersection) if stale else Options()
    chosen -= stale
    affected: set[str] = set()
    for manifest in cleanup.every_launch(store):
        affected.update(cleanup.with_dependents(manifest, chosen))
    to_forget = affected & (results.present(store) | state.histories.keys())
    users = {other.sweep for other in cleanup.current(store) if to_forget & other.runs.keys()}
    others = sorted(users - {state.manifest.sweep})
    if others and not shared:
        raise InputError(f"these runs are also used by {', '.join(others)}. Add --shared to redo them for all.")
    account = spending.account(store, state.manifest.sweep)
    if (to_forget or stale) and account.used_up:  # their results would go, and nothing could replace them
        raise budget.refusal(name, account)
    redo = Redo(store, state.manifest, chosen, affected, to_forget, stale, options)
    redo.refuse_if_running()
    return redo


def leftovers(store: Store, *, finished: bool) -> list[Leftover]:
    if not store.root.is_dir():
        raise InputError(f"there is no store at {store.root}. Name it with --store or SENTLM_STORE.")
    return cleanup.leftovers(store, LocalBackend(store, LOCAL).liveness, finished=finished)


def delete(store: Store, shown: Sequence[Leftover], *, finished: bool) -> list[Leftover]:
    """Delete those that are still left over. A launch may have come while the user thought."""
    paths = {each.path for each in shown}
    deleted = [each for each in leftovers(store, finished=finished) if each.path in paths]
    for each in deleted:
        each.delete()
    return deleted
