"""The record of a launch's outcomes by node and GPU, from which `health.judge` gives its verdict.

It is a folder with a small file for each outcome, named `KIND@NODE@BLOCK@SUBJECT`, so that one listing tells most of
it. A run's own history would not do, since that is removed once the run is done.
"""

import contextlib
import time
import typing
from collections.abc import Callable
from dataclasses import replace

from sentlm.sweep.state import causes, health
from sentlm.sweep.state.health import Health, Kind, Outcome
from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import Ending
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_KINDS = typing.get_args(Kind)
_IN_THE_FILE = ("message", "host", "gpus", "shared", "queue")
_ALWAYS_OPENED = ("died", "device", "gave-up")
"""Kinds of which there are few. The files of the others are opened only where the verdict needs them."""


def _file_name(outcome: Outcome) -> str:
    return f"{outcome.kind}@{outcome.node}@{outcome.block}@{outcome.subject}"


class Outcomes:
    """The outcomes of one launch. They only help, so no error in writing one is raised."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        self._folder = store.outcomes(manifest.sweep, manifest.number)
        self._opened: dict[Outcome, Outcome] = {}
        self._written: dict[Outcome, float] = {}

    def _listed(self) -> list[Outcome]:
        listed = []
        for name in sorted(atomic.names(self._folder)):
            match name.split("@"):
                case [kind, node, block, subject] if kind in _KINDS:
                    listed.append(Outcome(kind=typing.cast(Kind, kind), node=node, block=int(block), subject=subject))
        return listed

    def _open(self, listed: Outcome) -> Outcome:
        if listed not in self._opened:
            stored = atomic.read_json(self._folder / _file_name(listed)) or {"message": "an unknown error"}
            self._opened[listed] = replace(listed, **{key: stored[key] for key in _IN_THE_FILE if key in stored})
            self._written[listed] = stored.get("time", time.time())
        return replace(self._opened[listed], age=time.time() - self._written[listed])

    def _with_its_other_nodes(self, failure: Outcome) -> Outcome:
        records = (attempt.record for attempt in attempts.history(self._store, failure.subject))
        nodes = {record.get("node", "") for record in records if record and causes.of(record).may_be_the_node}
        return replace(self._open(failure), failed_on=tuple(nodes))

    def health(self) -> Health:
        listed = self._listed()
        in_full = {outcome: self._open(outcome) for outcome in listed if outcome.kind in _ALWAYS_OPENED}
        in_full |= {failure: self._with_its_other_nodes(failure) for failure in health.suspect_failures(listed)}
        return health.judge([in_full.get(outcome, outcome) for outcome in listed])

    def add(self, outcome: Outcome) -> None:
        stored = {key: getattr(outcome, key) for key in _IN_THE_FILE} | {"time": time.time()}
        with contextlib.suppress(OSError):
            atomic.write_json(self._folder / _file_name(outcome), stored)

    def _remove(self, chosen: Callable[[Outcome], bool]) -> None:
        with contextlib.suppress(OSError):
            for outcome in filter(chosen, self._listed()):
                atomic.remove(self._folder / _file_name(outcome))

    def run_failed(self, block: Block, run_id: str, record: Ending) -> bool:
        """Note a failed attempt, if it may be its node's fault. True if so."""
        if not (record.get("node") and causes.of(record).may_be_the_node):
            return False
        index = self._manifest.blocks.index(block)
        self.add(Outcome(kind="failed", node=record["node"], block=index, subject=run_id, message=record["summary"]))
        return True

    def run_succeeded(self, node: str, block: Block) -> None:
        """Note that a node can do a block's runs, and clear what stood against it."""
        self._remove(lambda outcome: outcome.node == node and outcome.kind in ("failed", "died"))
        self.add(Outcome(kind="worked", node=node, block=self._manifest.blocks.index(block)))

    def stop_for_good(self, node: str) -> None:
        """Stop the blocks that were given up on a node, since there is no other node to try them on."""
        for outcome in self._listed():
            if outcome.kind == "gave-up" and outcome.node == node:
                self.add(replace(self._open(outcome), node=""))

    def batch_worked(self) -> None:
        self._remove(lambda outcome: outcome.kind == "idle")

    def forget_gpus_of(self, host: str) -> None:
        """Clear a machine's GPUs, for a local launch that is resumed and so tries them anew."""
        self._remove(lambda outcome: outcome.kind == "device" and self._open(outcome).host == host)
