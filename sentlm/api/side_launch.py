"""Side launches: runs that measure or check a sweep with its code and profile, under a name of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sentlm.sweep.store.manifest import Axis, Block, Manifest, Requirements, Staleness
from sentlm.sweep.store.settings import Resources


@dataclass(frozen=True, kw_only=True)
class SideRun:
    """One run of a side launch. Those with one label become one block, and differ only in id, params and needs."""

    id: str
    label: str
    stage: str
    target: str
    params: dict[str, Any]
    resources: Resources
    trains: bool
    accumulates: bool = False
    requirements: Requirements = field(default_factory=Requirements)
    """Its `needs` and `inputs` are runs and inputs of the sweep's manifest."""


def side_launch(manifest: Manifest, name: str, runs: Sequence[SideRun]) -> Manifest:
    """The manifest of these runs and of the sweep's runs that they need. It writes no report and uses no trackers."""
    requirements = list(manifest.requirements)
    by_label: dict[str, list[SideRun]] = {}
    for run in runs:
        by_label.setdefault(run.label, []).append(run)
    blocks = []
    for labelled in by_label.values():
        blocks.append(_block_of(labelled, first_requirement=len(requirements)))
        requirements += [run.requirements for run in labelled]
    needed = {run_id for run in runs for run_id in run.requirements.needs.values()}
    needed |= manifest.needed_by(needed)
    blocks += [_as_upstream(block, needed) for block in manifest.blocks if not needed.isdisjoint(block.ids)]
    profile = replace(manifest.profile, report=False)
    return replace(manifest, sweep=name, blocks=blocks, requirements=requirements, report=None, profile=profile)


def repeat_launch(manifest: Manifest, name: str, new_ids: Mapping[str, str]) -> Manifest:
    """The manifest that does some of a sweep's runs again under these ids, with what they need."""
    needed = new_ids.keys() | manifest.needed_by(new_ids)
    requirements = [
        replace(required, needs={need: new_ids.get(run_id, run_id) for need, run_id in required.needs.items()})
        for required in manifest.requirements
    ]
    blocks = []
    for block in manifest.blocks:
        if not needed.isdisjoint(block.ids):
            part = _as_upstream(block, needed)
            ids = [new_ids.get(run_id, run_id) for run_id in part.ids]
            blocks.append(
                replace(part, experiment=block.label, ids=ids, resources=replace(block.resources, trackers=[]))
            )
    profile = replace(manifest.profile, report=False)
    return replace(
        manifest,
        sweep=name,
        blocks=blocks,
        requirements=requirements,
        report=None,
        profile=profile,
        withheld={},
        staleness=Staleness(),
        trial=False,
        remade=list(needed),
    )


def _block_of(runs: Sequence[SideRun], first_requirement: int) -> Block:
    """A block with a cell for each run. A parameter in which they differ is an axis."""
    first, cells = runs[0], range(len(runs))
    fixed = {name: value for name, value in first.params.items() if all(run.params[name] == value for run in runs)}
    axes = [
        Axis(name=name, role="compared", values=[run.params[name] for run in runs], index=list(cells))
        for name in first.params
        if name not in fixed
    ]
    return Block(
        experiment=first.label,
        stage=first.stage,
        target=first.target,
        params=fixed,
        axes=axes,
        ids=[run.id for run in runs],
        requirement_index=[first_requirement + cell for cell in cells],
        resources=replace(first.resources, trackers=[]),
        trains=first.trains,
        accumulates=first.accumulates,
    )


def _as_upstream(block: Block, run_ids: set[str]) -> Block:
    """Those of a block's runs that have these ids, as upstream runs."""
    part = block.of_cells([cell for cell, run_id in enumerate(block.ids) if run_id in run_ids])
    return Block(
        experiment=None,
        stage=block.stage,
        target=block.target,
        version=block.version,
        params=block.params,
        nested=block.nested,
        folded=block.folded,
        carried=block.carried,
        has_output=block.has_output,
        trains=block.trains,
        accumulates=block.accumulates,
        saves=block.saves,
        axes=part.axes,
        ids=part.ids,
        requirement_index=part.requirement_index,
        resources=block.resources,
    )
