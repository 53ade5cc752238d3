"""Rules that sites enforce on what is submitted. A launch keeps them, or says which one stops it."""

import re
import sys

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slurm


def surroundings(lab, depth):
    """A sweep of `depth` + 1 stages with one run each. Gives a function for what each run saw.

    Each stage asks for more time than the one before, so it needs a job of its own.
    """
    experiments = {
        f"e{own}": {"stage": "cells:Surroundings", "params": {"depth": own}, "resources": {"time_minutes": 30 + own}}
        for own in range(depth + 1)
    }
    lab.write("sweep.yaml", {"experiments": experiments})
    return lambda: [each["metrics"] for each in sorted(lab.records().values(), key=lambda one: one["params"]["depth"])]


def test_a_limit_on_the_rate_of_calls_is_waited_out(lab, slurm, own_slurm):
    if slurm.version == "22.05":
        lab.shim("scontrol", '"$real" "$@"; [ "$*" != "show config" ]')  # it has no rate limit: fail as under one
    else:
        slurm = own_slurm("SlurmctldParameters=rl_enable,rl_bucket_size=1,rl_refill_rate=1")
    lab.sweep("plain", 1)
    lab.launch()
    slurm.finish(lab)
    assert len(lab.records()) == 1


def test_a_policy_refusal_is_an_error_and_not_a_full_queue(lab, slurm):
    lab.sweep("plain", 4)
    lab.profile(qos=slurm.qos("MaxTRESPerJob=cpu=2", "Flags=DenyOnLimit"), cpus=4)
    assert "QOSMaxCpuPerJobLimit" in lab.launch(status=2).stderr
    assert not [*slurm.jobs(lab), *slurm.watchdogs(lab)]
    assert "QOSMaxCpuPerJobLimit" in lab.said("status", "sweep")


def test_a_job_that_would_wait_for_ever_is_named_and_resume_replaces_it(lab, slurm):
    qos = slurm.qos("MaxTRESPerJob=cpu=2")
    lab.sweep("plain", 1)
    lab.profile(qos=qos, cpus=4)
    assert "MaxTRESPerJob=cpu=2, and the job asks for cpu=4" in lab.said("doctor", "--cluster", "profile", status=1)
    assert "never start it (QOSMaxCpuPerJobLimit" in lab.launch(status=2).stderr
    assert "lower `cpus`" in lab.said("resume", "sweep", "--wait", status=1)
    lab.profile(qos=qos, cpus=2)
    lab.sentlm("resume", "sweep", "--cluster", "profile")
    slurm.finish(lab)
    assert len(lab.records()) == 1


@pytest.mark.parametrize("enforced_by", ["a QOS", pytest.param("a plugin", marks=pytest.mark.slow_fault)])
def test_followers_run_where_every_job_needs_a_gpu_and_a_constraint(lab, slurm, enforced_by):
    seen = surroundings(lab, 1)
    # So tight a submit limit that the followers end every array.
    qos = slurm.qos("MaxSubmitJobsPerUser=4", *(["MinTRESPerJob=gres/gpu=1"] if enforced_by == "a QOS" else []))
    partition = slurm.partition("constrained" if enforced_by == "a QOS" else "gpuonly-constrained")
    lab.profile(qos=qos, partition=partition, gpus=1, constraint="fast")
    assert "followers: each will hold a GPU" in lab.said("doctor", "--cluster", "profile")
    lab.launch()
    slurm.finish(lab)
    assert len(seen()) == 2


def test_doctor_and_status_name_a_follower_that_cannot_run(lab, slurm):
    surroundings(lab, 1)
    qos = slurm.qos("MaxSubmitJobsPerUser=4", "MinTRESPerJob=gres/gpu=1")
    lab.profile(qos=qos, gpus=1, follower={"gpus": 0})
    assert "followers: they cannot run: the QOS" in lab.said("doctor", "--cluster", "profile", status=1)
    lab.hold(1)
    lab.launch()
    wait_for(lambda: "QOSMinGRES" in [job.reason for job in slurm.jobs(lab)], every=0.5)
    assert "will not start (QOSMinGRES" in lab.said("status", "sweep")


def test_a_memory_retry_asks_as_the_site_wants_and_a_refused_one_fails_alone(lab, slurm):
    partition = slurm.partition("nomem", "DefMemPerCPU=200")
    sources = {"stage": "cells:Source", "grid": {"zip": {"group": [0, 1], "megabytes": [250, 500]}}}
    lab.write("sweep.yaml", {"experiments": {"e": sources}})
    qos = slurm.qos("MaxTRESPerJob=mem=450M")
    lab.write("profile.yaml", {"partition": partition, "qos": qos, "watchdog_minutes": 0.1})
    lab.shim("sacctmgr", "exit 1")  # so the cap shows only as the reason for which the retry waits
    lab.launch()
    slurm.finish(lab)
    status = lab.status("sweep")
    assert (status["done"], status["failed"]) == (1, 1)
    assert "QOSMaxMemoryPerJob" in status["failures"][0]["message"]


@pytest.mark.parametrize(
    ("rules", "default", "asked"), [("nomem", 150, "2G"), ("plain", 150, "2G"), ("plain", 3000, "3000M")]
)
def test_the_report_gets_enough_memory_where_the_sites_default_is_less(lab, slurm, rules, default, asked):
    lab.sweep("plain", 1)
    partition = slurm.partition(rules, f"DefMemPerCPU={default}")
    notes_memory = 'echo "$SLURM_JOB_NAME $(squeue -h -j "$SLURM_JOB_ID" -o %m)" >> memory'
    lab.write("profile.yaml", {"partition": partition, "report": True, "follower": {"setup": [notes_memory]}})
    lab.launch()
    slurm.finish(lab)
    assert re.findall(r"\.finished (\S+)", (lab.folder / "memory").read_text()) == [asked]
    assert (lab.folder / "sentlm-report/sweep/index.html").exists()


def test_a_memory_retry_raises_the_profiles_own_flag(lab, slurm):
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:Source", "params": {"group": 0, "megabytes": 250}}}})
    lab.write("profile.yaml", {"partition": slurm.partition("nomem"), "sbatch": ["--mem-per-cpu=200"]})
    lab.hold("source0")
    lab.launch()
    lab.started("source0", times=2)
    assert slurm.fields(slurm.workers(lab)[-1].id)["MinMemoryCPU"] == "400M"


@pytest.mark.slow_fault
def test_a_submit_limit_of_two_carries_three_stages_and_one_of_one_is_an_error(lab, slurm):
    seen = surroundings(lab, 2)
    lab.profile(qos=slurm.qos("MaxSubmitJobsPerUser=1"), sbatch=["--hold"])
    assert "no room for one" in lab.said("doctor", "--cluster", "profile", status=1)
    assert "--wait" in lab.launch(status=2).stderr
    lab.profile(qos=slurm.qos("MaxSubmitJobsPerUser=2"))
    lab.launch()
    slurm.finish(lab, 400)
    assert len(seen()) == 3


def test_memory_comes_with_the_cpus_and_stays_under_a_cap(lab, slurm):
    partition, qos = slurm.partition("nomem", "DefMemPerCPU=200"), slurm.qos("MaxTRESPerJob=mem=700M,cpu=2")
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:Source", "params": {"group": 0, "megabytes": 500}}}})
    lab.profile(partition=partition, qos=qos, memory_gb=0.3, memory_as="cpus")
    lab.hold("source0")
    lab.launch()
    slurm.finish(lab)
    [failure] = lab.status("sweep")["failures"]
    assert "refuses a retry with 0.6 GB" in failure["message"]
    assert "asks for cpu=4" in failure["message"]


def test_the_profile_beats_sbatch_variables_and_the_environment_arrives_unchanged(lab, slurm):
    surroundings(lab, 1)
    ranks = "  ranks: {stage: 'cells:Ranked', params: {i: 0}, resources: {nodes: 2}}\n"
    lab.write("sweep.yaml", (lab.folder / "sweep.yaml").read_text() + ranks)
    setup = ['export LAB_PATH="$LAB_PATH:more"', "export LAB_JOB=${LAB_JOB-$SLURM_JOB_ID}"]
    lab.profile(partition="main", account="lab", gpus=0, setup=setup)
    lab.env |= {"SBATCH_PARTITION": "scavenge", "SBATCH_ACCOUNT": "nobody", "SBATCH_TIMELIMIT": "77"}
    lab.env |= {"SBATCH_GRES": "gpu:1", "SBATCH_EXPORT": "NONE", "SLURM_EXPORT_ENV": "NONE", "LAB_PATH": "a b'c"}
    lab.env |= {"SLURM_JOB_ID": "1", "TMPDIR": str(lab.folder)}  # as in an interactive job
    lab.hold(0)
    lab.launch()
    asked = [slurm.fields(job.id) for job in slurm.jobs(lab)]
    assert {(each["Partition"], each["Account"], each.get("TresPerNode")) for each in asked} == {("main", "lab", None)}
    assert {each["TimeLimit"] for each in asked} == {"00:30:00", "00:20:00"}
    lab.release()
    slurm.finish(lab)
    found = [each["metrics"] for each in lab.records().values() if "depth" in each["params"]]
    assert len(lab.records()) == 3
    assert len({each["SLURM_JOB_ID"] for each in found}) == 2
    for each in found:
        assert (each["LAB_PATH"], each["LAB_JOB"]) == ("a b'c:more", each["SLURM_JOB_ID"])
        assert each.get("TMPDIR") != str(lab.folder)


@pytest.mark.parametrize(
    "wrapper",
    [
        'exec "$real" --parsable "$@"',
        'echo "Your last job 12 used 3 hours"; echo 2026; "$real" "$@"; echo "See job 13"',
        '"$real" "$@" >/dev/null',
    ],
    ids=["bare id", "banner", "silent"],
)
def test_a_wrapper_around_sbatch_does_not_confuse_the_id(lab, slurm, wrapper):
    lab.sweep("plain", 1)
    lab.profile(sbatch=["--hold"])
    lab.shim("sbatch", wrapper)
    said = lab.launch().stderr
    [array] = [job.array for job in slurm.jobs(lab) if job.name.endswith(".1")]
    assert f"(Slurm id {array})" in said
    assert slurm.fields(slurm.followers(lab)[0].id)["Dependency"].startswith(f"afterany:{array}")


def test_gpus_are_asked_for_as_the_site_demands_and_doctor_quotes_it_whole(lab, slurm):
    plain = {"stage": "cells:plain", "params": {"i": 0}}
    without = {"stage": "cells:plain", "params": {"i": 1}, "resources": {"gpus": 0}}
    lab.write("sweep.yaml", {"experiments": {"with": plain, "without": without}})
    common = {"partition": slurm.partition("typed-pergpus"), "gpus": 1, "sbatch": ["--hold"]}
    lab.profile(**common)
    said = lab.said("doctor", "--cluster", "profile", status=1)
    assert "Name the type of GPU. The types here are: fake." in said
    lab.profile(**common, gpu_type="fake", gpus_as="gpus")
    lab.launch()
    asked = [slurm.fields(job.id).get("TresPerJob", "") for job in slurm.jobs(lab)]
    assert sorted(each[-6:] for each in asked) == ["", "", "", "fake:1"]


def test_jobs_under_another_qos_do_not_count_against_a_submit_limit(lab, slurm):
    held = ("--parsable", "--hold", "--array=1-5", "--output=/dev/null", "--wrap", "true")
    others = slurm.script("as", "alice", "sbatch", *held).strip()
    try:
        lab.sweep("plain", 9)
        lab.profile(qos=slurm.qos("MaxSubmitJobsPerUser=5"), max_jobs=9, sbatch=["--hold"])
        assert "Submitted 4 jobs" in lab.launch().stderr
    finally:
        slurm.call("scancel", others)


def test_a_qos_can_lift_the_partitions_time_limit(lab, slurm):
    lab.sweep("plain", 1)
    qos = slurm.qos("Flags=PartitionTimeLimit", "MaxWall=25")
    lab.profile(partition=slurm.partition("short", "MaxTime=10"), qos=qos, sbatch=["--hold"])
    assert "above the limit of 25" in lab.launch().stderr


def test_single_jobs_take_the_place_of_arrays_that_are_banned(lab, slurm):
    lab.sweep("plain", 2)
    lab.profile(partition=slurm.partition("noarray"))
    assert "as single jobs" in lab.said("doctor", "--cluster", "profile")
    assert "Submitted 2 jobs" in lab.launch().stderr
    slurm.finish(lab)
    assert len(lab.records()) == 2


def test_every_job_runs_inside_the_container_with_its_python(lab, slurm):
    seen = surroundings(lab, 1)
    inside = lab.folder / "inside"
    # The Python `inside/python` exists only for what `enter` starts, which notes the job and the verb.
    enter = f"""\
        #!/bin/bash
        [ "$1 $2" = "an image {inside}/python" ] || exit 9
        echo "$6 ${{SLURM_SRUN_COMM_PORT:+under srun}}" >>{lab.folder}/entered
        exec {sys.executable} "${{@:3}}"
    """
    lab.write("enter", enter).chmod(0o755)
    qos = slurm.qos("MaxSubmitJobsPerUser=4")  # so tight that the followers end every array
    lab.profile(qos=qos, run_inside="./enter 'an image'", python=f"{inside}/python", follower={"srun": ["--label"]})
    lab.launch()
    slurm.finish(lab)
    assert len(seen()) == 2
    assert set((lab.folder / "entered").read_text().splitlines()) == {"work ", "follow under srun"}


def test_a_sweep_on_another_cluster_is_seen_and_cancelled_there(lab, slurm, own_slurm):
    own_slurm(accounting=True, beside=slurm)
    lab.sweep("Reader", 1)
    lab.profile(sbatch=["--clusters=other"])
    lab.hold("source0")

    def there():
        return slurm.call("squeue", "--clusters=other", "--noheader", "--format=job %j").count("job ")

    lab.launch()
    lab.started("source0")
    status = lab.status("sweep")
    assert (status["running"], len(status["jobs"]), slurm.jobs(lab)) == (1, 2, [])
    assert "and its 2 jobs" in lab.said("cancel", "sweep")
    wait_for(lambda: not there(), every=0.5)
    lab.release()
    lab.profile(slurm_cluster="other")
    lab.sentlm("resume", "sweep", "--cluster", "profile")
    wait_for(lambda: not there(), every=0.5)
    assert lab.calls() == {"source0": 2, "0": 1}
