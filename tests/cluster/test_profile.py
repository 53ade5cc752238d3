"""Profiles, and the resources that they give each stage."""

import pytest

from sentlm import shipped
from sentlm.api.planning import load_profile
from sentlm.cluster import slurm_commands
from sentlm.cluster.profile import follower_resources, resources_for
from sentlm.errors import InputError
from sentlm.stages import BUILT_IN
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
        ("deepspeed: zero9", "Did you mean 'zero"),
        ("{gpus: 2, processes: 4}", "more GPUs than the profile has"),
        ("{nodes: 2, processes: 3}", "multiple of `nodes`"),
    ],
)
def test_bad_profile(project, text, said):
    with pytest.raises(InputError, match=said):
        resources_for(load_profile(str(project.write("profile.yaml", text))), "decoder", True, {})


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
    assert slurm_commands.seconds(text) == seconds
