"""The report of a sweep that names no report file, written from the roles of its axes."""

import itertools
from pathlib import Path
from typing import Any

from sentlm.report.entries import Experiment
from sentlm.report.escape import slug
from sentlm.report.points import METRIC
from sentlm.report.spec import SCORECARD, Spec
from sentlm.sweep.document import Places

_ALONG = ("dataset", "task")
"""Axes that say what was measured. The other compared axes say of what."""
_REPRESENTATION = ("encoder", "layer", "pooling")
_DOWNSTREAM = ("sentence_model", "token_model")
_MEASURES = ("probe", "mteb", "decoder")
_LONG_UP_TO = 30
"""A tuned experiment with no more entries than this gets a row for each, with its setting."""
_DRAWN_UP_TO = (40, 12)
"""Rows and panels of a figure."""
_MOST_METRICS = 6


def _values(experiment: Experiment, axis: str) -> list[str]:
    fixed = experiment.fixed.get(axis)
    values = dict.fromkeys(entry.axes.get(axis, fixed) for entry in experiment.entries)
    return [value for value in values if value is not None]


def _varying(experiment: Experiment) -> list[str]:
    return [axis for axis in experiment.compared if len({entry.axes.get(axis) for entry in experiment.entries}) > 1]


def _short(names: list[str]) -> dict[str, str]:
    """Task names without the parts between slashes that all of them share."""
    parts = [name.split("/") for name in names]
    shared = set.intersection(*map(set, parts)) if len(names) > 1 else set()
    short = ["/".join(part for part in each if part not in shared) for each in parts]
    return dict(zip(names, short, strict=True)) if all(short) and len(set(short)) == len(short) else {}


def _suites(experiment: Experiment) -> list[str]:
    tasks = _values(experiment, "task") if "task" in experiment.compared else []
    if experiment.block.stage == "mteb":
        return ["mteb"] if len(tasks) > 1 else []
    suites = ("senteval", "discoeval") if experiment.block.stage == "probe" else ()
    return [suite for suite in suites if sum(task.startswith(f"{suite}/") for task in tasks) > 1]


class _Writer:
    def __init__(self, experiments: list[Experiment]) -> None:
        self.file: dict[str, Any] = {"optional": True, "labels": {}, "tables": {}, "correlations": {}}
        self._names = {SCORECARD}
        tasks = list(dict.fromkeys(task for experiment in experiments for task in _values(experiment, "task")))
        self.file["labels"]["task"] = _short(tasks)

    def _add(self, section: str, wanted: str, **exhibit: Any) -> None:
        numbered = (slug(wanted).lstrip("+") or "x" if n == 1 else f"x{n}-{slug(wanted)}" for n in itertools.count(1))
        name = next(name for name in numbered if name.lower() not in self._names)
        self._names.add(name.lower())
        self.file[section][name] = exhibit

    def describe(self, experiment: Experiment) -> None:
        name, varying, headline = experiment.name, _varying(experiment), experiment.headline
        along = [axis for axis in varying if axis in _ALONG][:1]
        down = [axis for axis in varying if axis not in along]
        constant = [f"{axis} {_values(experiment, axis)[0]}" for axis in experiment.compared if axis not in varying]
        about = f" ({', '.join(constant)})" if constant else ""
        validation = [metric for metric in [experiment.selects_on] if metric in experiment.metrics]
        chance = [metric for metric in experiment.metrics if metric == "random_accuracy"]
        shown = list(dict.fromkeys([*headline[:1], *validation] if experiment.tuned else [*headline, *validation]))
        if ":" in experiment.block.stage:
            shown = list(dict.fromkeys([*headline, *validation, *experiment.metrics]))
        long = {"from": name, "metric": shown, "rows": [*along, *down], "columns": [METRIC], "settings": True}
        rows = len({tuple(entry.axes.get(axis) for axis in down) for entry in experiment.entries})
        panels = len(_values(experiment, along[0])) if along else 1
        drawn = 1 < rows <= _DRAWN_UP_TO[0] and panels <= _DRAWN_UP_TO[1] and rows * panels <= 160
        wide = bool(along and down) and (len(experiment.entries) > _LONG_UP_TO or not experiment.tuned)
        wide = wide and (len(headline) == 1 or ":" not in experiment.block.stage)
        main = {
            "from": name,
            "metric": headline[:1],
            "rows": down,
            "panels": along,
            "draw": "points" if drawn else None,
        }
        if wide:
            self._add("tables", name, **main, title=f"{name}: {headline[0]}{about}", note=_chance(experiment, chance))
            everything = list(dict.fromkeys([*shown, *headline]))
            self._add("tables", f"{name}_entries", **long | {"metric": everything}, title=name + about, terminal=False)
        else:
            self._add("tables", name, **long, title=name + about, note=_chance(experiment, chance))
            if drawn:
                self._add("tables", f"{name}_{headline[0]}", **main, title=f"{name}: {headline[0]}", terminal=False)
        for suite in _suites(experiment):
            averages = {"from": name, "average": suite, "rows": down, "columns": ["probe"]}
            self._add("tables", f"{name}_{suite}", **averages, title=f"{name}: averages of {suite}")

    def relate(self, x: Experiment, y: Experiment) -> None:
        """Correlate two experiments over the compared axes that they share."""
        candidates = dict.fromkeys(axis for axis in (*x.compared, *y.compared) if axis not in (*_ALONG, "seed"))
        built_in = ":" not in x.block.stage and ":" not in y.block.stage
        over = [
            axis
            for axis in ({*candidates, *_REPRESENTATION} if built_in else candidates)
            if _values(x, axis) and _values(y, axis) and (not built_in or axis in _REPRESENTATION)
        ]
        over = [axis for axis in dict.fromkeys([*candidates, *_REPRESENTATION]) if axis in over]
        over = [axis for axis in over if len({*_values(x, axis), *_values(y, axis)}) > 1]
        places = [
            {tuple(e.axes.get(axis, each.fixed.get(axis)) for axis in over) for e in each.entries} for each in (x, y)
        ]
        if not over or len(shared := places[0] & places[1]) < 2:
            return
        encoders = {place[over.index("encoder")] for place in shared} if "encoder" in over else set()
        common = {"over": over, "within": "encoder" if 1 < len(encoders) < len(shared) else None}
        common["family"] = f"{x.name} {y.name}"
        (x_query, rows), (y_query, columns) = _side(x, over), _side(y, over)
        title = f"{x.name} against {y.name}"
        if suites := _suites(x):
            rest = ["probe", *(axis for axis in rows if axis != "task")]
            for suite in suites if "average" not in x_query else ():
                averages = {"x": x_query | {"average": suite}, "y": y_query, "rows": rest, "columns": columns}
                self._add(
                    "correlations", f"{x.name}_{suite}_vs_{y.name}", **common, **averages, title=f"{title}: {suite}"
                )
        tasks = {"x": x_query, "y": y_query, "rows": rows, "columns": columns}
        self._add("correlations", f"{x.name}_vs_{y.name}", **common, **tasks, title=title)


def _chance(experiment: Experiment, metrics: list[str]) -> str:
    """The random baseline, as a note."""
    axis = next((axis for axis in _ALONG if len(_values(experiment, axis)) > 1), None)
    levels = {
        entry.axes.get(axis or "", ""): values[0]
        for metric in metrics
        for entry in experiment.entries
        if (values := entry.values(metric))
    }
    short = _short(list(levels))
    listed = ", ".join(f"{short.get(name, name)} {value:.2f}".strip() for name, value in levels.items())
    return f"Chance: {listed}." if listed else ""


def _side(experiment: Experiment, over: list[str]) -> tuple[dict[str, Any], list[str]]:
    """One side of a correlation: its query, and the axes along which there is a correlation for each value."""
    several = experiment.block.stage == "decoder" or ":" in experiment.block.stage
    metrics = experiment.headline[: _MOST_METRICS if several else 1]
    query: dict[str, Any] = {"from": experiment.name, "metric": metrics}
    if "seed" in _varying(experiment):
        query["average"] = {"over": "seed"}
    by = [axis for axis in _varying(experiment) if axis not in (*over, "seed")]
    named = [axis for axis in _ALONG if _values(experiment, axis)][:1]
    return query, [*by, METRIC] if len(metrics) > 1 else by or named


def _related(experiments: list[Experiment]) -> list[tuple[Experiment, Experiment]]:
    """Measures of a representation against downstream tasks. Between a user's stages, the tuned one is downstream."""

    def rank(experiment: Experiment) -> float:
        stage = experiment.block.stage
        return 2 if stage in _DOWNSTREAM else 0 if stage in _MEASURES else 1 + bool(experiment.tuned) / 2

    pairs = [sorted(pair, key=rank) for pair in itertools.combinations(experiments, 2)]
    known = [
        each for each in experiments if ":" in each.block.stage or each.block.stage in (*_MEASURES, _DOWNSTREAM[0])
    ]
    return [(x, y) for x, y in pairs if x in known and y in known and (rank(x) != rank(y) or 0 < rank(x) < 2)]


def spec_for(experiments: list[Experiment]) -> Spec:
    scored = [experiment for experiment in experiments if experiment.metrics]
    writer = _Writer(scored)
    for experiment in scored:
        writer.describe(experiment)
    for x, y in _related(scored):
        writer.relate(x, y)
    return Spec(writer.file, Places(Path("the default report")))
