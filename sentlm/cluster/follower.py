"""The follower job: takes the reconciling step once, when an array has ended, and ends."""

import contextlib
import time

from sentlm import atomic
from sentlm.cluster import slurm_commands
from sentlm.cluster.job import slurm_owner
from sentlm.cluster.reconcile import reconcile
from sentlm.errors import InputError
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store

PATIENCE_SECONDS = 300
MAX_REQUEUES = 500


def follow(store: Store, sweep: str, polls: int) -> int:
    """A full disk, a silent controller or a full queue is waited out by requeueing, which needs no new job."""
    me, deadline = slurm_owner(), time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            outcome = reconcile(store, sweep, me, polls=polls)
        except OSError as error:
            logs.say(f"sentlm: {error}")
        except InputError as error:
            logs.say(f"sentlm: {error}")
            with contextlib.suppress(OSError):
                atomic.write_json(store.notice(sweep), f"follower job {me.job} could not submit: {error}")
            if not isinstance(error, slurm_commands.Unanswered):
                return 1
        else:
            logs.say(f"sentlm: submitted {outcome.submitted or 'nothing'}")
            if not outcome.stuck:
                return 0
            deadline = 0
        if time.monotonic() > deadline and _requeued(me):
            return 1
        time.sleep(5)


def _requeued(me: Owner) -> bool:
    """False while the controller is silent: to end then would end the chain."""
    try:
        if me.restart < MAX_REQUEUES:
            slurm_commands.call("scontrol", "requeue", me.job)
    except slurm_commands.SlurmError as error:
        return not isinstance(error, slurm_commands.Unanswered)
    return True
