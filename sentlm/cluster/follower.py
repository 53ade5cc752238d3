"""The life of a follower: it takes the reconciling step once, and ends."""

import time

from sentlm.cluster import slurm_commands
from sentlm.cluster.reconcile import note_failure, reconcile
from sentlm.errors import InputError
from sentlm.sweep.store import logs
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store

PATIENCE_SECONDS = 300
MAX_REQUEUES = 500
_PAUSE_SECONDS = 10


def follow(store: Store, sweep: str, me: Owner, polls: int) -> int:
    """A full disk, a silent controller or a full queue is waited out by requeueing, which needs no new job."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            submission = reconcile(store, sweep, me, polls=polls)
        except OSError as error:
            logs.say(f"sentlm: {error}")
            note_failure(store, sweep, me, error)
        except InputError as error:
            logs.say(f"sentlm: {error}")
            if not isinstance(error, slurm_commands.Unanswered):
                return 1
        else:
            logs.say(f"sentlm: submitted {submission.submitted or 'nothing'}")
            if not submission.stuck:
                return 0
            deadline = 0  # requeue at once
        if time.monotonic() > deadline and _requeued(me):
            return 1
        time.sleep(_PAUSE_SECONDS)


def _requeued(me: Owner) -> bool:
    """False while the controller is silent: to end then would end the chain."""
    try:
        if me.restart < MAX_REQUEUES:
            slurm_commands.call("scontrol", "requeue", me.job)
    except slurm_commands.SlurmError as error:
        return not isinstance(error, slurm_commands.Unanswered)
    return True
