"""The order of a launch's runs, chosen so that a report made at any moment compares like with like.

A whole comparison is every entry on one dataset, at one setting and seed. Comparisons go by seed, then by setting,
then by dataset. So all entries have a score after the first setting, and at all times have had equal tuning.

Experiments take turns in rounds that double: the first setting, the second, two more, four more, and then the repeats
in the same way. To change at every setting would be fairer, but a change may cost a worker its warm process.

All of that holds among experiments of one priority. Those of a higher one go before them, with all that they need.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby

from sentlm.sweep.reporting import Reporting
from sentlm.sweep.state import retry
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Axis, Block, Manifest
from sentlm.sweep.store.settings import Resources

_REPEATS = 64
"""The rounds of later seeds count from here."""
_PILOTS = -1
"""The round before all others."""
_LAST = 2 * _REPEATS
"""The round after them."""
_GOLDEN = (math.sqrt(5) - 1) / 2


def _numbered(columns: list[list[int]], cells: int) -> list[int]:
    """For each cell, the number of its combination of these columns, in order of appearance."""
    if not columns:
        return [0] * cells
    numbers: dict[tuple[int, ...], int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True)]


def _datasets(block: Block) -> list[int]:
    measured_on = (block.reporting or Reporting()).measured_on
    return _numbered([axis.index for axis in block.axes if axis.name in measured_on], len(block.ids))


def _turns(settings: int) -> list[int]:
    """Each setting's turn. Long strides through the grid make the early ones a sample of it all, not one corner."""
    stride = max(1, int(settings * _GOLDEN))
    while math.gcd(stride, settings) != 1:
        stride += 1
    inverse = pow(stride, -1, settings)
    return [setting * inverse % settings for setting in range(settings)]


def _rounds(block: Block) -> Iterator[tuple[int, list[str]]]:
    """An experiment's runs in their order, round by round."""
    cells, datasets = len(block.ids), _datasets(block)
    seeds = _numbered([axis.index for axis in block.axes if axis.role == "replicated" or _is_seed(axis)], cells)
    settings = _numbered([axis.index for axis in block.axes if axis.role == "tuned"], cells)
    turns = _turns(max(settings) + 1)

    def round_of(cell: int) -> int:
        """Rounds double in size, as the numbers of one bit length do."""
        if seeds[cell]:
            return _REPEATS + seeds[cell].bit_length()
        return turns[settings[cell]].bit_length()

    def position(cell: int) -> int:
        """By seed, then by turn, then by dataset. One number sorts faster than a tuple."""
        return (seeds[cell] * cells + turns[settings[cell]]) * cells + datasets[cell]

    for number, own in groupby(sorted(range(cells), key=position), round_of):
        yield number, [block.ids[cell] for cell in own]


def _is_seed(axis: Axis) -> bool:
    """Seeds that are listed in `grid` are repeats too."""
    return axis.name == "seed" and axis.role == "compared"


def _upstream(manifest: Manifest, ids: list[str], known: set[str]) -> Iterator[str]:
    """What these runs need, however far up, each after what it needs itself. Those in `known` are left out."""
    for run_id in ids:
        for needed in manifest.requirements_of(run_id).needs.values():
            if needed not in known:
                known.add(needed)
                yield from _upstream(manifest, [needed], known)
                yield needed


def in_order(manifest: Manifest, ids: Collection[str], last: Collection[str] = ()) -> list[str]:
    """These runs in the order in which to do them. A round starts with the upstream runs that it needs.

    Pilots and tuning runs come first, a dataset at a time, since others wait for them. `last` matter least.
    """
    rounds: dict[tuple[int, int], list[str]] = defaultdict(list)
    for block in manifest.blocks:
        if block.pilot_of is not None:
            cells = sorted(range(len(block.ids)), key=_datasets(block).__getitem__)
            for run_id in map(block.ids.__getitem__, cells):
                rounds[-block.priority, _LAST if run_id in last else _PILOTS].append(run_id)
    for block in manifest.experiments:
        for number, own in _rounds(block):
            rounds[-block.priority, number] += [run_id for run_id in own if run_id not in last]
            rounds[-block.priority, _LAST] += [run_id for run_id in own if run_id in last]
    has_upstream = any(required.needs for required in manifest.requirements)
    known: set[str] = set()
    ordered: list[str] = []
    for _, own in sorted(rounds.items()):
        if has_upstream:
            ordered += _upstream(manifest, own, known)
        ordered += own
    return list(dict.fromkeys(run_id for run_id in chain(ordered, ids) if run_id in ids))


def priorities(manifest: Manifest) -> dict[str, int]:
    """For each run, the highest priority of the experiments that have or need it. Empty if none has a priority."""
    priority_of: dict[str, int] = {}
    if any(block.priority for block in manifest.blocks):
        known: set[str] = set()
        for block in sorted(manifest.blocks, key=lambda block: -block.priority):
            if not block.is_derived:
                for run_id in chain(block.ids, _upstream(manifest, block.ids, known)):
                    priority_of.setdefault(run_id, block.priority)
    return priority_of


def in_units(manifest: Manifest, run_ids: Iterable[str]) -> list[list[str]]:
    """Runs as the units that a worker takes: each alone, but siblings together, where the first of them stands."""
    if not _has_siblings(manifest):
        return [[run_id] for run_id in run_ids]
    units: dict[tuple[bool, str], list[str]] = {}
    for run_id in run_ids:
        siblings = manifest.requirements_of(run_id).siblings
        units.setdefault((False, run_id) if siblings is None else (True, siblings), []).append(run_id)
    return list(units.values())


def ordered_units(state: State, resources: Resources, ready: Collection[str]) -> list[list[str]]:
    """What a queue lists: these ready runs and, since their workers may yet die, the running ones of their kind."""
    manifest, faulty_nodes = state.manifest, state.health.faulty_nodes
    running = [
        run_id
        for run_id in state.running
        if retry.next_try(manifest, run_id, state.histories[run_id][:-1], faulty_nodes=faulty_nodes) == resources
    ]
    return in_units(manifest, in_order(manifest, dict.fromkeys([*running, *ready]), state.last))


def count_units(manifest: Manifest, run_ids: Collection[str]) -> int:
    """How many units `in_units` would make of these runs."""
    return len(in_units(manifest, run_ids)) if _has_siblings(manifest) else len(run_ids)


def _has_siblings(manifest: Manifest) -> bool:
    return any(required.siblings is not None for required in manifest.requirements)
