"""Finds the nodes on which a launch's work keeps failing, and keeps what workers say of a GPU that they cannot use.

The evidence is a folder of marks, named `KIND@NODE@...`, since a run's own record of failures goes once it is done.
A success on a node removes the marks of the runs and jobs that failed there, so those that stand are failures in a row.
"""

import contextlib
import socket
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import Ending
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from sentlm.utils.wording import counted

FAILURES_IN_A_ROW = 3
"""Different runs. A node with fewer is never blamed."""
_NODES_THAT_SHOW_A_BUG = 3
"""A run that fails on this many nodes is itself at fault, whatever else fails there."""
_MOST_MARKS = 20
_MAY_BE_THE_NODE = ("exception", "crash", "lost", "run_time")


@dataclass(frozen=True)
class BadNode:
    reason: str
    others_succeed: bool
    """Whether another node has been seen to do the work. If not, this one is only avoided."""
    spares_retries: bool = False
    """Whether what failed there is taken to be the node's fault, and is tried again elsewhere."""
    failed_runs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BadDeviceNote:
    node: str
    gpus: str
    """The worker's CUDA_VISIBLE_DEVICES."""
    job: str
    message: str
    shared: bool = False
    """Whether the job had several workers. A GPU in exclusive mode serves one of them well."""

    def __str__(self) -> str:
        which = f"GPU {self.gpus}" if self.gpus else "a GPU"
        return f"job {self.job} could not use {which} on {self.node}: {self.message}"


class _Marks:
    """The names in a launch's folder of marks, by kind and node."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.folder = store.nodes(manifest.sweep, manifest.number)
        self.worked: dict[str, set[str]] = defaultdict(set)
        """The places of the blocks of which each node has finished a run."""
        self.runs: dict[str, list[tuple[str, str]]] = defaultdict(list)
        """The block's place and the id of each run that failed."""
        self.jobs: dict[str, list[str]] = defaultdict(list)
        self.devices: dict[str, list[str]] = defaultdict(list)
        for name in sorted(atomic.names(self.folder)):
            match name.split("@"):
                case ["worked", node, block]:
                    self.worked[node].add(block)
                case ["run", node, block, run_id]:
                    self.runs[node].append((block, run_id))
                case ["job", node, job]:
                    self.jobs[node].append(job)
                case ["device", node, job]:
                    self.devices[node].append(job)

    def reason(self, *parts: str) -> str:
        return str(atomic.read_json(self.folder / "@".join(parts)) or "an unknown error")

    def device_notes(self, node: str) -> list[BadDeviceNote]:
        stored = (atomic.read_json(self.folder / f"device@{node}@{job}") for job in self.devices.get(node, ()))
        return [BadDeviceNote(**each) for each in stored if each]

    def keeps_failing(self, node: str) -> bool:
        return len(self.runs.get(node, ())) >= FAILURES_IN_A_ROW

    def better_at(self, block: str, than: str) -> set[str]:
        """The nodes that do a block's runs better than one that keeps failing."""
        able = {node for node, blocks in self.worked.items() if block in blocks and node != than}
        if block not in self.worked.get(than, ()):
            return able
        return {node for node in able if not self.keeps_failing(node)}


def _mark(path: Path, value: object) -> None:
    """Marks only help. A run must not fail for want of one."""
    with contextlib.suppress(OSError):
        atomic.write_json(path, value)


def _by_its_runs(store: Store, marks: _Marks, node: str) -> BadNode | None:
    """A run that also fails on a better node has a fault of its own, and is no evidence against this one."""
    blamed = []
    for block, run_id in marks.runs[node][:_MOST_MARKS]:
        better = marks.better_at(block, than=node)
        if not better:
            continue
        records = [each.record for each in attempts.history(store, run_id) if each.record]
        failed_on = {each.get("node") for each in records if each["cause"] in _MAY_BE_THE_NODE}
        if better.isdisjoint(failed_on) and len(failed_on) < _NODES_THAT_SHOW_A_BUG:
            blamed.append((block, run_id))
    if len(blamed) < FAILURES_IN_A_ROW:
        return None
    reason = f"{counted(len(blamed), 'run')} in a row failed there: {marks.reason('run', node, *blamed[0])}"
    failed_runs = tuple(run_id for _, run_id in blamed)
    return BadNode(reason, others_succeed=True, spares_retries=True, failed_runs=failed_runs)


def bad_nodes(store: Store, manifest: Manifest) -> dict[str, BadNode]:
    """The nodes that this launch's later jobs should stay away from."""
    if manifest.profile.backend != "slurm":
        return {}
    marks = _Marks(store, manifest)
    found = {}
    for node in list(marks.devices):
        notes = [note for note in marks.device_notes(node) if not (note.shared and node in marks.worked)]
        if notes:
            others_succeed = any(other != node for other in marks.worked)
            found[node] = BadNode(f"its GPU cannot be used: {notes[0].message}", others_succeed)
    for node, jobs in marks.jobs.items():
        others_succeed = any(other not in marks.jobs for other in marks.worked)
        reason = f"{counted(len(jobs), 'job')} died there: {marks.reason('job', node, jobs[0])}"
        found[node] = BadNode(reason, others_succeed, spares_retries=others_succeed)
    for node in list(marks.runs):
        if marks.keeps_failing(node) and (bad := _by_its_runs(store, marks, node)):
            found[node] = bad
    return dict(sorted(found.items()))


def at_fault(bad: dict[str, BadNode]) -> set[str]:
    """The nodes on which a failure costs a run no retry."""
    return {node for node, each in bad.items() if each.spares_retries}


def halted_blocks(store: Store, manifest: Manifest, faulty_nodes: Collection[str]) -> dict[Block, str]:
    """The experiments that were stopped early, with the reason, unless a bad node's failures stopped them."""
    found = {}
    present = set(atomic.names(store.launches(manifest.sweep)))
    for place, block in enumerate(manifest.blocks):
        path = store.halted(manifest.sweep, manifest.number, place)
        mark = atomic.read_json(path) if path.name in present else None
        if mark and mark.get("node") not in faulty_nodes:
            found[block] = mark["reason"]
    return found


def bad_devices(store: Store, manifest: Manifest) -> list[BadDeviceNote]:
    marks = _Marks(store, manifest)
    return [note for node in list(marks.devices) for note in marks.device_notes(node)]


def note_bad_device(store: Store, manifest: Manifest, note: BadDeviceNote) -> None:
    _mark(store.nodes(manifest.sweep, manifest.number) / f"device@{note.node}@{note.job}", asdict(note))


def forget_devices_here(store: Store, manifest: Manifest) -> None:
    """For a local launch that is resumed, and so tries this machine's GPUs anew."""
    marks, node = _Marks(store, manifest), socket.gethostname()
    for job in marks.devices[node]:
        atomic.remove(marks.folder / f"device@{node}@{job}")


def note_dead_job(store: Store, manifest: Manifest, node: str, job: str, reason: str) -> None:
    """For a job that died before its worker started."""
    _mark(store.nodes(manifest.sweep, manifest.number) / f"job@{node}@{job}", reason)


def note_failed_run(store: Store, manifest: Manifest, block: Block, run_id: str, record: Ending) -> None:
    if record.get("node") and record["cause"] in _MAY_BE_THE_NODE:
        name = f"run@{record['node']}@{manifest.blocks.index(block)}@{run_id}"
        _mark(store.nodes(manifest.sweep, manifest.number) / name, record["summary"])


class OwnNode:
    """What one worker tells of its node, and what it knows of all. Without a node's name it does nothing."""

    def __init__(self, store: Store, manifest: Manifest, node: str) -> None:
        self._store, self._manifest, self._node = store, manifest, node
        self._worked: set[Block] = set()
        self._failures = 0
        self._bad: dict[str, BadNode] = {}
        self.faulty_nodes: set[str] = set()

    def refresh(self) -> None:
        if self._node:
            self._bad = bad_nodes(self._store, self._manifest)
            self.faulty_nodes = at_fault(self._bad)

    def failed(self, block: Block, run_id: str, record: Ending) -> None:
        if record["cause"] in _MAY_BE_THE_NODE:
            self._failures += 1
        if self._failures <= _MOST_MARKS:
            note_failed_run(self._store, self._manifest, block, run_id, record)

    def succeeded(self, block: Block) -> None:
        nothing_to_tell = block in self._worked and not self._failures and self._node not in self.faulty_nodes
        if not self._node or nothing_to_tell:
            return
        self._worked.add(block)
        self._failures = 0
        with contextlib.suppress(OSError):
            marks, node = _Marks(self._store, self._manifest), self._node
            for place, run_id in marks.runs[node]:
                atomic.remove(marks.folder / f"run@{node}@{place}@{run_id}")
            for job in marks.jobs[node]:
                atomic.remove(marks.folder / f"job@{node}@{job}")
            place = str(self._manifest.blocks.index(block))
            if place not in marks.worked[node]:
                _mark(marks.folder / f"worked@{node}@{place}", True)
        self.refresh()

    def proven_bad(self) -> str | None:
        """Why this node is bad, once runs that failed on it have succeeded elsewhere.

        Until then its worker goes on, since it may only have met a bad corner of the grid.
        """
        bad = self._bad.get(self._node)
        if bad and sum(atomic.exists(self._store.result(run_id)) for run_id in bad.failed_runs) >= 2:
            return bad.reason
        return None
