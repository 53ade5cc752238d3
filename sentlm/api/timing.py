"""The launch of `sentlm time`: one short run for each kind of work, under a name and with ids of its own."""

import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sentlm.api.planning import Plan
from sentlm.errors import InputError
from sentlm.sweep import identity, targets
from sentlm.sweep.operate.amounts import Amounts
from sentlm.sweep.operate.measurements import TIMING_STAGE, TIMING_SUFFIX
from sentlm.sweep.state import trial
from sentlm.sweep.store.manifest import Axis, Block, Manifest, Requirements
from sentlm.sweep.work import Work
from sentlm.utils.wording import command, folded

_TARGET = "sentlm.stages.timing:Timing"


def is_timing(manifest: Manifest) -> bool:
    return any(block.target == _TARGET for block in manifest.blocks)


def _lacks_an_input(manifest: Manifest, requirements: Requirements) -> bool:
    return any(manifest.inputs[place].missing for place in requirements.inputs.values())


def _requirements(manifest: Manifest, block: Block, cell: int, work: Work) -> Requirements | None:
    """What it takes to time a cell. None if some of that is missing, or would have to be trained to the end first."""
    of_whole_run = manifest.requirements_at(block, cell)
    if _lacks_an_input(manifest, of_whole_run):
        return None
    needs = {name: run_id for name, run_id in of_whole_run.needs.items() if name not in work.timed_without}
    for needed in needs.values():
        if manifest.requirements_of(needed).missing:
            return None
        for run_id in (needed, *manifest.upstream(needed)):
            upstream_block, _ = manifest.runs[run_id]
            if upstream_block.trains:
                return None
    return Requirements(needs=needs, inputs=of_whole_run.inputs)


def _has_what_timing_takes(manifest: Manifest, block: Block, cell: int, amounts: Amounts) -> bool:
    if _lacks_an_input(manifest, manifest.requirements_at(block, cell)):  # known without building the stage
        return False
    work = amounts.work(block, cell)
    return work is not None and _requirements(manifest, block, cell, work) is not None


def within_reach(manifest: Manifest, block: Block, runs: Sequence[float], amounts: Amounts) -> list[float]:
    """`runs`, a count for each cell, with 0 for the cells that lack what it takes to time them."""
    by_link: dict[int, bool] = {}
    found = []
    for cell, count in enumerate(runs):
        link = block.requirement_index[cell]
        if link not in by_link:
            by_link[link] = _has_what_timing_takes(manifest, block, cell, amounts)
        found.append(count if by_link[link] else 0.0)
    return found


def _cells_to_time(
    manifest: Manifest, block: Block, amounts: Amounts, seen: set[str]
) -> Iterator[tuple[int, Work, Requirements]]:
    """One cell for each pace that `seen` lacks, which is then added. Runs of one pace take as long for a step."""
    for kind in trial.kinds(block):
        for work, cells, _ in amounts.by_work(block, kind):
            if work is None or not work.can_be_timed:
                continue
            params = block.params_of(kind[0])
            setting_the_pace = [params.get(name) for name in block.costs if name not in work.set_by]
            pace = identity.canonical([block.target, setting_the_pace, dict(work.like), vars(block.resources)])
            if pace in seen:
                continue
            for cell in cells:
                if requirements := _requirements(manifest, block, cell, work):
                    seen.add(pace)
                    yield cell, work, requirements
                    break


def _timing_block(
    manifest: Manifest, block: Block, amounts: Amounts, seen: set[str], links: list[Requirements]
) -> Block:
    """The runs that time a block. What they need is appended to `links`."""
    resources = replace(block.resources, trackers=[])
    host = "" if manifest.profile.backend == "slurm" else socket.gethostname()
    hardware = identity.canonical([vars(resources), host])  # in the id, so that other hardware is timed anew
    params_axis = Axis(name="params", role="compared", values=[], index=[])
    like_axis = Axis(name="like", role="compared", values=[], index=[])
    timed = Block(
        experiment=block.label,
        stage=TIMING_STAGE,
        target=_TARGET,
        params={"stage": block.stage, "stage_version": block.version, "target": block.target},
        axes=[params_axis, like_axis],
        ids=[],
        requirement_index=[],
        resources=resources,
        trains=block.trains,
        accumulates=block.accumulates,
    )
    for cell, work, requirements in _cells_to_time(manifest, block, amounts, seen):
        stage = targets.load(block.target)(**block.arguments_of(cell))
        new_cell = len(timed.ids)
        params_axis.index.append(new_cell)
        params_axis.values.append(stage.model_dump(mode="json"))
        like_axis.index.append(new_cell)
        like_axis.values.append(dict(work.like))
        timed.ids.append(identity.digest([TIMING_STAGE, block.ids[cell], hardware]))
        timed.requirement_index.append(len(links))
        links.append(requirements)
    return timed


def _as_upstream(block: Block, ids: set[str]) -> Block:
    """Those of a block's runs that a timing needs, as upstream runs."""
    cells = [cell for cell, run_id in enumerate(block.ids) if run_id in ids]
    return Block(
        experiment=None,
        stage=block.stage,
        target=block.target,
        version=block.version,
        params=block.params,
        nested=block.nested,
        axes=[replace(axis, index=[axis.index[cell] for cell in cells]) for axis in block.axes],
        ids=[block.ids[cell] for cell in cells],
        requirement_index=[block.requirement_index[cell] for cell in cells],
        resources=block.resources,
    )


def timing_manifest(name: str, plan: Plan) -> Manifest:
    """Stages that cannot be cut short, such as functions, have no part in it."""
    manifest = plan.manifest
    links = list(manifest.requirements)
    seen: set[str] = set()
    blocks, preload = [], list(manifest.preload)
    with plan.code.in_use():
        amounts = Amounts(manifest, plan.catalogue)
        for block in manifest.blocks:
            timed = _timing_block(manifest, block, amounts, seen, links)
            if timed.ids:
                blocks.append(timed)
                preload += [block.target.partition(":")[0], *targets.load(block.target).preload]
    if not blocks:
        missing = f" Missing: {' '.join(folded(manifest.missing))}" if manifest.missing else ""
        raise InputError(
            f"nothing in {name} can be timed for a few steps. Only training and embedding can, with their data and "
            f"models here. {command('run', name, '--trial')} does one whole run of each kind.{missing}"
        )
    new_links = links[len(manifest.requirements) :]
    needed = {run_id for link in new_links for run_id in link.needs.values()}
    needed |= {above for run_id in needed for above in manifest.upstream(run_id)}
    blocks += [_as_upstream(block, needed) for block in manifest.blocks if not needed.isdisjoint(block.ids)]
    return replace(
        manifest,
        sweep=manifest.sweep.removesuffix(TIMING_SUFFIX) + TIMING_SUFFIX,
        blocks=blocks,
        requirements=links,
        preload=list(dict.fromkeys(preload)),
        report=None,
        profile=replace(manifest.profile, report=False),
    )
