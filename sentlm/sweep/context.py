"""What a run is given. It is apart from `Stage`, so that a function's worker need not import pydantic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm.runtime import Runtime


@dataclass(frozen=True)
class Upstream:
    """A finished run that another one needs."""

    id: str
    artifact: Path
    metrics: Mapping[str, Any]
    details: Mapping[str, Any]

    @property
    def output(self) -> Path:
        """Its artifact, by the name that it has for commands and functions."""
        return self.artifact


@dataclass(kw_only=True)
class Context(Runtime):
    """What `Stage.run` is given. The keys of `inputs` and `upstream` are those of `Stage.needs`."""

    id: str
    artifact: Path
    """Where to write files for later runs. Create it first. It is published, whole, when the run succeeds."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The `location` of each `Input`."""
    upstream: Mapping[str, Upstream] = field(default_factory=dict)
    reseed: Callable[[], None] = lambda: None
    """Seeds `random`, numpy and torch from this run's id. In `run_together`, call it before each run's part."""

    def gathered(self, experiment: str) -> list[Upstream]:
        """The runs of an experiment under `gathers`, in order of seed. `upstream` has each as `experiment/seed`."""
        return [run for name, run in self.upstream.items() if name.rpartition("/")[0] == experiment]
