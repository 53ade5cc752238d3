"""What a launch's jobs ask for beside what its finished runs used, and the profile keys that would fit."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sentlm.sweep.state.survey import State
from sentlm.sweep.state.trial import kind_of, kinds
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.result_index import DoneRun
from sentlm.sweep.store.settings import Resources

_MEMORY_MARGIN, _TIME_MARGIN = 1.2, 1.5
_WORKER_GB = 0.1
_START_MINUTES = 5
_WORTH_LOWERING = 0.67
"""Less is suggested only if it is at most this share of what is asked for."""
_SHORTEST_SECONDS = 1.0
"""A shorter run says nothing of the cores that its stage can use."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The runs of one stage, or of one experiment that has `resources` of its own."""

    stage: str
    experiment: str | None
    runs: int
    """The finished runs that `used` is from."""
    asked: dict[str, float | None]
    """For one job: `memory_gb`, `cpus`, `gpus` and `time_minutes`."""
    used: dict[str, float | None]
    """The same keys: the most that a job needs with such a run in each of its workers. None if not measured."""
    fits: dict[str, float]
    """The keys that would fit better. It is empty until a run of each kind has finished."""


def _used(runs: Sequence[DoneRun], asked: Resources) -> dict[str, float | None]:
    workers = asked.workers_per_job
    cores = max((run.cpu_seconds / run.seconds for run in runs if run.seconds >= _SHORTEST_SECONDS), default=None)
    devices = {run.device for run in runs}
    return {
        "memory_gb": max(run.peak_memory_mb for run in runs) / 1024 * workers,
        "cpus": None if cores is None else cores * workers / asked.nodes,
        "gpus": None if None in devices else 0 if devices == {"cpu"} else asked.gpus,
        "time_minutes": max(run.seconds for run in runs) / 60,
    }


def _is_worth_asking(fitting: float, asked: float | None) -> bool:
    return not asked or fitting <= asked * _WORTH_LOWERING


def _fits(used: dict[str, Any], asked: Resources, minutes_a_worker: float, causes: set[str]) -> dict[str, float]:
    """`causes` are those of the unfinished runs' attempts: what one of them lacked is not lowered."""
    fits: dict[str, float] = {}
    memory = used["memory_gb"] * _MEMORY_MARGIN + _WORKER_GB * asked.workers_per_job
    memory = math.ceil(memory) if memory > 2 else math.ceil(memory * 4) / 4
    needed_more = used["memory_gb"] > (asked.memory_gb or math.inf)
    if needed_more or ("memory" not in causes and _is_worth_asking(memory, asked.memory_gb)):
        fits["memory_gb"] = memory
    if used["cpus"] is not None:
        cpus = max(math.ceil(used["cpus"] - 0.1), asked.workers_per_job, asked.processes // asked.nodes)
        if _is_worth_asking(cpus, asked.cpus):
            fits["cpus"] = cpus
    if asked.gpus and used["gpus"] == 0:
        fits["gpus"] = 0
    longest = used["time_minutes"]
    whole_share = math.ceil((minutes_a_worker + longest) * _TIME_MARGIN) + _START_MINUTES
    if longest > (asked.time_minutes or math.inf):
        fits["time_minutes"] = math.ceil(longest * _TIME_MARGIN) + _START_MINUTES
    elif asked.time_minutes and "time" not in causes and _is_worth_asking(whole_share, asked.time_minutes):
        fits["time_minutes"] = whole_share  # no job would have to queue a second time
    return fits


def _by_profile_entry(manifest: Manifest) -> dict[tuple[str, str | None], list[Block]]:
    groups: dict[tuple[str, str | None], list[Block]] = {}
    for block in manifest.blocks:
        has_own = manifest.definition_of(block.for_experiment).get("resources")
        groups.setdefault((block.stage, block.for_experiment if has_own else None), []).append(block)
    return groups


def _has_measured_every_kind(state: State, blocks: Sequence[Block], left: set[str]) -> bool:
    """Whether each kind of run that is left has a finished one, in its experiment or among that one's tuning runs."""
    measured, awaited = set(), set()
    for block in blocks:
        for cells in kinds(block):
            kind = kind_of(block, block.params_of(cells[0]))
            if any(block.ids[cell] in state.done for cell in cells):
                measured.add(kind)
            elif any(block.ids[cell] in left for cell in cells):
                awaited.add(kind)
    return awaited <= measured


def usage(state: State, jobs: int) -> list[Usage]:
    """One for each stage that has finished runs. `jobs` is the most jobs that the launch has at once."""
    manifest, found = state.manifest, []
    for (stage, experiment), blocks in _by_profile_entry(manifest).items():
        asked = blocks[0].resources
        ids = {run_id for block in blocks for run_id in block.ids}
        finished = (run for run_id, run in state.done.items() if run_id in ids)
        runs = [run for run in finished if run.gpus or not asked.gpus]  # a trial on a laptop says nothing of a GPU job
        if not runs:
            continue
        left = ids & {*state.running, *state.ready, *state.waiting, *state.failed, *state.blocked, *state.withheld}
        used = _used(runs, asked)
        mean_minutes = sum(run.seconds + run.earlier_seconds for run in runs) / len(runs) / 60
        minutes_a_worker = mean_minutes * math.ceil((len(runs) + len(left)) / (jobs * asked.workers_per_job))
        histories = (state.histories[run_id] for run_id in left & state.histories.keys())
        causes = {attempt.record["cause"] for history in histories for attempt in history if attempt.record}
        fits = _fits(used, asked, minutes_a_worker, causes) if _has_measured_every_kind(state, blocks, left) else {}
        wanted = {key: getattr(asked, key) for key in used}
        found.append(Usage(stage=stage, experiment=experiment, runs=len(runs), asked=wanted, used=used, fits=fits))
    return found


def _as_yaml(value: Any) -> str:
    """One line of YAML, with quotes only around the keys that need them."""
    if not isinstance(value, dict):
        return json.dumps(value)
    pairs = (f"{key if key.isidentifier() else json.dumps(key)}: {_as_yaml(member)}" for key, member in value.items())
    return "{" + ", ".join(pairs) + "}"


def profile_line(manifest: Manifest, usages: Sequence[Usage]) -> str | None:
    """The profile's whole `stages`, with the keys that would fit. None if there are none."""
    stages = dict(manifest.profile.stages)
    fitting = [row for row in usages if row.fits and not row.experiment]
    for row in fitting:
        stages[row.stage] = stages.get(row.stage, {}) | row.fits
    return f"stages: {_as_yaml(stages)}" if fitting else None


def experiment_line(manifest: Manifest, row: Usage) -> str:
    """An experiment's whole `resources`, with the keys that would fit."""
    return f"resources: {_as_yaml(manifest.definition_of(row.experiment)['resources'] | row.fits)}"
