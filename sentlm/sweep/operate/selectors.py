"""Finds the runs of a launch that a user means, by id or by axis values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentlm.config import document
from sentlm.config.document import Places
from sentlm.errors import InputError, unknown
from sentlm.sweep.identity import canonical, same_value
from sentlm.sweep.state.survey import STATES, State
from sentlm.sweep.store.manifest import Block, Manifest

Cells = dict[Block, list[int]]


def as_terms(texts: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """The terms for a call from Python, which may give them as on the command line or as keywords."""
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError("each term is one text, such as 'lr=2' or a run's id. Keywords work too: lr=2.")
    return [
        *texts,
        *(f"{name}={value if isinstance(value, str) else canonical(value)}" for name, value in values.items()),
    ]


def _by_id(manifest: Manifest, start: str) -> str:
    found = [run_id for run_id in manifest.runs if run_id.startswith(start)]
    if len(found) > 1:
        shown = ", ".join(found[:5]) + (", ..." if len(found) > 5 else "")
        raise InputError(f"{len(found):,} runs have an id that starts with {start!r}: {shown}. Give more of it.")
    if not found:
        for block in manifest.experiments:
            for axis in block.axes:
                if start in map(str, axis.values):
                    raise InputError(f"no run has the id {start!r}. Did you mean {axis.name}={start}?")
        near = min(manifest.runs, key=lambda run_id: sum(a != b for a, b in zip(run_id, start, strict=False)))
        raise InputError(f"no run has the id {start!r}. The nearest is {near}. Or choose by axis values: AXIS=VALUE.")
    return found[0]


def _column(block: Block, name: str) -> tuple[list[Any], list[int]]:
    """As `Block.column`, where a name may also be `experiment` or `stage`."""
    names = {"experiment": block.pilot_of if block.is_tuning else block.label, "stage": block.stage}
    return replace(block, params=names | block.params).column(name)


def _means(text: str, value: Any) -> bool:
    if text == value:
        return True
    try:
        return same_value(document.parse(text, Places(Path(text))), value)
    except InputError:
        return False


def _with_value(cells: Cells, name: str, text: str) -> Cells:
    """The cells at which a parameter, the experiment or the stage has one of the values in `text`."""
    columns = {block: _column(block, name) for block in cells}
    values = list({canonical(each): each for found, _ in columns.values() for each in found}.values())
    if not values:
        raise unknown("axis", name, dict.fromkeys([*_parameters(cells), "experiment", "stage", "state"]))
    alternatives = [text] if text in values else text.split("|")
    chosen = set()
    for alternative in alternatives:
        meant = {canonical(value) for value in values if _means(alternative, value)}
        if not meant:
            raise InputError(f"{name}={alternative} matches nothing: {unknown(name, alternative, values)}")
        chosen |= meant
    narrowed = {}
    for block, (block_values, index) in columns.items():
        places = {at for at, value in enumerate(block_values) if canonical(value) in chosen}
        narrowed[block] = [cell for cell in cells[block] if index[cell] in places]
    return narrowed


def _in_state(cells: Cells, state_of: dict[str, str], text: str) -> Cells:
    names = text.split("|")
    for name in names:
        if name not in STATES:
            raise unknown("state", name, STATES)
    return {block: [cell for cell in found if state_of[block.ids[cell]] in names] for block, found in cells.items()}


def _parameters(blocks: Iterable[Block]) -> list[str]:
    names = []
    for block in blocks:
        names += [axis.name for axis in block.axes]
        names += block.params
    return names


def matching_cells(state: State, terms: Sequence[str], *, unlisted_as: str | None = None) -> Cells:
    """The cells that terms mean. Ids, or their first characters, add up. Each `name=value` narrows; `a|b` is either.

    Beside parameters, a name may be `experiment`, `stage` or `state`. A run that tuning does not want, or not yet,
    counts as being in the state `unlisted_as`. Without that, only its id can choose it.
    """
    manifest = state.manifest
    ids = {_by_id(manifest, term) for term in terms if "=" not in term}
    conditions = [term for term in terms if "=" in term]
    state_of = dict.fromkeys(manifest.runs, unlisted_as) if unlisted_as else {}
    state_of |= {run_id: name for name, found in state.by_state().items() for run_id in found}
    known = state_of if conditions or not ids else ids
    cells = {block: [cell for cell, run_id in enumerate(block.ids) if run_id in known] for block in manifest.blocks}
    for condition in conditions:
        name, _, text = condition.partition("=")
        if name == "state" and name not in _parameters(manifest.blocks):
            cells = _in_state(cells, state_of, text)
        else:
            cells = _with_value(cells, name, text)
    if ids:
        cells = {block: [cell for cell in found if block.ids[cell] in ids] for block, found in cells.items()}
    if not any(cells.values()):
        raise InputError(
            f"no run has all of {' '.join(terms)}. Drop one of them; `sentlm status --by AXIS` counts runs."
        )
    return cells


def select(state: State, terms: Sequence[str]) -> list[str]:
    """The runs that terms mean. Derived runs are chosen only by their ids, or if no run of an experiment matches."""
    cells = matching_cells(state, terms)
    matched = [block.ids[cell] for block, found in cells.items() for cell in found]
    if ids := [_by_id(state.manifest, term) for term in terms if "=" not in term]:
        matched = [run_id for run_id in ids if run_id in matched]
    else:
        own = [block.ids[cell] for block in state.manifest.experiments for cell in cells[block]]
        own += [run_id for run_id in matched if state.manifest.runs[run_id][0].is_tuning]
        matched = own or matched
    return list(dict.fromkeys(matched))
