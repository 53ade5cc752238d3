"""What `recheck` decides on: which runs to do again, and whether two results of a run are the same."""

import filecmp
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import Any

from sentlm.sweep import metrics
from sentlm.sweep.store import artifacts
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result, details_of

SHARE_OF_A_REDO = 0.02
LEAST_SECONDS = 600
"""A sample may take that share of all the runs' time, or this long if that is more."""
_TIMING = re.compile(r"seconds?|runtime|(^|[._])(time|timestamp|elapsed|duration|speed|throughput|memory|pid)($|[._])")
_COUNTED = re.compile(r"acc|f1|precision|recall|exact|match|auc|bleu|rouge|error|rank|ndcg|mrr|spearman|tau|mcc")
"""Such a score follows from decisions, so a small change to a model often leaves it as it was."""
_MOST_ITEMS = 100_000


def _features(manifest: Manifest, run_id: str, group: Hashable, size: int) -> set[Hashable]:
    """The combinations of so many of a run's axis values, seeds aside, within its block and its group."""
    block, cell = manifest.runs[run_id]
    values = [(axis.name, axis.index[cell]) for axis in block.axes if axis.role != "replicated"]
    return {(block, group, some) for some in combinations(values, min(size, len(values)))}


def _covering(manifest: Manifest, seconds: Mapping[str, float], groups: Mapping[str, Hashable], size: int) -> list[str]:
    """Few and cheap runs that have every such combination between them. Those that add most come first."""
    features = {
        run_id: _features(manifest, run_id, groups.get(run_id), size)
        for run_id in sorted(seconds, key=seconds.__getitem__)
    }
    uncovered = set().union(*features.values())
    chosen = []
    for least_gain in range(max(map(len, features.values())), 0, -1):
        for run_id, its in features.items():
            if len(its & uncovered) >= least_gain:
                chosen.append(run_id)
                uncovered -= its
    return chosen


def sample(manifest: Manifest, seconds: Mapping[str, float], changes: Mapping[str, Hashable]) -> list[str]:
    """The runs to do again, of those that took these times. `changes` has what has changed for each that is stale.

    After an edit they cover each pair of axis values or, if that is too dear, each value. Without one, they cover as
    many values as is cheap.
    """
    allowed = max(LEAST_SECONDS, SHARE_OF_A_REDO * sum(seconds.values()))
    if changes:
        of_pairs = _covering(manifest, seconds, changes, 2)
        return (
            of_pairs if sum(map(seconds.__getitem__, of_pairs)) <= allowed else _covering(manifest, seconds, changes, 1)
        )
    chosen: list[str] = []
    for run_id in _covering(manifest, seconds, changes, 1):
        if seconds[run_id] <= allowed or not chosen:
            chosen.append(run_id)
            allowed -= seconds[run_id]
    return chosen


@dataclass
class Comparison:
    """How a run's new result stands to its old one."""

    differences: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The old and the new value of each metric that differs. A curve, the predictions or a file has None for both."""
    is_sensitive: bool = False
    """Whether something was compared that almost any change to the computation would move."""


def _is_continuous(name: str, value: Any) -> bool:
    if not isinstance(value, float) or value.is_integer() or _COUNTED.search(name.lower()):
        return False
    is_a_share = float(Fraction(value).limit_denominator(_MOST_ITEMS)) == value
    return "loss" in name.lower() or not is_a_share


def _numbers(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        for inner in value:
            yield from _numbers(name, inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if not _TIMING.search(key.lower()):
                yield from _numbers(f"{name}.{key}", inner)
    else:
        yield name, value


def _files_of(folder: os.PathLike[str]) -> set[str]:
    return {os.path.relpath(f"{below}/{name}", folder) for below, _, names in os.walk(folder) for name in names}


def compare(store: Store, old: Result, new: Result) -> Comparison:
    """Compare metrics, curves, predictions and artifacts exactly. Timings, and metrics that are new, are left out."""
    comparison = Comparison()
    now = metrics.flat(new["metrics"])
    for name, value in metrics.flat(old["metrics"]).items():
        is_the_runs_own = isinstance(value, str) and old["id"] in value
        if not _TIMING.search(name.lower()) and not is_the_runs_own:
            if now.get(name) != value:
                comparison.differences[name] = (value, now.get(name))
            comparison.is_sensitive |= any(_is_continuous(*number) for number in _numbers(name, value))
    for name, curve in details_of(old).items():
        if "curve" in name or "loss" in name:
            points = list(_numbers(name, curve))
            if points != list(_numbers(name, details_of(new).get(name))):
                comparison.differences[name] = (None, None)
            comparison.is_sensitive |= any("loss" in key and _is_continuous(key, value) for key, value in points)
    if "predictions" in old and old.get("versions") == new["versions"] and old["predictions"] != new.get("predictions"):
        comparison.differences["the predictions"] = (None, None)
    if old["artifact_bytes"] and artifacts.is_whole(store, old):
        before, after = store.artifact(old["id"]), store.artifact(new["id"])
        _, changed, absent = filecmp.cmpfiles(before, after, sorted(_files_of(before)), shallow=False)
        comparison.differences |= {f"the file {name}": (None, None) for name in [*changed, *absent]}
        comparison.is_sensitive = True
    return comparison
