"""When launches of one sweep overlap, a run belongs to the newest that wants it. So a fixed bug stays fixed."""

from collections.abc import Collection

from sentlm.sweep.state.trial import trial_runs
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store


def wanted(manifest: Manifest) -> Collection[str]:
    return set(trial_runs(manifest)) if manifest.trial else manifest.runs.keys()


def alike(one: Manifest | None, other: Manifest) -> bool:
    """Whether the jobs of one launch would do a run just as those of the other would."""
    return one is not None and (one.code, one.profile) == (other.code, other.profile)


class Handover:
    """The runs of a launch that have passed to later ones. A launch on another backend takes none."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest, self._latest = store, manifest, manifest.number
        self.runs: set[str] = set()

    def refresh(self) -> None:
        manifest = self._manifest
        for number in launches.numbers(self._store, manifest.sweep):
            if number > self._latest:
                newer = launches.load(self._store, manifest.sweep, number)
                self._latest = number
                if newer.profile.backend == "slurm" == (manifest.profile.backend == "slurm") and not alike(
                    newer, manifest
                ):
                    self.runs.update(wanted(newer))
