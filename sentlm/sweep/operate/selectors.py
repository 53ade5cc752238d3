"""Finds the runs of a launch that a user means, by id or by axis values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sentlm.config import document
from sentlm.config.document import Places
from sentlm.errors import InputError, unknown
from sentlm.sweep.identity import canonical
from sentlm.sweep.plan.grid import same_value
from sentlm.sweep.state.survey import STATES, State
from sentlm.sweep.store.manifest import ABSENT, Block, Manifest


def _by_id(manifest: Manifest, start: str) -> str:
    found = [run_id for run_id in manifest.runs if run_id.startswith(start)]
    if len(found) > 1:
        shown = ", ".join(found[:5]) + (", ..." if len(found) > 5 else "")
        raise InputError(f"{len(found):,} runs have an id that starts with {start!r}: {shown}. Give more of it.")
    if not found:
        if axis := next((a for b in manifest.experiments for a in b.axes if start in map(str, a.values)), None):
            raise InputError(f"no run has the id {start!r}. Did you mean {axis.name}={start}?")
        near = min(manifest.runs, key=lambda run_id: sum(a != b for a, b in zip(run_id, start, strict=False)))
        raise InputError(f"no run has the id {start!r}. The nearest is {near}. Or choose by axis values: AXIS=VALUE.")
    return found[0]


def _column(block: Block, name: str) -> tuple[list[Any], list[int]]:
    """The values that a name takes in a block, and each cell's place among them."""
    fixed = {"experiment": block.experiment or block.label, "stage": block.stage} | block.params
    values, index = next(((a.values, a.index) for a in block.axes if a.name == name), ([], [ABSENT] * len(block.ids)))
    if name not in fixed:
        return values, index
    return [*values, fixed[name]], [len(values) if at == ABSENT else at for at in index]


def _means(text: str, value: Any) -> bool:
    if text == value:
        return True
    try:
        return same_value(document.parse(text, Places(Path(text))), value)
    except InputError:
        return False


def select(state: State, terms: Sequence[str]) -> list[str]:
    """Ids, or their first characters, add up. Each `name=value` narrows; `a|b` is either value.

    Beside parameters, a name may be `experiment`, `stage` or `state`. Derived runs are chosen only if no run of an
    experiment matches.
    """
    manifest = state.manifest
    ids = [_by_id(manifest, term) for term in terms if "=" not in term]
    wanted = {run_id: name for name, found in state.by_state().items() for run_id in found}
    cells = {block: [c for c, run_id in enumerate(block.ids) if run_id in wanted] for block in manifest.blocks}
    for name, _, text in (term.partition("=") for term in terms if "=" in term):
        columns = {block: _column(block, name) for block in manifest.blocks}
        values = list({canonical(each): each for found, _ in columns.values() for each in found}.values())
        if name == "state" and not values:
            if wrong := set(text.split("|")) - set(STATES):
                raise unknown("state", wrong.pop(), STATES)
            cells = {b: [c for c in found if wanted[b.ids[c]] in text.split("|")] for b, found in cells.items()}
            continue
        if not values:
            names = (each for block in manifest.blocks for each in (*(a.name for a in block.axes), *block.params))
            raise unknown("axis", name, dict.fromkeys([*names, "experiment", "stage", "state"]))
        chosen = set()
        for part in [text] if text in values else text.split("|"):
            if not (found := {canonical(value) for value in values if _means(part, value)}):
                raise InputError(f"{name}={part} matches nothing: {unknown(name, part, values)}")
            chosen |= found
        for block, (block_values, index) in columns.items():
            places = {at for at, value in enumerate(block_values) if canonical(value) in chosen}
            cells[block] = [cell for cell in cells[block] if index[cell] in places]
    matched = [block.ids[cell] for block in manifest.experiments for cell in cells[block]]
    matched = matched or [block.ids[cell] for block, found in cells.items() for cell in found]
    if ids:
        narrowed = any("=" in term for term in terms)
        matched = [run_id for run_id in ids if not narrowed or run_id in matched]
    if not matched:
        raise InputError(
            f"no run has all of {' '.join(terms)}. Drop one of them; `sentlm status --by AXIS` counts runs."
        )
    return list(dict.fromkeys(matched))
