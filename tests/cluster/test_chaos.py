"""Workers and followers are killed at random, and nobody types `resume`. The sweep must end as an undisturbed one."""

import contextlib
import os
import random
import signal
import time

import psutil
import pytest

from sentlm.sweep.store.attempts import Owner
from tests.support import wait_for

pytestmark = pytest.mark.slurm

STAGES = """
import os, time
import cells

class Fit(cells.Stage):
    group: int
    lr: int
    seed: int

    def needs(self, catalogue):
        return {"source": cells.Source(group=self.group)}

    def run(self, context):
        time.sleep(0.4 if "SLURM_JOB_ID" in os.environ else 0)
        base = int((context.upstream["source"].artifact / "value").read_text())
        return {"dev": -abs(self.lr - self.group - 0.1) + self.seed % 3 / 10, "test": base + self.lr * self.seed}
"""
EXPERIMENT = {
    "stage": "chaos:Fit",
    "grid": {"group": [0, 1, 2, 3]},
    "tune": {"lr": [0, 1, 2, 3, 4]},
    "select": {"metric": "dev", "mode": "max"},
    "repeats": 4,
    "protocol": "shortlist",
    "shortlist": {"size": 3, "pilots": 2},
}
# A file named for the command and the kind of job kills the next such job that calls it, in the middle of its step.
TRAP = """
case "$SLURM_JOB_NAME" in *.next) who=follower ;; *[0-9]) who=worker ;; *) who=nobody ;; esac
"$real" "$@"; status=$?
! rm {folder}/kill-$who-in-{command} 2>/dev/null || kill -KILL $PPID
exit $status
"""


def claim_holders(lab):
    owners = set()
    for path in lab.store.glob("attempts/*/*"):
        with contextlib.suppress(OSError):
            owners.add(Owner.parse(os.readlink(path)))
    return sorted(owner for owner in owners if owner and psutil.pid_exists(owner.pid))


def kill(owner, *, whole_job):
    with contextlib.suppress(psutil.NoSuchProcess):
        slot = psutil.Process(owner.pid)
        (slot.parent() if whole_job else slot).send_signal(signal.SIGKILL)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow_fault) for seed in (1, 2))])
def test_a_sweep_ends_as_an_undisturbed_one(lab, slurm, seed):
    chance = random.Random(seed)
    lab.write("chaos.py", STAGES)
    lab.write("sweep.yaml", {"experiments": {"e": EXPERIMENT}})
    for command in ("squeue", "sbatch"):
        lab.shim(command, TRAP.format(folder=lab.folder, command=command))
    at_start = "[[ $SLURM_JOB_NAME != *.next ]] || ! rm kill-follower-in-setup 2>/dev/null || kill -KILL $$"
    lab.profile(
        cpus=2,
        memory_gb=1,
        retries=10,
        watchdog_minutes=0.3,
        stages={"chaos:Fit": {"workers_per_job": 2}},
        follower={"setup": [at_start]},
    )
    lab.launch()
    total = lab.status("sweep")["total"]
    for kills, done in enumerate(sorted(chance.sample(range(4, total - 12), 3)), 1):
        wait_for(lambda done=done: len(lab.records()) >= done, 300)
        lab.write(f"kill-worker-in-{chance.choice(['squeue', 'sbatch'])}", "")
        holders = wait_for(lambda: claim_holders(lab) or lab.status("sweep")["done"] == total, 200)
        if holders is True:  # on a busy machine, the sweep can end before the last kill
            assert kills == 3
            break
        kill(chance.choice(holders), whole_job=chance.random() < 0.5)
        if kills == 2:  # then every job dies, and so does the follower that was to replace them
            trap = lab.write(f"kill-follower-in-{chance.choice(['setup', 'squeue'])}", "")
            deadline = time.monotonic() + 200
            while trap.exists():
                assert time.monotonic() < deadline
                for owner in claim_holders(lab):
                    kill(owner, whole_job=True)
                time.sleep(0.1)
    slurm.finish(lab, 400)
    lab.write("undisturbed/chaos.py", STAGES)
    lab.assert_as_undisturbed()
