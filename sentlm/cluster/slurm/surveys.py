"""How the worker jobs take turns at the reconciling step, so that one surveys for all.

A job that wants news takes the sweep's lease only if it is free and the last step was a while ago. The others read the
outlook that its step leaves. So the load on the disk and the controller goes by time, and not by the number of jobs.
"""

import os
import signal
import time
import traceback

from sentlm.cluster.outlook import Outlook
from sentlm.cluster.slurm import lease
from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.errors import InputError
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.guard import die_with_parent

_PAUSE_FOR_EACH_JOB, _LONGEST_PAUSE = 0.2, 20.0
_SUSPECT_SECONDS = 30
"""A job that has held the lease for this long, beyond the time of a survey, is asked after."""


def pause_between(outlook: Outlook) -> float:
    """The least seconds from one survey to the next. Many jobs go idle often, so they get fewer surveys each."""
    jobs = sum(map(len, outlook.started.values()))
    return max(2 * outlook.survey_seconds, min(jobs * _PAUSE_FOR_EACH_JOB, _LONGEST_PAUSE))


class Surveys:
    """One job's part in the surveys."""

    def __init__(self, store: Store, sweep: str, me: Owner, slurm: Slurm) -> None:
        self._store, self._sweep, self._me, self._slurm = store, sweep, me, slurm
        self._turn = lease.latest(store, sweep)
        self.outlook = Outlook.read(store, sweep)
        self._turn_seen = time.monotonic()
        self._asked_at: int | None = None
        """The lease's number when this job asked for a survey that it has not had yet."""
        self.last_asked = time.monotonic()
        self._child = 0
        self.has_failed = False
        """Whether the last step that it asked for left no outlook."""

    @property
    def is_awaited(self) -> bool:
        return self._asked_at is not None

    @property
    def is_surveying(self) -> bool:
        if self._child and os.waitpid(self._child, os.WNOHANG)[0]:
            self._child = 0
            turn = lease.latest(self._store, self._sweep)
            if turn.holder == self._me:  # it was killed, and nobody would take the lease from a job that lives
                lease.give_back(self._store, self._sweep, turn.number)
        return bool(self._child)

    def is_older_than(self, seconds: float) -> bool:
        """Of the outlook. One from a clock that is ahead counts as old."""
        return not 0 <= time.time() - self.outlook.time < seconds

    def ask(self) -> None:
        """Wait for a survey that starts after now, and so sees all that this job has done."""
        self._asked_at = lease.latest(self._store, self._sweep).number
        self.last_asked = time.monotonic()

    def refresh(self, *, may_survey: bool, at_once: bool = False) -> None:
        """Read any new outlook, and start the survey that this job waits for if it is its turn."""
        if self.is_surveying:
            return
        turn = lease.latest(self._store, self._sweep)
        if turn != self._turn:
            self._turn, self._turn_seen = turn, time.monotonic()
            self.outlook = Outlook.read(self._store, self._sweep)
        if self._asked_at is None:
            return
        is_fresh = self.outlook.turn > self._asked_at
        if is_fresh or (turn.holder is None and turn.number >= self._asked_at + 2):  # a whole step has passed
            self._asked_at, self.has_failed = None, not is_fresh
        elif may_survey and (at_once or self.is_older_than(pause_between(self.outlook))) and self._is_free(turn):
            try:
                if lease.take_after(self._store, self._sweep, self._me, turn):
                    self._survey()
            except OSError:  # as on a full disk
                self._asked_at, self.has_failed = None, True

    def _is_free(self, turn: lease.Turn) -> bool:
        if turn.holder is None:
            return True
        if time.monotonic() - self._turn_seen < _SUSPECT_SECONDS + self.outlook.survey_seconds:
            return False
        self._turn_seen = time.monotonic()
        return JobLiveness(self._store, [turn.holder], self._slurm).alive(turn.holder) is False

    def _survey(self) -> None:
        """In a process of its own, which gives its memory back and does not hold up the slots."""
        from sentlm.cluster.slurm.step import take_step  # only in the jobs that survey, and there only once

        parent = os.getpid()
        self._child = os.fork()
        if not self._child:
            try:
                die_with_parent(parent)
                if submitted := take_step(self._store, self._sweep, self._me, self._slurm).submitted:
                    logs.say(f"sentlm: submitted {submitted}")
            except (InputError, OSError) as error:  # which is for the follower to mend
                logs.say(f"sentlm: could not submit the next jobs: {error}")
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)

    def take_last_step(self) -> None:
        """See that a step starts after now. Jobs that leave together share one."""
        self.ask()
        deadline = time.monotonic() + _SUSPECT_SECONDS + 2 * self.outlook.survey_seconds
        while self.is_awaited and (self.is_surveying or time.monotonic() < deadline):
            self.refresh(may_survey=True, at_once=True)
            time.sleep(0.1 if self.is_surveying else 0.5 * self.is_awaited)

    def close(self, seconds: float) -> None:
        """Give a survey that is under way so long to end."""
        deadline = time.monotonic() + seconds
        while self.is_surveying:
            if time.monotonic() > deadline:
                os.kill(self._child, signal.SIGKILL)
            time.sleep(0.05)
