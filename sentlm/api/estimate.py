"""What `sentlm plan` does with a planned sweep: it finds where the runs stand, and prices those that are left."""

from dataclasses import dataclass, field, replace

from sentlm.api.planning import Plan
from sentlm.cluster import launch, profile
from sentlm.prices import estimate as prices
from sentlm.prices.pricer import Pricer
from sentlm.sweep.operate import new_runs, stale_runs
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.state.withholding import STALE
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Staleness
from sentlm.sweep.store.paths import Store


@dataclass(kw_only=True)
class Estimate(prices.Estimate):
    """What `sentlm plan --json` prints. Stale runs are among those to run, and not among those that are done."""

    stale: int
    staleness: Staleness = field(repr=False)
    """What has changed, and what those results took."""
    stale_by_part: dict[str, int] = field(repr=False)
    holds_stale: bool = field(repr=False)
    """Whether `run` would hold them, since they are dear."""
    restarted: int = field(repr=False)
    """Unfinished runs whose checkpoints are of other code."""
    unchecked: int = field(repr=False)
    """Results that count although the code or the data that made them is not known."""
    why_new: list[new_runs.NewRuns] = field(repr=False)
    """The runs to do that the sweep's last launch did not have."""


def estimate(store: Store, plan: Plan) -> Estimate:
    """The figures of `plan --json`."""
    manifest, stale = plan.manifest, plan.findings.stale
    withheld = {reason: ids for reason, ids in manifest.withheld.items() if reason != STALE}
    unheld = replace(manifest, withheld=withheld) if STALE in manifest.withheld else manifest
    state = launch.state_of(store, unheld, Surveyor(store, {manifest.sweep: plan.index}))
    old_results = {run_id: earlier.done for run_id, earlier in stale.items() if earlier.done}
    pricer = Pricer(state, plan.catalogue, jobs=profile.max_jobs(manifest.profile), stale=old_results)
    with plan.code.in_use():
        figures = prices.estimate_of(state, pricer)
    by_part = {block.label: len(stale.keys() & manifest.own_ids(block)) for block in manifest.blocks if stale}
    last = [launches.load(store, manifest.sweep, number) for number in launches.numbers(store, manifest.sweep)[-1:]]
    to_do = {*state.ready, *state.waiting, *state.blocked}
    return Estimate(
        **vars(figures),
        stale=len(stale),
        staleness=stale_runs.staleness(stale.values()),
        stale_by_part=by_part,
        holds_stale=STALE in manifest.withheld,
        restarted=len(plan.with_checkpoints()),
        unchecked=plan.findings.unchecked,
        why_new=new_runs.why_new(last[0], manifest, plan.stages, to_do) if last and to_do else [],
    )
