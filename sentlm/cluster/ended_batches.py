"""What follows when no job of a batch is left: a node may be noted as bad, and the launch may be closed."""

import re
from pathlib import Path

from sentlm.cluster import queue
from sentlm.cluster.chain import last_words
from sentlm.cluster.chain_notes import ChainNotes
from sentlm.cluster.sbatch import SCRIPT_MARK
from sentlm.sweep.state import nodes, run_batches
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import State
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_SCRIPT_START = re.compile(rf"^{SCRIPT_MARK}(\S+)$", re.MULTILINE)


def _note_dead_jobs(store: Store, manifest: Manifest, array: str, written: list[Path], jobs: int) -> set[str]:
    """Note the jobs that died before their worker started. Returns the nodes of all the array's jobs."""
    started_on: set[str] = set()
    died: dict[str, str] = {}
    accounted_for = set()
    for path in written:
        facts, text = logs.of_start(path)  # from the last mark of a worker on, so a script's mark in it is later
        starts = _SCRIPT_START.findall(text)
        ended_by_slurm = queue.ending_in(text)
        if node := facts.get("node"):
            started_on.add(node)
        if starts and not ended_by_slurm:
            died[path.stem] = starts[-1]
        if facts or starts or ended_by_slurm:
            accounted_for.add(path.stem)
    if len(accounted_for) < jobs:  # the others were cancelled as they waited, or their script never ran
        died |= {job: node for job, node in queue.failed_on(array).items() if job not in accounted_for}
    for job, node in died.items():
        if node not in started_on:
            nodes.note_dead_job(store, manifest, node, job, _cause_of_death(store, job))
    return started_on | set(died.values())


def _cause_of_death(store: Store, job: str) -> str:
    said = logs.last_line(store.log(job))
    if not said:
        return "it left no log, as if the node could not reach the store"
    return "it printed nothing" if said.startswith(SCRIPT_MARK) else said[:300]


def _previous_did_no_work(store: Store, sweep: str, launch: int) -> bool:
    for number in reversed(run_batches.numbers(store, sweep)):
        ended = atomic.read_json(BatchFolder(store, sweep, number).ended)
        if ended and ended["launch"] == launch:
            return bool(ended["barren"])
    return False


def _is_excused(store: Store, manifest: Manifest, used: set[str], notes: ChainNotes) -> bool:
    """Whether the array met only bad nodes while others work. Each node excuses one array, so that the chain ends."""
    bad = {node for node, each in nodes.bad_nodes(store, manifest).items() if each.others_succeed}
    new = used - set(notes.excused_nodes)
    if not new or not used <= bad:
        return False
    notes.excused_nodes += sorted(new)
    return True


def end_batch(store: Store, folder: BatchFolder, batch: RunBatch, state: State | None, notes: ChainNotes) -> None:
    """Close the launch if the array was cancelled, or was the second in a row to do nothing."""
    sweep, array = folder.sweep, folder.job
    if state is None or array is None:
        folder.end()
        return
    written = sorted(path for path in store.logs.glob(f"{array}[_.]*log") if path.name.count(".") == 1)
    used = _note_dead_jobs(store, state.manifest, array, written, batch.jobs)
    listed = batch.runs()
    left = listed & state.ready.keys()
    tried_none = batch.untouched(state) >= listed and not atomic.exists(folder.tried)
    no_work = bool(left) and (tried_none or not atomic.exists(folder.worked))
    if left and written and all(queue.was_cancelled(logs.of_start(path)[1]) for path in written):
        launches.close(store, sweep, batch.launch, "cancelled", f"job {array} was cancelled")
    elif no_work and _is_excused(store, state.manifest, used, notes):
        no_work = False
    elif no_work and _previous_did_no_work(store, sweep, batch.launch):
        said = last_words(store, written[0].stem if written else array)
        launches.close(store, sweep, batch.launch, "barren", f"job {array} did no work. {said}")
    folder.end(did_no_work=no_work, launch=batch.launch)
