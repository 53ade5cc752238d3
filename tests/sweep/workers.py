"""Real workers, started one at a time by a test, which chooses their runs, their order and the name of their node."""

import contextlib
import importlib
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.sweep.state import run_order, work_queue
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.claim_loop import Worker
from sentlm.sweep.worker.supervisor import Host, Stop, Supervisor
from tests.fork_server import ForkServers

HERE = os.path.dirname(__file__)
_FORK_SERVERS = ForkServers(__name__)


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
        return Surveyor(self.store).settle(self.manifest, partial(JobLiveness, self.store))

    def counts(self):
        return {name: count for name, count in self.survey().counts().items() if count and name != "total"}

    def batch(self, ids=None):
        """The number of a new batch, whose queue now lists these runs, or all that are ready."""
        state = self.survey()
        [resources] = {repr(needed): needed for needed in map(state.ready.get, ids or state.ready)}.values()
        units = (
            run_order.in_units(self.manifest, ids) if ids else run_order.ordered_units(state, resources, state.ready)
        )
        batch = Batch(
            launch=self.manifest.number, queue=work_queue.name_for(self.manifest.number, resources), resources=resources
        )
        self.queue = WorkQueue(self.store, "sweep", batch.queue)
        self.queue.publish(self.manifest, units)
        return BatchFolder.create(self.store, "sweep", batch).number

    def _call(self, batch, node="", **environment):
        """The arguments of a worker, and its environment."""
        return [self.store.root, str(batch or self.batch()), node], os.environ | {"NODE": node} | environment

    def _start(self, arguments, environment):
        return subprocess.Popen(
            [sys.executable, "-m", __name__, *arguments],
            cwd=self.lab.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def start(self, batch=None, **options):
        return self._start(*self._call(batch, **options))

    def work(self, batch=None, **options):
        """Run one worker to its end, and give its log."""
        arguments, environment = self._call(batch, **options)
        if _FORK_SERVERS.can_run(environment):
            worker = _FORK_SERVERS.run(arguments, cwd=self.lab.folder, env=environment)
            log = worker.stdout + worker.stderr
        else:
            with self._start(arguments, environment) as worker:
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


def warm_up():
    importlib.import_module("sentlm.sweep.adapters.stage_class")


def main():
    root, number, node = sys.argv[1:]
    store = Store(root)
    folder = BatchFolder(store, "sweep", int(number))
    batch = folder.load()
    manifest = WorkQueue(store, "sweep", batch.queue).outline()
    host = Host(
        owner=Owner.me(),
        log=store.log("worker"),
        liveness=partial(JobLiveness, store),
        rank_command=(),
        node=node,
        memory_gb=batch.resources.memory_gb,
    )
    with contextlib.closing(Supervisor(store, host, Stop())) as supervisor:
        Worker(store, manifest, folder, batch.queue, batch.resources, supervisor).run()


if __name__ == "__main__":
    main()
