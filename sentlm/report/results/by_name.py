"""Opens a sweep's results by the name that the user gives: a sweep in a store, or an exported archive."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sentlm.report.results import archive, stored
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import metrics
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.utils.wording import counted, some

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]
_FACTS = ("seconds", "code", "job", "host")


def _archive_path(sweep: Location) -> Path | None:
    path = Path(os.path.expanduser(sweep))
    return path if path.suffix.lower() == ".zip" else None


def open_source(sweep: Location, store: Location | None = None) -> SweepResults:
    """The results of an archive, or of a sweep's latest launch, as they are stored."""
    path = _archive_path(sweep)
    if path:
        return archive.read(path)
    opened = Store(store)
    return stored.from_store(opened, launches.latest(opened, os.fspath(sweep)))


class ResultRow(NamedTuple):
    """A finished cell of an experiment or a pilot. Two names for one run, such as `last` and `12`, are two rows."""

    id: str
    experiment: str
    params: dict[str, Any]
    metrics: dict[str, Any]
    """As the stage returned them."""
    facts: dict[str, Any]

    @property
    def metric_columns(self) -> Mapping[str, Any]:
        """The metrics, with each nested one under its dotted name."""
        return metrics.flat(self.metrics)


@dataclass
class ResultRows:
    """A sweep's finished runs, in the order of its grids."""

    rows: list[ResultRow] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """The result files that were left out."""


def result_rows(sweep: Location, store: Location | None = None) -> ResultRows:
    """What `sentlm results` prints and `load_results` returns."""
    listing = ResultRows()
    path, opened = _archive_path(sweep), Store(store)
    source = archive.read(path) if path else None
    manifest = source.manifest if source else launches.latest(opened, os.fspath(sweep))
    blocks = [block for block in manifest.blocks if not block.is_derived]
    wanted = dict.fromkeys(run_id for block in blocks for run_id in block.ids)
    read: Iterable[tuple[str, Result | None]]
    if source:
        read = ((run_id, source.read(run_id)) for run_id in wanted if run_id in source.summaries)
        listing.damaged += source.damaged
    else:
        read = results.scan(opened, wanted)
    finished = {}
    for run_id, result in read:
        if result:
            finished[run_id] = (result["metrics"], {key: result.get(key) for key in _FACTS})
        else:
            listing.damaged.append(opened.result(run_id))
    for block in blocks:
        for cell, run_id in enumerate(block.ids):
            if run_id in finished:
                listing.rows.append(ResultRow(run_id, block.label, block.params_of(cell), *finished[run_id]))
    return listing


def load_results(sweep: Location, store: Location | None = None) -> "pd.DataFrame":
    """One row for each finished run of a sweep's experiments, with no selection and no averaging.

    `sweep` is a sweep file, a sweep's name, or an archive from `sentlm export`. `store` defaults to SENTLM_STORE, then
    ./sentlm-store. The columns are `id`, `experiment`, each parameter, each metric, `seconds`, `code`, `job` and
    `host`. A parameter or metric whose name is taken gets the prefix `param_` or `metric_`. A run that the sweep names
    twice has a row under each name, with the same `id`.
    """
    import pandas as pd

    listing = result_rows(sweep, store)
    if listing.damaged:
        count = counted(len(listing.damaged), "damaged result file")
        warnings.warn(f"{count} left out: {some(listing.damaged)}", stacklevel=2)
    names = pd.DataFrame([(row.id, row.experiment) for row in listing.rows], columns=["id", "experiment"])
    facts = pd.DataFrame([row.facts for row in listing.rows], columns=list(_FACTS))
    params = pd.DataFrame([row.params for row in listing.rows])
    scores = pd.DataFrame([row.metric_columns for row in listing.rows])
    taken = {*names.columns, *facts.columns}
    params = params.rename(columns={name: f"param_{name}" for name in taken})
    scores = scores.rename(columns={name: f"metric_{name}" for name in {*taken, *params.columns}})
    return pd.concat([names, params, scores, facts], axis=1)
