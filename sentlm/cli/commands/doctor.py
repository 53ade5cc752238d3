"""The command doctor."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import ClusterOption, DataOption, OverridesArgument, StoreOption
from sentlm.cli.show import units
from sentlm.errors import InputError
from sentlm.wording import counted

if TYPE_CHECKING:
    from sentlm.sweep.store.paths import Store
    from sentlm.sweep.store.resources import Resources


class _Findings:
    def __init__(self) -> None:
        from sentlm.cli.show.console import console

        self._console = console()
        self.problems = 0

    def say(self, subject: str, text: str, *, good: bool) -> None:
        from rich.table import Table
        from rich.text import Text

        self.problems += not good
        row = Table.grid(padding=(0, 1))
        row.add_column(width=4)
        row.add_column(overflow="fold")
        row.add_row(
            Text("ok", "green") if good else Text("FAIL", "bold red"), Text(units.printable(f"{subject}: {text}"))
        )
        self._console.print(row)

    def check(self, subject: str, check: Callable[[], str]) -> bool:
        before = self.problems
        try:
            self.say(subject, check(), good=True)
        except InputError as error:
            self.say(subject, str(error), good=False)
        return self.problems == before


def doctor(
    sweep: Annotated[str | None, typer.Argument(metavar="[SWEEP]", help="Also check its data and models.")] = None,
    overrides: OverridesArgument = None,
    cluster: ClusterOption = None,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Check the store, the profile against the cluster, data and models."""
    import tempfile

    from sentlm.api import estimate
    from sentlm.api.planning import load_profile, make_plan
    from sentlm.cluster import profile as profiles
    from sentlm.cluster import site_checks
    from sentlm.sweep.plan import sweep_file
    from sentlm.sweep.store.paths import Store

    opened, profile, findings = Store(store), load_profile(cluster), _Findings()
    writable = findings.check("store", partial(site_checks.store_works, opened))
    kinds = {stage: profiles.resources_for(profile, stage, True, {}) for stage in ("jobs", *profile.get("stages", ()))}
    needed = 0
    if sweep:
        with tempfile.TemporaryDirectory() as spare:
            usable = opened if writable else Store(spare)
            plan = make_plan(sweep_file.load(sweep, overrides or ()), usable, data, profile)
            summary = estimate.summary(usable, plan)
        needed, kinds = summary["disk_bytes"], {block.label: block.resources for block in plan.manifest.blocks}
        for reason in units.folded(summary["missing"]):
            findings.say("missing", reason, good=False)
        if not summary["missing"]:
            findings.say("sweep", f"{counted(summary['total'], 'run')}; all data and models are here", good=True)
    if writable:
        free = site_checks.free_bytes(opened)
        text = f"{units.size(free)} free" + (f", about {units.size(needed)} needed" if sweep else "")
        enough = free > max(needed * 1.2, 1e8)
        findings.say(
            "space", text + ("" if enough else ". Free some with `sentlm clean`, or move the store."), good=enough
        )
    if profile["backend"] == "slurm":
        _check_cluster(findings, opened, profile, kinds)
    if findings.problems:
        raise typer.Exit(1)


def _check_cluster(findings: _Findings, store: "Store", profile: dict[str, Any], kinds: "dict[str, Resources]") -> None:
    from sentlm.cluster import profile as profiles
    from sentlm.cluster import site_checks
    from sentlm.cluster.site import Site

    if not findings.check("Slurm", lambda: f"it answers, with partitions {', '.join(Site().partitions)}"):
        return
    site, seen = Site(), []
    if profile.get("followers", True):
        kinds = kinds | {"followers": profiles.follower_resources(profile)}
    for name, resources in kinds.items():
        if resources not in seen:
            seen.append(resources)
            if findings.check(name, partial(site_checks.within_limits, site, resources)):
                findings.check(name, partial(site_checks.accepted, store, site, resources))
