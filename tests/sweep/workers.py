"""Real workers, started one at a time by a test, which chooses their runs, their order and the name of their node."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache, partial

from sentlm.cluster.queue import Queue
from sentlm.sweep.state import run_batches, work_list
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.claim_loop import Worker
from sentlm.sweep.worker.supervisor import Host, Stop

HERE = os.path.dirname(__file__)


@cache
def _bytecode_folder():
    """Most of a short worker's time would go into compiling sentlm."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Launch:
    """One experiment of a stage in tests/sweep/hazards.py, in a `Lab`."""

    def __init__(self, lab, stage, grid, *, on_slurm=False, resources=None, **params):
        from sentlm.api.planning import load_profile, make_plan
        from sentlm.sweep.plan import sweep_file

        self.lab, self.store = lab, Store(lab.store)
        shutil.copy(f"{HERE}/hazards.py", lab.folder)
        target = stage if ":" in stage else f"hazards:{stage}"
        path = lab.write("sweep.yaml", {"experiments": {"e": {"stage": target, "grid": grid, "params": params}}})
        manifest = make_plan(sweep_file.load(str(path)), self.store, None, load_profile(None)).manifest
        blocks = [replace(block, resources=replace(block.resources, **resources or {})) for block in manifest.blocks]
        profile = replace(manifest.profile, backend="slurm" if on_slurm else "local")
        self.manifest = launches.save(self.store, replace(manifest, blocks=blocks, profile=profile))
        self.ids = self.manifest.blocks[0].ids

    def survey(self):
        return Surveyor(self.store).survey(self.manifest, partial(Queue, self.store), settle=True)

    def counts(self):
        return {name: count for name, count in self.survey().counts().items() if count and name != "total"}

    def batch(self, ids=None):
        """The number of a new batch of these runs, or of all that are ready."""
        state = self.survey()
        [batch] = run_batches.group(state, state.ready if ids is None else ids)
        if ids is not None:
            batch.units.sort(key=lambda unit: ids.index(unit[0]))
        return work_list.create(self.store, self.manifest, batch).number

    def start(self, batch=None, *, node="", **environment):
        command = [sys.executable, __file__, self.store.root, str(batch or self.batch()), node]
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _bytecode_folder()}
        return subprocess.Popen(
            command,
            cwd=self.lab.folder,
            env=os.environ | bytecode | {"NODE": node} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def work(self, batch=None, **options):
        """Run one worker to its end, and give its log."""
        with self.start(batch, **options) as worker:
            log, _ = worker.communicate()
        assert worker.returncode == 0, log
        return log

    def finish(self):
        for _ in range(5):
            if self.survey().ready:
                self.work()
        assert self.survey().settled

    def results(self):
        """Those of the experiment, in its order. None for a run that is not done."""
        return [results.read(self.store, run_id) for run_id in self.ids]

    def metrics(self):
        return [result and result["metrics"] for result in self.results()]


def _work(root, number, node):
    sys.path[0] = os.getcwd()
    store = Store(root)
    folder = run_batches.BatchFolder(store, "sweep", int(number))
    manifest, batch = work_list.outline(store, folder)
    host = Host(
        owner=Owner.me(),
        log=store.log("worker"),
        liveness=partial(Queue, store),
        rank_command=(),
        node=node,
        memory_gb=batch.resources.memory_gb,
    )
    Worker(store, manifest, folder, batch, host, Stop()).run(0)


if __name__ == "__main__":
    _work(*sys.argv[1:])
