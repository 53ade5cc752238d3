"""Follows a number of the report back to its entries, their winning settings, runs, jobs and data."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.report.analysis import marks
from sentlm.report.analysis.entries import Entry, as_text, spelt
from sentlm.report.analysis.points import METRIC, Point, matches_typed
from sentlm.report.build import Report
from sentlm.report.escape import one_line
from sentlm.report.exhibits.number_text import rounded, style_for
from sentlm.report.exhibits.tables import Cell, heading, key_of
from sentlm.report.results.stored import SweepResults
from sentlm.utils.wording import counted, some

_MOST_STEPS = 12


def _finite(value: float) -> float | None:
    return None if math.isnan(value) else value


def exact(value: float) -> str:
    """A number with all its whole digits, and at least six figures."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def _names(parts: Sequence[Point]) -> list[str]:
    """A name for each part of a number: its values on the axes in which the parts differ."""
    axes = dict.fromkeys(axis for part in parts for axis in part.axes)
    differing = [axis for axis in axes if len({part.axes.get(axis) for part in parts}) > 1]
    names = [spelt({heading(axis): part.axes[axis] for axis in differing if axis in part.axes}) for part in parts]
    return [name or str(part) or part.axes[METRIC] for name, part in zip(names, parts, strict=True)]


def _step(point: Point, names: list[str]) -> str:
    """How a point follows from its parts, if it is their mean, their difference or their correlation."""
    terms = [f"{name} ({exact(part.value)})" for name, part in zip(names, point.parts, strict=True)]
    if point.correlation:
        return f"It is a correlation over {counted(point.n, 'entry')}, between the scores below."
    if point.is_difference:
        return f"It is {' minus '.join(terms)}."
    if point.is_mean and len(terms) > 1:
        return f"It is the mean of {len(terms):,} numbers: {some(terms, _MOST_STEPS, '; ')}."
    return ""


def steps(point: Point) -> list[str]:
    """How a point was computed from the entries' scores, outermost first. A part's step starts with its name."""
    said: list[str] = []
    waiting = [("", point)]
    while waiting and len(said) < _MOST_STEPS:
        name, current = waiting.pop(0)
        names = _names(current.parts)
        said += [f"{name}: {step}" if name else step for step in (current.how, _step(current, names)) if step]
        if not current.correlation:
            inner = zip(names, current.parts, strict=True)
            waiting += [
                (f"{name} {own}".strip() if len(names) > 1 else name, part)
                for own, part in inner
                if part.parts or part.how
            ]
    return said


def _inputs(source: SweepResults, run_id: str) -> list[dict[str, str]]:
    """The data and models that a run read, itself or through the runs before it."""
    manifest = source.manifest
    by_identity: dict[str, dict[str, str]] = {}
    for reader in (run_id, *manifest.upstream(run_id)):
        block, cell = manifest.runs[reader]
        params = block.params_of(cell)
        for role, index in manifest.requirements_of(reader).inputs.items():
            name = params[role] if isinstance(params.get(role), str) else ""
            identity = as_text(manifest.inputs[index].identity)
            by_identity.setdefault(identity, {"role": role, "name": name, "identity": identity})
    return list(by_identity.values())


def of_entry(entry: Entry) -> dict[str, Any]:
    """An entry's setting, runs and inputs, as JSON has them."""
    source = entry.experiment.source
    chosen = None
    if entry.settings > 1 and entry.runs:
        direction = "lowest" if entry.experiment.minimises else "highest"
        chosen = (
            f"best of {counted(entry.contenders, 'setting')} by {entry.experiment.selects_on} "
            f"({direction}: {entry.validation:.6g}) on {entry.chosen_on}{', as recorded' if entry.recorded else ''}"
        )
    runs = []
    for run_id in entry.runs:
        result: Any = source.read(run_id) or {}
        block, cell = source.manifest.runs[run_id]
        run = {"id": run_id, "seed": block.params_of(cell).get("seed"), "metrics": source.summaries[run_id].metrics}
        run |= {key: result.get(key) for key in ("job", "host", "log", "code", "commit", "finished")}
        runs.append(run | {"precision": source.summaries[run_id].precision})
    first = entry.runs[0] if entry.runs else None
    upstream = dict.fromkeys(source.manifest.upstream(first)) if first else {}
    return {
        "experiment": entry.experiment.name,
        "axes": entry.axes,
        "setting": entry.setting,
        "chosen": chosen,
        "tried": entry.experiment.tried.get(entry.number, {}),
        "fixed": {name: value for name, value in entry.experiment.fixed.items() if name not in entry.axes},
        "runs": runs,
        "upstream": [{"id": run_id, "stage": source.manifest.runs[run_id][0].stage} for run_id in upstream],
        "inputs": _inputs(source, first) if first else [],
    }


def of_number(cell: Cell) -> dict[str, Any]:
    """What is known of a number, without its parts."""
    point = cell.point
    assert point is not None
    return {
        "key": cell.key,
        "shown": cell.text,
        "value": _finite(point.value),
        "sd": _finite(point.sd),
        "n": point.n,
        "across": point.across,
        "steps": steps(point),
        "remarks": [*(f"{mark.meaning.capitalize()}." for mark in marks.in_order(point.marks)), *point.remarks],
    }


def leaves(point: Point) -> list[Point]:
    """What a point was computed from, with each entry's score in a metric once."""
    return list({(id(leaf.entry or leaf), leaf.axes[METRIC]): leaf for leaf in point.leaves()}.values())


def whole(cell: Cell) -> dict[str, Any]:
    """A number with every entry that it rests on, as `trace --json` prints it."""
    assert cell.point is not None
    parts = []
    for leaf in leaves(cell.point):
        part: dict[str, Any] = {"metric": leaf.axes[METRIC], "value": _finite(leaf.value), "by_run": dict(leaf.by_run)}
        if leaf.entry:
            part |= of_entry(leaf.entry)
        else:
            part |= {"axes": {"of": str(leaf)}, "published": " ".join(leaf.remarks)}
        parts.append(part)
    return of_number(cell) | {"entries": parts}


def _entry_cells(report: Report, name: str) -> list[Cell]:
    for experiment in report.experiments:
        if experiment.name == name:
            points = report.scores.main(experiment)
            style = style_for(points, None)
            return [
                Cell(rounded(point.value, style), point.value, point, key=key_of(name, *point.entry.axes.values()))
                for point in points
                if point.finished and point.entry
            ]
    return []


def find(report: Report, name: str, selectors: list[str]) -> list[Cell]:
    """The numbers that a key, the start of a key, or an experiment's name means, narrowed by `axis=value`."""
    numbers = report.numbers
    if name in numbers:
        cells = [numbers[name]]
    else:
        cells = [cell for key, cell in numbers.items() if key.startswith(f"{name}/")]
    cells = cells or _entry_cells(report, name)
    if not cells:
        names = [
            *report.all_tables,
            *report.macros,
            *(experiment.name for experiment in report.experiments if experiment.done),
        ]
        within = [key for key in numbers if key.startswith(f"{name.partition('/')[0]}/")]
        raise unknown("number", name, within or dict.fromkeys(names))
    axes = report.scores.axes
    for selector in selectors:
        axis, equals, wanted = selector.partition("=")
        if not equals:
            raise InputError(f"{selector!r} is not a selector. Write axis=value, such as encoder=bert.")
        values = [(cell, axes.value(cell.point, axis)) for cell in cells if cell.point]
        axes.require([cell.point for cell in cells if cell.point], [axis])
        cells = [cell for cell, value in values if matches_typed(value, wanted)]
        if not cells:
            raise unknown(axis, wanted, dict.fromkeys(value for _, value in values if value))
    return cells


def _entry_lines(part: dict[str, Any]) -> Iterator[str]:
    if "published" in part:
        value = "is undefined" if part["value"] is None else exact(part["value"])
        yield f"{part['axes']['of']}: {part['metric']} {value}. {part['published']}"
        return
    yield f"{part['experiment']}: {spelt(part['axes'])}".rstrip(": ")
    if part["value"] is not None:
        yield f"  score     {part['metric']} {exact(part['value'])}"
    if part["setting"]:
        yield f"  setting   {spelt(part['setting'])}"
    if part["chosen"]:
        yield f"            {part['chosen']}"
    for axis, values in part["tried"].items():
        yield f"  tried     {axis}: {', '.join(values)}"
    if part["fixed"]:
        yield f"  fixed     {spelt(part['fixed'])}"
    for run in part["runs"]:
        value = part["by_run"].get(run["id"])
        seed = "" if run["seed"] is None else f"  seed {run['seed']}"
        yield f"  run       {run['id']}{seed}" + ("" if value is None else f"  {exact(value)}")
        precision = f", {run['precision']}" if run["precision"] else ""
        where = f"job {run['job']} on {run['host']}, " if run["host"] else ""
        yield f"            {where}code {str(run['code'])[:8]}{precision}"
        if run["log"]:
            yield f"            log {run['log']}"
    for upstream in part["upstream"]:
        yield f"  needs     {upstream['id']}  {upstream['stage']}"
    for read in part["inputs"]:
        yield f"  input     {' '.join(filter(None, [read['role'], read['name']]))}: {read['identity']}"


def as_lines(traced: dict[str, Any]) -> Iterator[str]:
    """The text form of what `whole` gives."""
    count = f"  (n = {counted(traced['n'], traced['across'])})" if traced["n"] else ""
    yield f"{traced['key']} = {traced['shown']}{count}"
    yield from map(one_line, [*traced["steps"], *traced["remarks"]])
    for part in traced["entries"]:
        yield ""
        yield from map(one_line, _entry_lines(part))
