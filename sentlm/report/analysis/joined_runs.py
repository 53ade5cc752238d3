"""Joins the runs of one seed on a dataset's folds into one run, which has tested every document once.

A joined run exists only in a report. Its id is those of its parts with `+` between them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from sentlm.predictions import Predictions
from sentlm.report.results.stored import SweepResults, total
from sentlm.sweep.metrics import is_test
from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.result_index import Summary
from sentlm.sweep.store.results import Result, details_of


def id_of(parts: Sequence[str]) -> str:
    """The id of the run that these runs join into, in the order of their folds."""
    return "+".join(parts)


def parts_of(run_id: str) -> list[str]:
    """The stored runs behind a run of a report: those that were joined, or itself."""
    return run_id.split("+")


def _predictions(source: SweepResults, run_id: str) -> list[Predictions]:
    """Those of each part, or none at all unless every part has some."""
    kept = [predictions for part in parts_of(run_id) if (predictions := source.predictions(part)) is not None]
    return kept if len(kept) == len(parts_of(run_id)) else []


def _joined(parts: Sequence[Predictions]) -> Predictions | None:
    try:
        return Predictions.joined(parts) if parts else None
    except ValueError:  # a stage of the user's own wrote another kind for some fold
        return None


def _metrics(of_parts: Sequence[Mapping[str, float | None]], parts: Sequence[Predictions]) -> dict[str, float | None]:
    """Each metric on all the documents, where the predictions give it. Any other is the mean over the folds.

    In that mean, a test score weighs as much as its fold has test items, if that is known.
    """
    joined, sizes = _joined(parts), [int(part.lengths.sum()) for part in parts] or None
    metrics: dict[str, float | None] = {}
    for name in dict.fromkeys(name for of_part in of_parts for name in of_part):
        values = [value for of_part in of_parts if (value := of_part.get(name)) is not None]
        if len(values) < len(of_parts):
            metrics[name] = None
        elif joined and name in joined.metrics:
            metrics[name] = joined.score(name)
        else:
            metrics[name] = fmean(values, sizes if is_test(name) else None)
    return metrics


def _summary(source: SweepResults, run_id: str) -> Summary:
    parts = [source.summaries[part] for part in parts_of(run_id)]
    earlier = [part.earlier for part in parts if part.earlier]
    return parts[0]._replace(
        metrics=_metrics([part.metrics for part in parts], _predictions(source, run_id)),
        seconds=sum(part.seconds for part in parts),
        earlier=total(earlier) if earlier else None,
    )


def _mean_detail(details: Sequence[Any]) -> Any:
    """The mean over the folds of a detail's numbers, however they are nested. Of anything else, the first fold's."""
    first = details[0]
    if all(detail == first for detail in details):
        return first
    if all(type(detail) in (int, float) for detail in details):
        return fmean(details)
    if all(isinstance(detail, dict) for detail in details):
        return {key: _mean_detail([detail[key] for detail in details if key in detail]) for key in first}
    if all(isinstance(detail, list) and len(detail) == len(first) for detail in details):
        return [_mean_detail(items) for items in zip(*details, strict=True)]
    return first


def _details(of_parts: Sequence[Mapping[str, Any]]) -> Any:
    """The folds' mean details. The counts under `data`, such as a split's size, stay whole numbers."""
    details, sizes = _mean_detail(of_parts), of_parts[0].get("data")
    if isinstance(sizes, dict):
        means = details["data"]
        whole = {name: round(means[name]) for name, size in sizes.items() if type(size) is int}
        return details | {"data": means | whole}
    return details


def _first_folds(block: Block, run_ids: Sequence[str]) -> Block:
    """A block that lists joined runs, each with the parameters and the requirements of its first fold."""
    cell_of = {run_id: cell for cell, run_id in enumerate(block.ids)}
    cells = [cell_of[parts_of(run_id)[0]] for run_id in run_ids]
    return replace(block.of_cells(cells), experiment=None, ids=list(run_ids))


def with_joined_runs(source: SweepResults, block: Block, run_ids: Sequence[str]) -> SweepResults:
    """A sweep's results, which also answer for these joined runs of one block. All their parts must be finished."""
    summaries = {run_id: _summary(source, run_id) for run_id in run_ids}

    def read(run_id: str) -> Result | None:
        parts = [source.read(part) for part in parts_of(run_id)]
        if run_id not in summaries or not parts[0]:
            return parts[0]
        joined: Any = {"id": run_id, "metrics": summaries[run_id].metrics, "seconds": summaries[run_id].seconds}
        joined["details"] = _details([details_of(part) for part in parts])
        return parts[0] | joined

    def read_predictions(run_id: str) -> bytes | None:
        if run_id not in summaries:
            return source.read_predictions(run_id)
        joined = _joined(_predictions(source, run_id))
        return joined.encode() if joined else None

    return replace(
        source,
        manifest=replace(source.manifest, blocks=[*source.manifest.blocks, _first_folds(block, run_ids)]),
        summaries={**source.summaries, **summaries},
        read=read,
        read_predictions=read_predictions,
    )
