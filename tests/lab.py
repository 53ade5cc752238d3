"""A project with the stages of tests/cells.py, and the questions that tests of faults ask of it."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from tests.support import ROOT, SENTLM, Project, wait_for


class Lab(Project):
    def __init__(self, folder, store=None):
        super().__init__(folder, store)
        shutil.copy(ROOT / "tests" / "cells.py", self.folder)

    def sweep(self, stage, count, name="sweep", start=0, **params):
        experiment = {"stage": f"cells:{stage}", "grid": {"i": {"range": [start, start + count]}}, "params": params}
        self.write(f"{name}.yaml", {"experiments": {"main": experiment}})

    def profile(self, name="profile", **settings):
        self.write(f"{name}.yaml", {"time_minutes": 30, "memory_gb": 0.5, "max_jobs": 2} | settings)

    def hold(self, *names):
        for name in names:
            self.write(f"hold-{name}", "")

    def release(self):
        for path in self.folder.glob("hold-*"):
            path.unlink()

    def calls(self):
        """How often each run was started."""
        path = self.folder / "calls"
        return Counter(line.split()[0] for line in path.read_text().splitlines()) if path.exists() else Counter()

    def started(self, *names, times=1):
        wait_for(lambda: all(self.calls()[str(name)] >= times for name in names), 200)

    def waiting(self, name):
        wait_for((self.folder / f"waiting-{name}").exists, 200)

    def assert_as_undisturbed(self, sweep="sweep"):
        """Every run is done, with the ids and metrics that a quiet local run gives, and nothing is left over."""
        status = self.status(sweep)
        assert status["done"] == status["total"], status
        quiet = Lab(self.folder / "undisturbed")
        shutil.copy(self.folder / f"{sweep}.yaml", quiet.folder)
        quiet.sentlm("run", sweep)
        assert self.results(sweep) == quiet.results(sweep) != []
        assert not [*self.store.glob("attempts/*/*[0-9]"), *self.store.glob("scratch/*")]


class ClusterLab(Lab):
    """A lab whose commands run as an ordinary user of the test cluster. Its folder must be one that they can reach."""

    fork_servers = None

    def __init__(self, folder, store=None, user="alice"):
        super().__init__(folder, store)
        self.user = user
        self.folder.chmod(0o777)
        self.profile()

    def as_user(self, *command, **options):
        cluster = {"CLUSTER_DIR": str(Path(os.environ["SLURM_CONF"]).parent)}
        return subprocess.Popen(
            [ROOT / "slurm" / "test-cluster.sh", "as", self.user, *map(str, command)],
            cwd=self.folder,
            env=os.environ | cluster | self.env,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def start(self, *arguments, **options):
        return self.as_user(*SENTLM, *arguments, **options)

    def launch(self, *more, sweep="sweep", **options):
        return self.sentlm("run", sweep, "--cluster", "profile", *more, **options)

    def said(self, *arguments, **options):
        """All that a command prints, without the line breaks of its layout."""
        done = self.sentlm(*arguments, **options)
        return " ".join(f"{done.stdout} {done.stderr}".split())

    def shim(self, command, body):
        """Put a wrapper around one of Slurm's commands. `$real` is the command itself."""
        self.write(f"bin/{command}", f"#!/bin/bash\nreal={shutil.which(command)}\n{body}\n").chmod(0o755)
        (self.folder / "bin").chmod(0o777)  # a wrapper may leave notes beside itself
        self.env["PATH"] = f"{self.folder / 'bin'}:{os.environ['PATH']}"

    def use_code_of(self, folder):
        """Until PYTHONPATH is taken from `env`, commands are those of another version of sentlm."""
        self.env["PYTHONPATH"] = str(shutil.copytree(folder, self.folder / "other-version", dirs_exist_ok=True))
        os.chmod(self.env["PYTHONPATH"], 0o755)
