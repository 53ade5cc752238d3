"""The private names of submitit that sentlm relies on."""

import inspect

import pytest
import submitit

from sentlm.cluster.slurm import submitit_adapter as adapter


def test_the_private_methods_are_still_there():
    assert {
        name: [each for each in inspect.signature(getattr(submitit.SlurmExecutor, name)).parameters if each != "self"]
        for name in (*adapter.OVERRIDDEN, *adapter.CALLED)
    } == {
        "_make_submission_command": ["submission_file_path"],
        "_get_job_id_from_submission_command": ["string"],
        "_make_submission_file_text": ["command", "uid"],
        "_submit_command": ["command"],
    }


def test_submitit_still_calls_what_is_overridden(tmp_path):
    parameters, printed = {"partition": "main", "use_srun": False}, []

    def job_id(text):
        printed.append(text)
        return "77"

    assert adapter.submit(parameters, "echo hello", tmp_path, lambda script: ["cat", str(script)], job_id) == "77"
    for text in (printed[0], adapter.script(parameters, "echo hello")):
        assert {"#SBATCH --partition=main", "echo hello"} <= set(text.splitlines())


def test_a_refusal_brings_both_streams(tmp_path, capfd):
    with pytest.raises(adapter.SbatchFailed, match=r"^out\nerr$"):
        adapter.submit({}, "true", tmp_path, lambda script: ["sh", "-c", "echo out; echo err >&2; exit 1"], str)
    assert capfd.readouterr() == ("", "")
