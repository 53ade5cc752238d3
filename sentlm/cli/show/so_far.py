"""What the runs so far show: the leading validation scores, and the resources that they used."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from sentlm.api.status import resources_used
from sentlm.cli.show import units
from sentlm.cli.show.console import indented, table
from sentlm.sweep.operate import usage
from sentlm.sweep.operate.leaders import leaders
from sentlm.sweep.state.survey import State
from sentlm.utils.wording import pairs

_HEADINGS = {"memory_gb": "memory (GB)", "cpus": "CPUs", "gpus": "GPUs", "time_minutes": "minutes"}


def _section(title: str, content: RenderableType) -> Iterator[RenderableType]:
    yield Text(f"\n{title}", "bold")
    yield Padding(content, (0, 0, 0, 2), expand=False)


def leading_scores(state: State, by: Sequence[str]) -> Iterator[RenderableType]:
    rows = table("experiment", "setting", "metric", "mean", "runs", left=3)
    for leader in leaders(state, by):
        texts = (leader.experiment, pairs(leader.params) or "-", leader.metric)
        rows.add_row(*(Text(units.printable(text)) for text in texts), f"{leader.score:.4g}", f"{leader.runs:,}")
    if rows.row_count:
        yield from _section("Leading on validation", rows)


def _used_of_asked(used: float | None, asked: float | None) -> str:
    figure = "?" if used is None else f"{used:.0f}" if used >= 10 else f"{round(used, 2):.2g}"
    return f"{figure} of {asked:g}" if asked else "-" if not used else figure


def resources(state: State) -> Iterator[RenderableType]:
    """Nothing for a launch on this machine that asks for nothing."""
    manifest = state.manifest
    asks = any(block.resources.memory_gb or block.resources.gpus for block in manifest.blocks)
    if not (asks or manifest.profile.backend != "local") or not (usages := resources_used(state)):
        return
    rows = table("stage", *_HEADINGS.values())
    for row in usages:
        name = f"{row.stage} in {row.experiment}" if row.experiment else row.stage
        rows.add_row(Text(units.printable(name)), *(_used_of_asked(row.used[key], row.asked[key]) for key in _HEADINGS))
    yield from _section("Resources: the most used, of those asked for", rows)
    if line := usage.profile_line(manifest, usages):
        yield indented("This would fit, in the profile:")
        yield indented(f"  {line}")
    for row in usages:
        if row.experiment and row.fits:
            yield indented(f"This would fit, in the experiment {row.experiment}:")
            yield indented(f"  {usage.experiment_line(manifest, row)}")
