"""The command plan."""

from typing import Annotated

import typer

from sentlm.cli.options import (
    ClusterOption,
    DataOption,
    JsonOption,
    OnlyOption,
    OverridesArgument,
    StoreOption,
    SweepArgument,
)


def plan(
    sweep: SweepArgument,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    only: OnlyOption = None,
    scripts: Annotated[bool, typer.Option("--scripts", help="Print the sbatch scripts of the profile.")] = False,
    json: JsonOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Show what would run, its price, and what is missing. Runs nothing."""
    from sentlm.api.estimate import estimate
    from sentlm.api.planning import plan_named
    from sentlm.cli.show.console import print_json
    from sentlm.cli.show.prices import print_estimate
    from sentlm.sweep.store.paths import Store
    from sentlm.utils.heap import without_collecting

    opened = Store(store)
    if scripts:
        from sentlm.api.job_scripts import job_scripts

        print("\n".join(job_scripts(sweep, overrides or (), opened, data, cluster)))
        return
    with without_collecting():
        summary = estimate(opened, plan_named(sweep, overrides or (), opened, data, cluster, only=only or ()))
    if json:
        print_json(summary)
    else:
        print_estimate(sweep, cluster, summary, overrides or ())
