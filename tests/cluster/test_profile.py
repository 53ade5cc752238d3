"""Profiles, and the resources that they give each stage."""

import re
import subprocess
import sys
import zipfile

import pytest

from sentlm.api.planning import load_profile
from sentlm.cluster.profile import resources_for
from sentlm.cluster.slurm import commands, squeue
from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.sbatch import Request
from sentlm.cluster.slurm.small_jobs import follower_resources
from sentlm.errors import InputError
from sentlm.stages import BUILT_IN
from sentlm.sweep.state.causes import CAUSES
from sentlm.sweep.store.attempts import ending
from sentlm.utils import shipped
from tests.lab import Lab


@pytest.mark.parametrize("name", shipped.names("slurm"))
def test_shipped_profiles_serve_every_stage(name):
    profile = load_profile(name)
    for stage in BUILT_IN:
        assert resources_for(profile, stage, True, {}).processes >= 1
    assert not follower_resources(profile).gpus


def test_only_training_spreads_over_nodes():
    profile = load_profile("multi-node")
    decoder, embed = resources_for(profile, "decoder", True, {}), resources_for(profile, "embed", False, {})
    assert (decoder.nodes, decoder.processes, decoder.deepspeed["zero_optimization"]["stage"]) == (2, 8, 3)
    assert (embed.nodes, embed.processes, embed.gpus) == (1, 1, 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("partiton: gpu", "Did you mean 'partition'"),
        ("strategy: zero4", "Valid: ddp, zero2, zero3"),
        ("stages: {embd: {gpus: 1}}", "Did you mean 'embed'"),
        ("stages: {embed: {gpu: 1}}", "Did you mean 'gpus'"),
        ('partition: "a\\nrm x"', "partition"),
        ("sbatch: [--array=1-2]", "sets --array itself"),
        ("setup: [export HF_TOKEN=abcdefgh12345678]", "holds a token"),
        ("gpus_as: gpu", "Valid: gres, gpus"),
        ("stages: {embed: {sbatch: [-M other]}}", "one cluster"),
        ("run_inside: apptainer exec 'a", "closing quotation"),
        ("{time_minutes: 30, min_time_minutes: 60}", "above time_minutes"),
        ("placements: [{time_minutes: 30, min_time_minutes: 60}]", "above time_minutes"),
        ("placements: [{partiton: a}]", "Did you mean 'partition'"),
        ("placements: [{gpus: 2}]", "gpus"),
        ("placements: [a, b]", "placements"),
        ("deepspeed: zero9", "Did you mean 'zero"),
        ("{gpus: 2, processes: 4}", "more GPUs than the profile has"),
        ("{nodes: 2, processes: 3}", "multiple of `nodes`"),
    ],
)
def test_bad_profile(project, text, said):
    with pytest.raises(InputError, match=said):
        resources_for(load_profile(str(project.write("profile.yaml", text))), "decoder", True, {})


PLACED = """
time_minutes: 720
account: lab
placements:
  - {partition: gpu, gpu_type: a100}
  - {partition: scavenge, account: free, time_minutes: "4:00:00", max_time_minutes: 240, min_time_minutes: 60}
stages:
  corpus_index: {partition: cpu}
  decoder: {partition: gpu}
"""


def places(resources):
    return [(one.partition, one.account, one.min_time_minutes, one.time_minutes) for one in resources.placed()]


def test_a_stage_that_names_its_place_keeps_the_placements_that_agree(project):
    profile = load_profile(str(project.write("profile.yaml", PLACED)))
    gpu, scavenge = ("gpu", "lab", None, 720), ("scavenge", "free", 60, 240)
    assert places(resources_for(profile, "embed", False, {})) == [gpu, scavenge]
    assert places(resources_for(profile, "embed", False, {"account": "free"})) == [("gpu", "free", None, 720), scavenge]
    assert places(resources_for(profile, "decoder", True, {})) == [gpu]
    assert places(resources_for(profile, "corpus_index", False, {})) == [("cpu", "lab", None, 720)]
    assert follower_resources(profile).partition == "gpu"


@pytest.mark.parametrize(
    ("had", "expected"),
    [
        (60, [("gpu", "lab", None, 720), ("scavenge", "free", 120, 240)]),
        (240, [("gpu", "lab", None, 720)]),
        (720, [("gpu", "lab", None, 1440)]),
    ],
)
def test_a_run_that_outlasts_a_short_job_gets_no_job_that_short_again(project, had, expected):
    resources = resources_for(load_profile(str(project.write("profile.yaml", PLACED))), "embed", False, {})
    longer, is_better = CAUSES["time"].escalate(resources, None, ending("time", "", time_minutes=had))
    assert (places(longer), is_better) == (expected, True)


def test_an_experiment_cannot_ask_for_more_gpus_than_the_profile_has():
    with pytest.raises(InputError, match="asks for 8 GPUs, and the profile has 4"):
        resources_for(load_profile("multi-node"), "decoder", True, {"gpus": 8})


def test_plan_shows_the_scripts_without_slurm(tmp_path):
    lab = Lab(tmp_path)
    lab.sweep("plain", 500)
    lab.env["PATH"] = str(tmp_path)
    shown = lab.sentlm("plan", "sweep", "--cluster", "gpu", "--scripts").stdout
    for line in ("--array=0-63", "--gres=gpu:1", "--partition=cpu", "--dependency=afterany"):
        assert line in shown


@pytest.mark.parametrize(("text", "seconds"), [("5:03", 303), ("2-00:00:10", 172810), ("UNLIMITED", float("inf"))])
def test_durations(text, seconds):
    assert commands.seconds(text) == seconds


def test_plan_shows_the_scripts_where_no_cluster_answers(tmp_path):
    lab = Lab(tmp_path)
    lab.sweep("plain", 1)
    for name in ("sbatch", "squeue", "scontrol", "scancel", "srun"):
        lab.write(name, "#!/bin/sh\necho Could not establish a configuration source >&2; exit 1").chmod(0o755)
    lab.env["PATH"] = str(tmp_path)
    assert "--gres=gpu:1" in lab.sentlm("plan", "sweep", "--cluster", "gpu", "--scripts").stdout


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"gpu_type": "a100"}, {"--gres=gpu:a100:4", "--mem=8192M"}),
        ({"gpus_as": "gpus", "memory_as": "mem-per-cpu"}, {"--gpus=8", "--gpus-per-node=4", "--mem-per-cpu=1024M"}),
        ({"gpus_as": "gpus-per-node", "memory_as": "mem-per-gpu"}, {"--gpus-per-node=4", "--mem-per-gpu=2048M"}),
        ({"gpus_as": "gpus-per-task", "gpu_type": 3090, "memory_as": "cpus"}, {"--gpus-per-task=3090:1"}),
        ({"gpus": 0, "gpu_type": "a100", "memory_as": "mem-per-gpu"}, {"--mem=8192M"}),
    ],
)
def test_the_ways_to_ask_for_gpus_and_memory(project, settings, flags):
    path = project.write("profile.yaml", {"nodes": 2, "gpus": 4, "cpus": 8, "memory_gb": 8} | settings)
    resources = resources_for(load_profile(str(path)), "decoder", True, {})
    script = Request(slurm=Slurm(), name="job", command=["python"], cwd="/", resources=resources).script()
    assert set(re.findall(r"^#SBATCH (--(?:gres|gpus|mem).*)$", script, re.MULTILINE)) == flags


@pytest.mark.parametrize(("text", "left"), [("NOT_SET", None), ("INVALID", 0), ("1:00", 60)])
def test_a_time_that_slurm_does_not_know_is_not_taken_for_no_limit(monkeypatch, text, left):
    monkeypatch.setattr(Slurm, "call", lambda *_: f"7|RUNNING|0|{text}|1000|lab|normal|main|None|a|b|\n")
    assert [(job.seconds_left, job.name) for job in squeue.jobs(Slurm())] == [(left, "a|b")]


def test_status_and_doctor_notice_what_a_purge_of_the_disk_took(tmp_path):
    lab = Lab(tmp_path)
    lab.sweep("Reader", 2)
    lab.sentlm("run", "sweep")
    next(lab.store.glob("artifacts/*/value")).unlink()
    next(path for path in lab.store.glob("results/*/*") if '"sum"' in path.read_text()).unlink()
    next(lab.store.glob("code/*/sentlm.zip")).unlink()
    assert any("frozen code is gone" in line for line in lab.status("sweep")["warnings"])
    said = " ".join(lab.sentlm("doctor", "sweep", status=1).stdout.split())
    assert "frozen code is gone" in said
    assert "those of 1 finished run have lost files" in said


FROM_MEMORY = """
import inspect, os, sys
sys.path.insert(0, sys.argv[1])
from sentlm.utils.archive_import import import_from_memory
import_from_memory(sys.argv[1])
os.remove(sys.argv[1])
from sentlm.sweep.worker import claim_loop
print(claim_loop.__file__.startswith(sys.argv[1]), "def must_end" in inspect.getsource(claim_loop))
"""


def test_frozen_bytecode_is_used_and_another_version_of_python_takes_the_source(tmp_path):
    lab = Lab(tmp_path)
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "cells:plain", "params": {"i": 0}}}})
    lab.sentlm("run", "sweep")
    [archive] = lab.store.glob("code/*/sentlm.zip")
    with zipfile.ZipFile(archive) as ours, zipfile.ZipFile(tmp_path / "other.zip", "w") as of_another_python:
        for name in ours.namelist():
            content = ours.read(name)
            of_another_python.writestr(name, b"\0\0" + content[2:] if name.endswith(".pyc") else content)
    program = "import sys; sys.path.insert(0, sys.argv[1]); from sentlm.utils import atomic; print(atomic.__file__)"
    for path, member in ((archive, "atomic.pyc"), (tmp_path / "other.zip", "atomic.py")):
        loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True)
        assert loaded.strip() == f"{path}/sentlm/utils/{member}"
    for path in (archive, tmp_path / "other.zip"):
        assert subprocess.check_output([sys.executable, "-c", FROM_MEMORY, path], text=True) == "True True\n"
