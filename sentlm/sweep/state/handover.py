"""Handover between overlapping launches of a sweep: a run belongs to the newest that wants it, so a fix holds."""

from collections.abc import Set

from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store


def wanted(manifest: Manifest) -> Set[str]:
    """The runs that a launch may do."""
    return set(trial_runs(manifest)) if manifest.trial else manifest.runs.keys()


def alike(one: Manifest, other: Manifest) -> bool:
    """Whether the jobs of one launch would do a run just as those of the other would."""
    return (one.code, one.profile) == (other.code, other.profile)


class Handover:
    """The runs of a launch that have passed to later ones. A launch on another backend takes none."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest, self._latest = store, manifest, manifest.number
        self.runs: set[str] = set()

    def refresh(self) -> None:
        """Take in the launches that were made since the last call."""
        manifest = self._manifest
        for number in launches.numbers(self._store, manifest.sweep):
            if number > self._latest:
                newer = launches.load(self._store, manifest.sweep, number)
                self._latest = number
                if newer.profile.backend == manifest.profile.backend and not alike(newer, manifest):
                    self.runs.update(wanted(newer))
