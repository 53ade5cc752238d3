"""Fixtures for every test. A test skips, with the reason, without a program that it needs; in CI it fails instead."""

import compileall
import gc
import os
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.fork_server import ForkServers
from tests.support import ROOT, Project, catalogue_with, require

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["SENTLM_OFFLINE"] = "1"
for name in ("SENTLM_STORE", "SENTLM_DATA"):
    os.environ.pop(name, None)

# Under nohup or in a shell's background these are ignored, and so they would be in the processes that tests stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Hundreds of tests start the command. Where PYTHONDONTWRITEBYTECODE is set, each would compile it again.
compileall.compile_dir(ROOT / "sentlm", quiet=2)
Project.fork_servers = ForkServers("tests.forked_command")

# With torch and transformers loaded, a full collection of garbage takes a third of a second.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets. Their licences keep them out of the repository, so even CI may lack them."""
    if named := os.environ.get("SENTLM_TEST_DATA"):
        return Path(named).resolve(strict=True)
    if not (folder := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("needs the real datasets: set SENTLM_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with release 0.2, from git history. With it as PYTHONPATH, `python -m sentlm` is that release."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", "223c89c", "sentlm", "sweeps", "slurm"], cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, "needs the git history back to release 0.2")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder / "sentlm", quiet=2)
    return folder


@pytest.fixture
def catalogue(tmp_path):
    return catalogue_with(tmp_path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
