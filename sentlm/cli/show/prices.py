"""What `plan` prints: the price of what is left, the tuning protocols side by side, and what the figures rest on."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from sentlm.api.estimate import Estimate
from sentlm.cli.show import units
from sentlm.cli.show.console import console, indented, table
from sentlm.prices.estimate import Cost
from sentlm.prices.rates import Assumption
from sentlm.sweep.operate import freshness, stale_runs
from sentlm.utils.wording import command, counted, folded, size, some

_HEADINGS = {"steps": "steps", "cpu_hours": "CPU hours", "gpu_hours": "GPU hours", "disk_bytes": "disk"}
_ASSUMPTIONS: dict[Assumption, str] = {
    "unchosen_settings": "is an expectation, in which settings that are not chosen yet are equally likely",
    "estimated_sizes": "rests on published or estimated sizes, where the data is absent or not counted",
    "scaled": "is scaled from whole runs of another size, fixed costs and all",
    "other_inputs": "rests on runs with other data or models, whose size is not known",
    "other_hardware": "was timed on another kind or number of processors than the profile asks for",
}
_OF_TIMES_ONLY: set[Assumption] = {"scaled", "other_inputs", "other_hardware"}


def _count(number: float) -> str:
    """A count as text, with a large one to three figures. Each limit is where rounding would give a fourth."""
    if number >= 999.5e9:
        return f"{number / 1e9:,.0f} billion"
    if number >= 999.5e6:
        return f"{number / 1e9:.3g} billion"
    if number >= 999.5e3:
        return f"{number / 1e6:.3g} million"
    return f"{number:,.0f}"


def _figure(row: Cost, name: str) -> str:
    """One of the figures in `_HEADINGS`, with its mark."""
    value = getattr(row, name)
    if value is None:
        return "-" if name == "steps" else "not measured"
    assumptions = set(row.assumptions)
    if name == "steps":
        text = _count(value)
        assumptions.difference_update(_OF_TIMES_ONLY)
    elif name == "disk_bytes":
        text = size(value)
        assumptions.difference_update(_OF_TIMES_ONLY)
        assumptions.discard("unchosen_settings")  # settings hardly change it
    else:
        text = units.hours(value)
    if name in row.lower_bounds:
        return f"> {text}"
    return f"~ {text}" if assumptions and value else text


def _columns(whole: Cost) -> list[str]:
    """The figures of time that are worth a column."""
    columns = ["steps", "cpu_hours"] if whole.steps else ["cpu_hours"]
    lacks_only_gpu_hours = whole.gpu_hours is None and whole.cpu_hours is not None
    if whole.gpu_hours or whole.timed_on_cpu_only or lacks_only_gpu_hours:
        columns.append("gpu_hours")
    return columns


def _work_left(summary: Estimate) -> Table:
    columns = [*_columns(summary), "disk_bytes"]
    stale = ["stale"] if summary.stale else []
    rows = table("experiment", "runs", "to run", *stale, *(_HEADINGS[name] for name in columns))
    for row in summary.parts:
        figures = (_figure(row, name) for name in columns)
        rows.add_row(
            Text(units.printable(row.label)),
            f"{row.runs:,}",
            f"{row.to_run:,}",
            *(f"{summary.stale_by_part[row.label]:,}" for _ in stale),
            *figures,
        )
    if len(summary.parts) > 1:
        figures = (_figure(summary, name) for name in columns)
        rows.add_row(
            "total",
            f"{summary.total:,}",
            f"{summary.to_run:,}",
            *(f"{summary.stale:,}" for _ in stale),
            *figures,
            style="bold",
        )
    return rows


def _protocols(summary: Estimate) -> Table:
    columns = _columns(summary.protocols[0])
    rows = table("protocol", "runs", *(_HEADINGS[name] for name in columns))
    for row in summary.protocols:
        name = f"{row.protocol} (in use)" if row.used_by else row.protocol
        rows.add_row(name, f"{row.runs:,}", *(_figure(row, column) for column in columns))
    return rows


def _notes(summary: Estimate) -> Iterator[str]:
    """What the figures rest on, and what they leave out."""
    rows: list[Cost] = [*summary.parts, *summary.protocols]
    if devices := sorted({device for row in rows for device in row.devices}):
        yield f"Times were measured on: {', '.join('a CPU' if name == 'cpu' else name for name in devices)}."
    if any(row.lower_bounds for row in rows):
        yield "> is a lower bound: it leaves out what is not measured, or of unknown size."
    if texts := [text for name, text in _ASSUMPTIONS.items() if any(name in row.assumptions for row in rows)]:
        yield f"~ {'; or it '.join(texts)}."
    if summary.timed_on_cpu_only:
        yield f"{counted(summary.timed_on_cpu_only, 'run')} timed only on a CPU, which says nothing of GPU hours."
    if summary.not_measured:
        yield f"{counted(summary.not_measured, 'run')} not measured."


def _ways_to_measure(summary: Estimate, arguments: Sequence[str], cluster: str | None) -> Iterator[str]:
    """The commands that would give a timing that is lacking."""
    where = ["--cluster", cluster] if cluster else []
    if summary.can_be_timed:
        yield f"{command('time', *arguments, *where)} times a few steps of each kind of training and embedding."
    some_can_run = summary.blocked < summary.to_run
    if some_can_run and (summary.not_measured or summary.timed_on_cpu_only):
        yield f"{command('run', *arguments, '--trial', *where)} does one whole run of each kind."


def _about_edits(name: str, summary: Estimate) -> Iterator[str]:
    """What is stale and why, and what `run` would do about it."""
    stale = summary.staleness
    if summary.holds_stale:
        yield from stale_runs.held_in_words(name, stale).splitlines()
    elif summary.stale:
        yield f"{stale_runs.why_stale(stale)} Redoing them costs {stale_runs.price(stale)}, so `sentlm run` does it."
    if summary.restarted:
        yield (
            f"{counted(summary.restarted, 'unfinished run')} will start again: their checkpoints are of other "
            "code or data. "
            f"To go on from those: {command('accept', name, '--why', 'TEXT')}."
        )
    if summary.unchecked:
        yield freshness.unchecked_note(summary.unchecked)


def print_estimate(name: str, cluster: str | None, summary: Estimate, overrides: Sequence[str] = ()) -> None:
    """Print the tables and the notes. The sweep's name, profile and overrides go into the commands that it suggests."""
    arguments = [name, *overrides]
    out = console()
    out.print(_work_left(summary))
    runs, files = counted(summary.total, "run"), counted(summary.files, "result file")
    out.print(f"\n{summary.to_run:,} of {runs} to do, which will leave {files}.")
    if about_edits := list(_about_edits(name, summary)):
        out.print(Text("\n" + "\n".join(map(units.printable, about_edits))), soft_wrap=True)
    if summary.why_new:
        out.print("\nNew since the last launch")
        for new in summary.why_new:
            out.print(Text(units.printable(f"  {new}")), soft_wrap=True)
    if summary.protocols:
        tuned = some([label for row in summary.protocols for label in row.used_by])
        out.print(Text(units.printable(f"\nFrom the start, under each tuning protocol: {tuned}")))
        out.print(_protocols(summary))
    notes = [*_notes(summary), *_ways_to_measure(summary, arguments, cluster)]
    if notes:
        out.print(Text(units.printable("\n" + "\n".join(notes))))
    if summary.missing:
        out.print(Text(f"\nMissing, for {counted(summary.blocked, 'run')}", "bold yellow"))
        for reason in folded(summary.missing):
            out.print(indented(f"- {reason}"))
        out.print(units.printable(f"{command('fetch', *arguments)} downloads what is public."))
