"""What sentlm makes of Slurm's words, in states that the test cluster cannot reach. The texts are from its source."""

import os
import shlex

import pytest

from sentlm.cluster.facts import Phase, Role
from sentlm.cluster.slurm import sbatch, squeue
from sentlm.cluster.slurm.commands import Slurm, Unanswered
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Setup
from sentlm.sweep.worker.ranks import Ranks

FAILED = "sbatch: error: Batch job submission failed: "
OUT_OF_MEMORY = "srun: error: n2: task 1: Out Of Memory"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Puts a script in the place of one of Slurm's commands."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    for name in ("sbatch", "squeue", "scontrol", "scancel", "srun"):
        write(name, "")
    return write


@pytest.mark.parametrize(
    ("said", "error"),
    [
        (f"sbatch: error: Slurm job queue full, sleeping and retrying\n{FAILED}MaxJobCount limit reached", Unanswered),
        (f"sbatch: Job creation temporarily disabled, retrying\n{FAILED}Requested nodes are busy", Unanswered),
        (f"{FAILED}Protocol authentication error", Unanswered),
        (f"{FAILED}Unexpected message received", Unanswered),
        (f"{FAILED}Unexpected missing socket error", Unanswered),
        (f"{FAILED}Connection reset by peer", Unanswered),
        (f"{FAILED}Invalid account or account/partition combination specified", sbatch.Refused),
    ],
)
def test_a_full_or_troubled_controller_is_no_refusal(command, tmp_path, monkeypatch, said, error):
    command("sbatch", f"echo {shlex.quote(said)} >&2; exit 1")
    monkeypatch.setattr(sbatch, "PATIENCE_SECONDS", -1)
    request = sbatch.Request(slurm=Slurm(), name="job", command=["python"], cwd="/", resources=Resources())
    with pytest.raises(error):
        request.submit(Store(tmp_path / "store"), tmp_path / "job")


@pytest.mark.parametrize(
    ("limits", "phase"),
    [
        ("MaxNodes=UNLIMITED MinNodes=0 TotalNodes=4", Phase.WAITING),
        ("MaxNodes=2 MinNodes=2 TotalNodes=4", Phase.WAITING),
        ("MaxNodes=1 MinNodes=0 TotalNodes=4", Phase.NEVER_STARTS),
        ("MaxNodes=UNLIMITED MinNodes=3 TotalNodes=4", Phase.NEVER_STARTS),
        ("MaxNodes=UNLIMITED MinNodes=0 TotalNodes=1", Phase.NEVER_STARTS),
    ],
)
def test_a_node_limit_lasts_only_if_the_partition_shows_it(command, tmp_path, limits, phase):
    store = Store(tmp_path / "store")
    row = f"7_0|PENDING|0|30:00|0|lab|normal|main|PartitionNodeLimit|{squeue.job_name(store, 's', Role.WORKER, 1)}|"
    command("squeue", f"case $* in *NumNodes*) echo '7|main|2|';; *) echo '{row}';; esac")
    command("scontrol", f"echo PartitionName=main {limits} State=UP")
    (job,) = squeue.of_sweep(store, "s", squeue.jobs(Slurm()))
    assert job.phase is phase
    assert ("`nodes`" in job.explanation) == (phase is Phase.NEVER_STARTS)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (OUT_OF_MEMORY, "memory"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have been", "memory"),
        ("srun: error: n2: task 1: Exited with exit code 1", "crash"),
    ],
)
def test_a_rank_that_a_cgroup_killed_lacked_memory_though_srun_exits_with_1(tmp_path, said, cause):
    log = tmp_path / "job.log"
    log.write_text(f"of an earlier run:\n{OUT_OF_MEMORY}\n")
    srun = ["sh", "-c", f"echo {shlex.quote(said)} >> {shlex.quote(str(log))}; exit 1"]
    setup = Setup(target="cells:plain", resources=Resources(nodes=2, processes=2))
    ranks = Ranks(Store(tmp_path / "store"), Assignment(setup, [AssignedRun("0" * 16, 1)]), [], srun, log)
    while (answer := ranks.poll(0.01)) is None:
        pass
    assert answer.ending["cause"] == cause
