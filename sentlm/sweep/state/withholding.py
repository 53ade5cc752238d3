"""Withheld runs: those that a launch lists but does not do, each for a reason.

A launch withholds some from its start, in `Manifest.withheld`. More can be withheld while it is at work, by a record
beside its manifest. The survey also withholds whatever needs a withheld run, and workers stop one that they are doing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store


@dataclass(frozen=True, kw_only=True)
class Reason:
    """One row of `REASONS`."""

    is_given_up: bool
    """Whether tuning chooses without these runs, as it does without those that failed. If not, it waits for them."""
    leaves_incomplete: bool
    """Whether a launch that withholds them has left work undone."""
    explanation: str
    """What `status` says after their number."""
    remedy: tuple[str, ...]
    """The command that does them after all, and its arguments after the sweep's name."""


CANCELLED, SKIPPED, STALE = "cancelled", "skipped", "stale"
REASONS: dict[str, Reason] = {
    CANCELLED: Reason(is_given_up=True, leaves_incomplete=True, explanation="cancelled", remedy=("resume",)),
    SKIPPED: Reason(is_given_up=False, leaves_incomplete=False, explanation="skipped by --only", remedy=("run",)),
    STALE: Reason(
        is_given_up=False,
        leaves_incomplete=True,
        explanation="stale, since the code or the data has changed",
        remedy=("redo", "state=stale"),
    ),
}
"""By the name that is stored, which is also the state that `status` counts such runs under."""


def _by_run(ids_by_reason: Mapping[str, Iterable[str]]) -> dict[str, str]:
    return {run_id: reason for reason, ids in ids_by_reason.items() if reason in REASONS for run_id in ids}


def from_the_start(manifest: Manifest) -> dict[str, str]:
    """The reason for each run that the manifest itself withholds."""
    return _by_run(manifest.withheld)


def since_the_start(store: Store, sweep: str, records: Iterable[str]) -> dict[str, str]:
    """The reason for each run that these records withhold."""
    withheld: dict[str, str] = {}
    for name in records:
        withheld |= _by_run(launches.read_withheld(store, sweep, name))
    return withheld


def of_launch(store: Store, manifest: Manifest) -> dict[str, str]:
    """The reason for each run that a launch withholds by now, without those that merely need one."""
    records = launches.listing(store, manifest.sweep).withheld_from(manifest.number)
    return since_the_start(store, manifest.sweep, records) | from_the_start(manifest)
