"""Keeps a worker from starting a run that cannot save, and that its job's time limit would cut short."""

import time
from collections.abc import Sequence

from sentlm.sweep.state.run_times import RunTimes
from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.worker.supervisor import LAST_SECONDS, SCRIPT, Host

_SLACK = 1.05
_SMALL_SHARE = 0.02
"""A run that takes less of a job than this is always started, since little can be lost."""


class Lookahead:
    """What one worker knows of the time that runs take, across the queues that it serves."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.run_times = RunTimes()
        self.job_has_worked = False
        """A job's first run is always started. If it does not fit, it gets a longer job for its retry."""

    def has_time_for(self, runs: Sequence[PlannedRun]) -> bool:
        block, host = runs[0].block, self._host
        if block.saves or not self.job_has_worked:
            return True
        seconds = sum(self.run_times.seconds(block, run.params) for run in runs)
        if seconds < host.limit_seconds * _SMALL_SHARE:
            return True
        is_stopped_when_warned = block.target == SCRIPT
        margin = host.warning_seconds if is_stopped_when_warned else LAST_SECONDS
        return time.monotonic() + seconds * _SLACK + margin <= host.started + host.limit_seconds

    def note(self, runs: Sequence[PlannedRun], seconds: float) -> None:
        """Learn from runs that have finished in so many seconds together."""
        for run in runs:
            self.run_times.add(run.block, run.params, seconds / len(runs))
