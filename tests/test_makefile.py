"""The Makefile's rules, with scripts that only note their calls in the place of pip, pytest and Python."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, require

TOOL = """#!/bin/sh
echo "${0##*/} $*" >>calls
[ "$1" != list ] || printf 'numpy==2\\nnvidia-nccl-cu13==2\\ntorch==2\\n'
[ ! -e "${0##*/}-fails" ]
"""


@pytest.fixture
def make(tmp_path):
    """Runs make, and gives its status and the calls that it made."""
    require(shutil.which("make"), "needs make")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pip", "pytest", "python"):
        (tmp_path / ".venv/bin" / name).write_text(TOOL)
        (tmp_path / ".venv/bin" / name).chmod(0o755)

    def make(*arguments):
        (tmp_path / "calls").write_text("")
        command = ["env", "-u", "MAKEFLAGS", "-u", "TORCH_INDEX", "make", *arguments]
        status = subprocess.run(command, cwd=tmp_path, capture_output=True).returncode
        return status, (tmp_path / "calls").read_text().splitlines()

    return make


@pytest.mark.parametrize("failing", ["pytest", "python", "nothing"])
def test_the_gpu_benchmarks_run_after_a_failed_test_and_make_still_fails(make, tmp_path, failing):
    (tmp_path / f"{failing}-fails").touch()
    status, calls = make("gpu")
    assert calls[-2].startswith("pytest -m gpu") and calls[-1] == "python -m benchmarks gpu embedding_gpu"
    assert bool(status) == (failing != "nothing")


def test_another_index_replaces_the_installed_torch_and_is_kept(make, tmp_path):
    assert not any("uninstall" in call for call in make()[1])
    status, calls = make("TORCH_INDEX=file:///cu126")
    assert status == 0 and calls[1] == "pip uninstall --quiet --yes torch nvidia-nccl-cu13"
    assert calls[2].endswith("--index-url file:///cu126 torch")
    assert make("TORCH_INDEX=file:///cu126") == make() == (0, [])
    (tmp_path / ".venv/core").unlink()  # as when the pinned versions change
    assert make()[1][0].endswith("--index-url file:///cu126 torch")
    assert "pip install --quiet --constraint constraints.txt torch" in make("TORCH_INDEX=")[1]
