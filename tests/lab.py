"""A project with the stages of tests/cells.py, and the questions that tests of faults ask of it."""

import shutil
from collections import Counter

from tests.support import ROOT, Project, wait_for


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
