"""A launch's health: which nodes and GPUs to avoid, which experiments to stop, and whether its jobs do any work.

`judge` is a pure function of the launch's outcomes, which `outcomes.py` keeps in the store. So workers, the
reconciling step and `status` all come to the same verdict.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sentlm.utils.wording import counted

FAILURES_IN_A_ROW = 3
"""The different runs that must fail on a node before it is blamed."""
MOST_FAILURES_KEPT = 20
"""Of those that fail in a row under one worker."""
SAMPLE_AFTER_FAILURES = 5
"""When so many runs of an experiment have failed and none has succeeded, all workers draw its runs at random. So one
bad corner of a grid does not stop the rest."""
_DRAWS_TO_STOP = (45, 200)
"""The least and the most of those that must fail before it is stopped. Between them it is two for each worker, since
runs that fail end sooner than the good ones that other workers are at."""
_PASSING_SECONDS = 900
"""How long a node is avoided after jobs died there once."""
_NODES_THAT_SHOW_A_BUG = 3
"""A run that fails on this many nodes is itself at fault, whatever else fails there."""
_TRIES_WITHOUT_A_GPU = 3

Kind = Literal["worked", "failed", "died", "device", "run-lost", "draw-lost", "gave-up", "idle", "excused"]
"""
- `worked`: the node has finished a run of the block.
- `failed`: the run `subject` failed on the node, for a cause that may be the node's.
- `died`: the job `subject` died on the node before its worker started.
- `device`: the job `subject` could not use its GPU.
- `run-lost`: a run of a block with no success has failed for good on the node. `subject` is the run and its worker.
- `draw-lost`: the same, of a run that was drawn at random.
- `gave-up`: so many were lost that a worker on the node stopped the block. Without a node, there is no other to try.
- `idle`: the batch `subject` ended without doing any work.
- `excused`: the node's being bad has once explained why a batch did no work.

A success removes the `failed` and `died` of its node, and a batch that worked removes every `idle`. So those that stand
are failures in a row.
"""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One fact about how a launch's work went in some place."""

    kind: Kind
    node: str = ""
    """The scheduler's name for the machine. Empty in a local launch, which has no other machine to turn to."""
    block: int = -1
    """An index in the manifest's `blocks`."""
    subject: str = ""
    message: str = ""
    failed_on: tuple[str, ...] = ()
    """For `failed`: every node on which that run has failed."""
    host: str = ""
    gpus: str = ""
    """For `device`: the worker's CUDA_VISIBLE_DEVICES."""
    shared: bool = False
    """For `device`: whether other workers may have had the same GPU. One in exclusive mode serves one of them well."""
    queue: str = ""
    """For `device`: the work queue that the worker served."""
    age: float = 0.0
    """For `died`: the seconds since it was put on record."""


@dataclass(frozen=True)
class BadNode:
    """A node that the launch's later jobs stay away from."""

    reason: str
    others_succeed: bool
    """Whether another node has been seen to do the work. If not, this one is only avoided."""
    is_at_fault: bool = False
    """Whether a run that failed there uses up no retry, and is tried again elsewhere."""
    failed_runs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Health:
    """The verdict on a launch's outcomes."""

    bad_nodes: dict[str, BadNode] = field(default_factory=dict)
    faulty_nodes: frozenset[str] = frozenset()
    """Those of the bad nodes that are at fault."""
    gpu_faults: Sequence[Outcome] = ()
    stopped_blocks: dict[int, str] = field(default_factory=dict)
    """The reason for each, by its index."""
    working_blocks: frozenset[int] = frozenset()
    """Those of which a run has succeeded. They are never stopped."""
    failing_blocks: frozenset[int] = frozenset()
    """Those whose runs are to be drawn at random."""
    hopeless_blocks: frozenset[int] = frozenset()
    """Those of which enough draws have failed to give them up."""
    failed_only_on: dict[int, str] = field(default_factory=dict)
    """For each failing block whose failures were all on one node, that node."""
    suspect_nodes: dict[int, str] = field(default_factory=dict)
    """Those of these blocks that were given up. They go on elsewhere, and are stopped only if they fail there too."""
    idle_batches: int = 0
    """How many batches in a row have ended without doing any work."""
    excused_nodes: frozenset[str] = frozenset()

    def workers_on_gpu(self, host: str, gpu: str) -> float:
        """The most workers that one GPU of a machine may be given at once."""
        faults = [fault for fault in self.gpu_faults if fault.host == host and gpu in fault.gpus.split(",")]
        return min((1 if fault.shared else 0 for fault in faults), default=math.inf)

    def lacks_a_gpu(self, host: str, queue: str) -> bool:
        """Whether a queue's runs need a GPU, and its workers, which were given none by name, keep finding none."""
        tries = sum((fault.host, fault.queue, fault.gpus) == (host, queue, "") for fault in self.gpu_faults)
        return tries >= _TRIES_WITHOUT_A_GPU

    def excuses(self, nodes: Collection[str], jobs: Collection[str]) -> bool:
        """Whether bad hardware explains why the jobs of a batch did no work, so that other jobs may do better.

        A node excuses one batch only, and a local GPU that failed gets fewer workers, so a launch always ends.
        """
        if not nodes:
            return any(fault.subject in jobs for fault in self.gpu_faults)
        all_are_bad = all(node in self.bad_nodes and self.bad_nodes[node].others_succeed for node in nodes)
        return all_are_bad and not self.excused_nodes.issuperset(nodes)


def describe_gpu_fault(fault: Outcome) -> str:
    """A sentence about a `device` outcome, without its full stop."""
    which = f"GPU {fault.gpus}" if fault.gpus else "a GPU"
    return f"job {fault.subject} could not use {which} on {fault.node or fault.host}: {fault.message}".rstrip(".")


class _Nodes:
    """The outcomes on nodes, by kind and node."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.on: dict[Kind, dict[str, list[Outcome]]] = defaultdict(dict)
        for outcome in outcomes:
            if outcome.node:
                self.on[outcome.kind].setdefault(outcome.node, []).append(outcome)
        self.finished_blocks = {node: {fact.block for fact in facts} for node, facts in self.on["worked"].items()}

    def keeps_failing(self, node: str) -> bool:
        return len(self.on["failed"].get(node, ())) >= FAILURES_IN_A_ROW

    def better_than(self, failure: Outcome) -> set[str]:
        """The nodes that do the runs of a failure's block better than its own node does."""
        able = {node for node, blocks in self.finished_blocks.items() if failure.block in blocks}
        if failure.node not in able:
            return able
        return {node for node in able - {failure.node} if not self.keeps_failing(node)}

    def suspect_failures(self, node: str) -> list[Outcome]:
        if not self.keeps_failing(node):
            return []
        return [failure for failure in self.on["failed"][node][:MOST_FAILURES_KEPT] if self.better_than(failure)]


def suspect_failures(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The `failed` outcomes that may count against their node. `judge` reads the details of no others."""
    nodes = _Nodes(outcomes)
    return [failure for node in nodes.on["failed"] for failure in nodes.suspect_failures(node)]


def _blamed_for_its_runs(nodes: _Nodes, node: str) -> BadNode | None:
    """A run that also fails on a better node has a fault of its own, and is no evidence against this one."""
    blamed = [
        failure
        for failure in nodes.suspect_failures(node)
        if nodes.better_than(failure).isdisjoint(failure.failed_on) and len(failure.failed_on) < _NODES_THAT_SHOW_A_BUG
    ]
    if len(blamed) < FAILURES_IN_A_ROW:
        return None
    reason = f"{counted(len(blamed), 'run')} in a row failed there: {blamed[0].message}"
    failed_runs = tuple(failure.subject for failure in blamed)
    return BadNode(reason, others_succeed=True, is_at_fault=True, failed_runs=failed_runs)


def _was_passing(nodes: _Nodes, node: str, *, others_succeed: bool) -> bool:
    """Whether a node on which jobs died deserves another try. It has none if jobs of a second array have died there.

    The same last words on several nodes mean an outage of the site, which is over once a later job has done a run.
    """
    deaths = nodes.on["died"][node]
    if len({death.subject.partition("_")[0] for death in deaths}) > 1:
        return False
    elsewhere = {death.message for other, theirs in nodes.on["died"].items() if other != node for death in theirs}
    return min(death.age for death in deaths) > _PASSING_SECONDS or (others_succeed and deaths[0].message in elsewhere)


def _bad_nodes(outcomes: Iterable[Outcome]) -> dict[str, BadNode]:
    nodes = _Nodes(outcomes)
    working = nodes.finished_blocks.keys()
    bad = {}
    for node, faults in nodes.on["device"].items():
        unexplained = [fault for fault in faults if not (fault.shared and node in working)]
        if unexplained:
            bad[node] = BadNode(f"its GPU cannot be used: {unexplained[0].message}", bool(working - {node}))
    for node, deaths in nodes.on["died"].items():
        others_succeed = bool(working - nodes.on["died"].keys())
        if _was_passing(nodes, node, others_succeed=others_succeed):
            continue
        reason = f"{counted(len(deaths), 'job')} died there: {deaths[0].message}"
        bad[node] = BadNode(reason, others_succeed, is_at_fault=others_succeed)
    for node in nodes.on["failed"]:
        if verdict := _blamed_for_its_runs(nodes, node):
            bad[node] = verdict
    return dict(sorted(bad.items()))


def _is_hopeless(lost: Sequence[Outcome]) -> bool:
    least, most = _DRAWS_TO_STOP
    workers = len({outcome.subject.partition(" ")[2] for outcome in lost})
    return sum(outcome.kind == "draw-lost" for outcome in lost) >= min(max(2 * workers, least), most)


def judge(outcomes: Sequence[Outcome]) -> Health:
    """The health of a launch with these outcomes. An experiment that was stopped goes on once a run of it succeeds."""
    bad_nodes = _bad_nodes(outcomes)
    faulty_nodes = frozenset(node for node, verdict in bad_nodes.items() if verdict.is_at_fault)
    working = frozenset(outcome.block for outcome in outcomes if outcome.kind == "worked")
    lost: dict[int, list[Outcome]] = defaultdict(list)
    gave_up: dict[int, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.block not in working and outcome.node not in faulty_nodes:
            if outcome.kind in ("run-lost", "draw-lost"):
                lost[outcome.block].append(outcome)
            elif outcome.kind == "gave-up":
                gave_up[outcome.block].append(outcome)
    failing = {block: own for block, own in lost.items() if len(own) >= SAMPLE_AFTER_FAILURES}
    only_on = {
        block: own[0].node for block, own in failing.items() if {one.node for one in own} == {own[0].node} - {""}
    }
    suspects = {block: only_on[block] for block in only_on.keys() & gave_up if all(one.node for one in gave_up[block])}
    for block, node in suspects.items():
        reason = f"all {len(lost[block])} runs that failed were tried there, so another node is tried next"
        bad_nodes.setdefault(node, BadNode(reason, others_succeed=False))
    return Health(
        bad_nodes=bad_nodes,
        faulty_nodes=faulty_nodes,
        gpu_faults=[outcome for outcome in outcomes if outcome.kind == "device"],
        stopped_blocks={block: own[0].message for block, own in gave_up.items() if block not in suspects},
        working_blocks=working,
        failing_blocks=frozenset(failing),
        hopeless_blocks=frozenset(block for block, own in failing.items() if _is_hopeless(own)),
        failed_only_on=only_on,
        suspect_nodes=suspects,
        idle_batches=sum(outcome.kind == "idle" for outcome in outcomes),
        excused_nodes=frozenset(outcome.node for outcome in outcomes if outcome.kind == "excused"),
    )
