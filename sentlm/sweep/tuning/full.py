"""The protocol `full`: every setting runs on every seed, and the report chooses by the mean."""

from sentlm.sweep.store.manifest import Block
from sentlm.sweep.tuning.interface import ExpectedRuns, SoFar, TuningProtocol, WantedRuns


class Full(TuningProtocol):
    """Wants every cell, and records nothing."""

    name = "full"
    runs_every_cell = True

    def expected_runs(self, block: Block) -> ExpectedRuns:
        return ExpectedRuns([1.0] * len(block.ids), [0.0] * len(block.ids))

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        return WantedRuns(set(block.ids))
