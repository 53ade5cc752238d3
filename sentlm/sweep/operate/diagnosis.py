"""Groups failures by cause, with the axis values that each group shares, and finds runs that are tried many times."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import ABSENT, Block

_GROUPS_EXPLAINED = 50
"""Finding what a group shares takes a pass over its experiment, so it is done for the largest only."""
_MOST_VALUES_NAMED = 8
MANY_ATTEMPTS = 3


@dataclass
class Group:
    cause: str
    summary: str
    experiment: str
    ids: list[str]
    message: str
    """That of the first run."""
    shared: dict[str, list[Any]]
    """The axes on which every run of the group is confined to these values, though other runs have others."""


def _shared(block: Block, cells: list[int]) -> dict[str, list[Any]]:
    """An axis is left out when the others already imply it, as the partner of a zipped axis does."""
    confined = {}
    for axis in block.axes:
        places = {axis.index[cell] for cell in cells}
        if ABSENT not in places and len(places) < len(set(axis.index)):
            confined[axis.name] = (axis, places)
    for name in sorted(confined, key=lambda name: -len(confined[name][1])):
        axis, places = confined[name]
        if len(places) > 1:
            left_by_others: Sequence[int] = range(len(block.ids))
            for other, allowed in confined.values():
                if other is not axis:
                    left_by_others = [cell for cell in left_by_others if other.index[cell] in allowed]
            is_implied = {axis.index[cell] for cell in left_by_others} <= places
            if is_implied or len(places) > _MOST_VALUES_NAMED:
                del confined[name]
    return {name: [axis.values[at] for at in sorted(places)] for name, (axis, places) in confined.items()}


def groups(state: State) -> list[Group]:
    """The largest first."""
    found: dict[tuple[str, str, Block], list[int]] = defaultdict(list)
    for run_id, record in state.failed.items():
        block, cell = state.manifest.runs[run_id]
        found[record["cause"], record["summary"], block].append(cell)
    largest_first = sorted(found.items(), key=lambda each: -len(each[1]))
    return [
        Group(
            cause=cause,
            summary=summary,
            experiment=block.label,
            ids=[block.ids[cell] for cell in cells],
            message=state.failed[block.ids[cells[0]]]["message"],
            shared=_shared(block, cells) if place < _GROUPS_EXPLAINED else {},
        )
        for place, ((cause, summary, block), cells) in enumerate(largest_first)
    ]


@dataclass(frozen=True, kw_only=True)
class Retried:
    """A run that is still to finish after many attempts."""

    id: str
    experiment: str
    params: dict[str, Any]
    attempts: int
    """With the one that is under way."""
    seconds: float
    """Of those that have ended."""
    endings: dict[str, int]
    """How many ended in each way."""
    may_start_over: bool
    """Whether it keeps saving without reporting steps, so that nothing shows that it gets further."""


def retried(state: State) -> list[Retried]:
    """The most attempts first."""
    found = []
    for run_id, history in state.histories.items():
        if len(history) >= MANY_ATTEMPTS and (run_id in state.running or run_id in state.ready):
            block, cell = state.manifest.runs[run_id]
            records = [attempt.record for attempt in history if attempt.record]
            blind_saves = sum(1 for record in records if record.get("progressed") and record.get("steps") is None)
            run = Retried(
                id=run_id,
                experiment=block.label,
                params=block.varied(cell),
                attempts=len(history),
                seconds=sum(record.get("seconds", 0) for record in records),
                endings=dict(Counter(record["summary"] for record in records).most_common()),
                may_start_over=blind_saves > 1,
            )
            found.append(run)
    return sorted(found, key=lambda run: (-run.attempts, run.id))
