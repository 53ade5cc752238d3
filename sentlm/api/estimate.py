"""What `sentlm plan` does with a planned sweep: it finds where the runs stand, and prices those that are left."""

from sentlm.api.planning import Plan
from sentlm.cluster import launch, profile
from sentlm.prices.estimate import Estimate, estimate_of
from sentlm.prices.pricer import Pricer
from sentlm.sweep.store.paths import Store


def estimate(store: Store, plan: Plan) -> Estimate:
    """The figures of `plan --json`."""
    state = launch.state_of(store, plan.manifest)
    pricer = Pricer(state, plan.catalogue, jobs=profile.max_jobs(plan.manifest.profile))
    with plan.code.in_use():
        return estimate_of(state, pricer)
