"""Handover between overlapping launches of a sweep: a run belongs to the newest that wants it, so a fix holds."""

from collections.abc import Set

from sentlm.sweep.state import withholding
from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store


def wanted(manifest: Manifest) -> Set[str]:
    """The runs that a launch may do."""
    listed = set(trial_runs(manifest)) if manifest.trial else manifest.runs.keys()
    return listed - withholding.from_the_start(manifest).keys() if manifest.withheld else listed


def alike(one: Manifest, other: Manifest) -> bool:
    """Whether the jobs of one launch would do a run just as those of the other would."""
    return (one.code, one.profile) == (other.code, other.profile)


class Handover:
    """The runs that a launch has given up since it began: to later launches on its backend, or by withholding them."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest, self._latest = store, manifest, manifest.number
        self._records: set[str] = set()
        self.runs: set[str] = set()
        """None of these is to be started."""
        self.withheld: set[str] = set()
        """Those of them that are also to be stopped, if they are running."""

    def refresh(self) -> None:
        """Take in the launches that were made, and the runs that were withheld, since the last call."""
        manifest = self._manifest
        listed = launches.listing(self._store, manifest.sweep)
        if records := set(listed.withheld_from(manifest.number)) - self._records:
            self.withheld.update(withholding.since_the_start(self._store, manifest.sweep, records))
            self.runs |= self.withheld
            self._records |= records
        for number in listed.numbers:
            if number > self._latest:
                newer = launches.load(self._store, manifest.sweep, number)
                self._latest = number
                if newer.profile.backend == manifest.profile.backend and not alike(newer, manifest):
                    self.runs.update(wanted(newer))
