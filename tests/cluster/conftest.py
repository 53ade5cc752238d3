"""The real Slurm that slurm/test-cluster.sh starts. Tests never use any other cluster."""

import fcntl
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sentlm.cluster.slurm import squeue
from sentlm.cluster.slurm.commands import Slurm
from sentlm.sweep.store.paths import Store
from tests.lab import ClusterLab
from tests.support import ROOT, require, wait_for


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self._undo, self._projects = [], set()

    def call(self, *command, check=True):
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, cwd="/")
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def script(self, *arguments):
        return self.call("env", f"CLUSTER_DIR={self.folder}", ROOT / "slurm" / "test-cluster.sh", *arguments)

    def pid(self, daemon):
        return int((self.folder / "pid" / daemon).read_text())

    @property
    def port(self):
        return int(re.search(r"SlurmctldPort=(\d+)", (self.folder / "slurm.conf").read_text())[1])

    @property
    def version(self):
        return self.call("sinfo", "--version").split()[1][:5]

    def manage(self, *arguments):
        """sacctmgr, where the cluster's users exist."""
        return self.script("as", "root", "sacctmgr", "--immediate", *arguments)

    def partition(self, rules, *settings):
        """A new partition, bound by those rules of slurm/test-rules.lua that are named, joined by `-`."""
        name = f"{rules}-{secrets.randbelow(10**6)}"
        self.call("scontrol", "create", f"PartitionName={name}", "Nodes=ALL", "PreemptMode=OFF", *settings)
        self._undo.append(("scontrol", "delete", f"PartitionName={name}"))
        return name

    def qos(self, *settings):
        """A new QOS, which alice may use."""
        name = f"qos{secrets.randbelow(10**6)}"
        self.manage("add", "qos", name, *settings)
        self.manage("modify", "user", "alice", "set", f"qos+={name}")
        self._undo.append(("sacctmgr", "--immediate", "delete", "qos", name))
        known = ("scontrol", "show", "assoc_mgr", "flags=qos", f"qos={name}")
        wait_for(lambda: f"QOS={name}" in self.call(*known), every=0.2)
        return name

    def tidy(self, project):
        """Cancel the jobs of this project and of any that was asked after, and remove new partitions and QOS."""
        left = [job for each in {project, *self._projects} for job in (*self.jobs(each), *self.watchdogs(each))]
        if left:
            self.call("scancel", *sorted({job.array for job in left}, key=int, reverse=True), check=False)
            wait_for(lambda: not any(self.jobs(each) for each in list(self._projects)), every=0.5)
        for command in self._undo:
            self.call(*command, check=False)

    def _every_job(self, project):
        self._projects.add(project)
        store, queued = Store(project.store), squeue.jobs(Slurm())
        ids = {job.id for sweep in store.sweeps.glob("*") for job in squeue.of_sweep(store, sweep.name, queued)}
        return [job for job in queued if job.id in ids]

    def jobs(self, project):
        """The jobs of the project's sweeps, but for their watchdogs."""
        return [job for job in self._every_job(project) if not job.name.endswith("watchdog")]

    def watchdogs(self, project):
        return [job for job in self._every_job(project) if job.name.endswith("watchdog")]

    def followers(self, project):
        return [job for job in self.jobs(project) if job.name.endswith(".next")]

    def fields(self, job_id):
        """What `scontrol show job` says."""
        return dict(re.findall(r"(\S+?)=(\S*)", self.call("scontrol", "show", "job", job_id)))

    def workers(self, project):
        return [job for job in self.jobs(project) if job.state == "RUNNING" and job.name[-1].isdigit()]

    def drain(self, project, seconds=240):
        """Wait, without helping, until the project has no job left."""
        wait_for(lambda: not self.jobs(project), seconds, every=0.5)

    def finish(self, project, seconds=240):
        """Wait, without helping, until not even a watchdog is left."""
        wait_for(lambda: not self._every_job(project), seconds, every=0.5)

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
def open_folder():
    """A temporary folder that the cluster's users can reach, as they cannot reach pytest's."""
    folder = Path(tempfile.mkdtemp(prefix="sentlm-lab-"))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def lab(open_folder):
    return ClusterLab(open_folder)


@pytest.fixture
def own_slurm(monkeypatch, open_folder):
    """Starts a cluster for this test alone, to configure or to break."""
    shared = _running_cluster()
    started = []

    def start(*lines, accounting=False, beside=None):
        cluster = Cluster(Path(tempfile.mkdtemp(prefix="sentlm-slurm-")))  # short: it holds sockets
        cluster.folder.chmod(0o755)
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        monkeypatch.setenv("CLUSTER_PORT", str(shared.port + 100 + 10 * worker))
        monkeypatch.setenv("CLUSTER_ACCOUNTING", str(int(accounting)))
        monkeypatch.setenv("CLUSTER_EXTRA", "\n".join(lines))
        monkeypatch.setenv("CLUSTER_SLURM", (shared.folder / "version").read_text().strip())
        monkeypatch.setenv("CLUSTER_BESIDE", str(beside.folder) if beside else "")
        if not beside:
            monkeypatch.setenv("SLURM_CONF", str(cluster.folder / "slurm.conf"))
        started.append(cluster)
        cluster.script("start")
        return cluster

    yield start
    for cluster in started:
        cluster.script("stop")
        shutil.rmtree(cluster.folder)


@pytest.fixture
def slurm(lab):
    """The test cluster. Jobs that `lab` leaves behind are cancelled."""
    cluster = _running_cluster()
    yield cluster
    cluster.tidy(lab)


@pytest.fixture
def preempting_alone():
    """Keeps tests that preempt from running side by side, since `Cluster.preempt` hits every scavenge job of a node."""
    with (_running_cluster().folder / "slurm.conf").open() as shared_file:
        fcntl.flock(shared_file, fcntl.LOCK_EX)
        yield
