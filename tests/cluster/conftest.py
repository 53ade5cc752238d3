"""The real Slurm that slurm/test-cluster.sh starts. Tests never use any other cluster."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sentlm.cluster import queue
from sentlm.cluster.sbatch import prefix
from sentlm.sweep.store.paths import Store
from tests.support import ROOT, require, wait_for


class Cluster:
    def __init__(self, folder):
        self.folder = folder

    def call(self, *command, check=True):
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, cwd="/")
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def script(self, *arguments):
        return self.call("env", f"CLUSTER_DIR={self.folder}", ROOT / "slurm" / "test-cluster.sh", *arguments)

    def pid(self, daemon):
        return int((self.folder / "pid" / daemon).read_text())

    def jobs(self, project):
        """The jobs of the project's sweeps, followers included."""
        store = Store(project.store)
        names = tuple(prefix(store, sweep.name) for sweep in store.sweeps.glob("*"))
        return [job for job in queue.of_users(()) if job.name.startswith(names)]

    def workers(self, project):
        return [job for job in self.jobs(project) if job.state == "RUNNING" and job.name[-1].isdigit()]

    def drain(self, project, seconds=240):
        """Wait, without helping, until the project has no job left."""
        wait_for(lambda: not self.jobs(project), seconds, every=0.5)

    def preempt(self, job_id):
        """Take a scavenge job's nodes, for a moment, with a job of the higher partition."""
        nodes = self.call("squeue", "-h", "-j", job_id, "-o", "%N").strip()
        self.call("sbatch", "-p", "main", "-w", nodes, "--exclusive", "--mem=100", "-o", "/dev/null", "--wrap", "true")


def _running_cluster():
    conf = Path(os.environ.get("SLURM_CONF", "/nowhere"))
    ours = shutil.which("sbatch") and conf.is_file() and "ClusterName=sentlm\n" in conf.read_text()
    require(ours, 'needs the test cluster: eval "$(slurm/test-cluster.sh start)"')
    return Cluster(conf.parent)


@pytest.fixture
def own_slurm(monkeypatch):
    """Starts a cluster for this test alone, to configure or to break."""
    _running_cluster()
    started = []

    def start(*lines, accounting=False):
        cluster = Cluster(Path(tempfile.mkdtemp(prefix="sentlm-slurm-")))  # short: it holds sockets
        cluster.folder.chmod(0o755)
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        monkeypatch.setenv("CLUSTER_PORT", str(16900 + 10 * worker))
        monkeypatch.setenv("CLUSTER_ACCOUNTING", str(int(accounting)))
        monkeypatch.setenv("CLUSTER_EXTRA", "\n".join(lines))
        monkeypatch.setenv("SLURM_CONF", str(cluster.folder / "slurm.conf"))
        started.append(cluster)
        cluster.script("start")
        return cluster

    yield start
    for cluster in started:
        cluster.script("stop")
        shutil.rmtree(cluster.folder)


@pytest.fixture
def slurm(project):
    """The test cluster. Jobs that `project` leaves behind are cancelled."""
    cluster = _running_cluster()
    yield cluster
    if arrays := {job.array for job in cluster.jobs(project)}:
        cluster.call("scancel", *sorted(arrays, key=int, reverse=True), check=False)
