"""What a job does on any backend: it starts from the launch's frozen code, and sets up its workers' processes."""

import os
import sys

from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import frozen_code, logs, thawed_code
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic
from sentlm.utils.processes import THREAD_VARIABLES

BROKEN = 1
"""The exit status of a job whose worker raised or was killed."""


def command(store: Store, manifest: Manifest, *arguments: object) -> list[str]:
    """The command that starts a launch's frozen code, with these arguments for `entry.main`."""
    archive = frozen_code.archive(store, manifest.code)
    return [manifest.python, str(archive), str(store.root), manifest.sweep, *map(str, arguments)]


def enter(store: Store, manifest: Manifest) -> None:
    """Give this process the folder and the code of the launch."""
    os.chdir(manifest.cwd if os.path.isdir(manifest.cwd) else store.root)
    thawed_code.thaw(store, manifest.code, manifest.modules)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def open_batch(store: Store, folder: BatchFolder) -> tuple[Manifest, Batch] | None:
    """The outline of a batch's launch, which this process enters, and the batch. None if it was given up."""
    batch = folder.load()
    manifest = WorkQueue(store, folder.sweep, batch.queue).outline() if batch else None
    if batch is None or manifest is None:
        logs.mark_job(0, {})
        logs.say("sentlm: this batch was given up before the job started")
        return None
    enter(store, manifest)
    return manifest, batch


def log_to(store: Store, name: str) -> None:
    """Send this process's output to a log of the store."""
    atomic.make_folder(store.logs)
    descriptor = os.open(store.log(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)
    atomic.share(store.log(name))


def set_threads(resources: Resources) -> None:
    """Give the numerical libraries of this worker's runs its share of the CPUs."""
    for name in THREAD_VARIABLES:
        os.environ[name] = str(max(1, resources.cpus // resources.workers_per_job))
