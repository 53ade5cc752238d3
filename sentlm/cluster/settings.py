"""The keys of a profile that hold for a whole launch. Those of one kind of job are in `Resources`.

Jobs read them from the manifest, so this module does without pydantic, which `profile` needs to check a file.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sentlm.sweep.store.fields import known


@dataclass(frozen=True, kw_only=True)
class LaunchSettings:
    """docs/profiles.md explains each."""

    backend: str = "local"
    max_jobs: int | None = None
    followers: bool = True
    watchdog_minutes: float | None = None
    report: bool | str = False
    """True for the usual folder, or a folder."""
    mail: bool | str = False
    """True for the user's own address, or an address."""

    @property
    def on_slurm(self) -> bool:
        return self.backend == "slurm"


def settings_of(profile: Mapping[str, Any]) -> LaunchSettings:
    """From a profile that was checked. A key that it lacks has its default."""
    return LaunchSettings(**known(LaunchSettings, profile))
