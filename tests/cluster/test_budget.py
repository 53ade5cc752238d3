"""A budget in hours on Slurm."""

import pytest

from tests.cluster.test_chain import mail_of
from tests.support import wait_for

pytestmark = pytest.mark.slurm


def test_jobs_save_and_stop_the_mail_says_why_and_a_larger_budget_goes_on(lab, slurm):
    lab.sweep("Chain", 4)
    assert "gives its jobs no `gpus`" in lab.launch("--max-gpu-hours", 1, status=2).stderr.replace("\n", " ")
    lab.profile(
        gpus=2,
        cpus=2,
        workers_per_job=2,
        retries=0,
        sbatch=["--nodelist=n2"],  # which has two GPUs, so the second job waits
        follower={"sbatch": []},
        report=True,
        mail=f"{lab.folder.name}@example.org",
        max_gpu_hours=1000,
    )
    lab.hold(0, 1)
    lab.launch()
    lab.waiting(0)
    lab.waiting(1)
    [job] = slurm.workers(lab)
    allocated = slurm.fields(job.id)["TRES" if slurm.version == "22.05" else "AllocTRES"]
    given = dict(each.split("=") for each in allocated.split(","))
    spent = lab.status("sweep")["spent"]
    assert spent["gpu_hours"] > 0
    assert spent["cpu_hours"] / spent["gpu_hours"] == pytest.approx(
        int(given["cpu"]) / int(given["gres/gpu"]), rel=0.01
    )

    most = spent["gpu_hours"] + 15 * int(given["gres/gpu"]) / 3600
    lab.sentlm("resume", "sweep", "--max-gpu-hours", most)  # reaches the job that is running
    slurm.finish(lab)
    status = lab.status("sweep")
    assert (status["pending"], status["out_of_budget"], lab.calls()) == (4, True, {"0": 1, "1": 1})
    assert status["spent"]["gpu_hours"] >= most
    assert "Stopped, since the budget is spent" in status["warnings"][-1]
    assert ".out-of-budget Failed" in mail_of(lab, slurm)

    lab.release()
    assert "--max-gpu-hours HOURS" in lab.said("resume", "sweep", status=2)
    assert not slurm.jobs(lab)
    lab.sentlm("resume", "sweep", "--max-gpu-hours", 1)
    wait_for(lambda: len(lab.records()) == 4)
    assert sorted(each["details"]["resumed_at"] for each in lab.records().values()) == [0, 0, 10, 10]


@pytest.mark.slow_fault
def test_a_budget_worth_a_few_runs_buys_results_and_not_a_start_of_many(lab, slurm):
    lab.sweep("plain", 12, seconds=20)
    lab.profile(gpus=1, max_jobs=4, memory_gb=0.3)
    lab.launch("--max-gpu-hours", 55 / 3600)
    slurm.finish(lab, 300)
    assert lab.status("sweep")["out_of_budget"]
    assert len(lab.records()) >= 1
    assert len(lab.calls()) - len(lab.records()) <= 1, "several runs were started that the budget could not finish"
