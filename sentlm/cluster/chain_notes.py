"""What the steps of a sweep note for each other and for `status`. It is written only under the lease."""

from dataclasses import dataclass, field

from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic


@dataclass
class ChainNotes:
    launch: int = 0
    """The newest launch at the last step. All but `followers` concern it alone."""
    followers: list[str] = field(default_factory=list)
    """The jobs that were waiting to take a step, of those that this release submitted."""
    excused_nodes: list[str] = field(default_factory=list)
    """The bad nodes that have once explained why an array did no work."""
    last_jobs: dict[str, list[str]] = field(default_factory=dict)
    """The jobs that were submitted to write the report and send the mail, by the launch's outcome."""

    @classmethod
    def read(cls, store: Store, sweep: str) -> "ChainNotes":
        return cls(**atomic.read_json(store.chain(sweep) / "notes.json") or {})

    def for_launch(self, number: int) -> "ChainNotes":
        return self if number == self.launch else ChainNotes(number, self.followers)

    def write(self, store: Store, sweep: str) -> None:
        atomic.write_json(store.chain(sweep) / "notes.json", self)
