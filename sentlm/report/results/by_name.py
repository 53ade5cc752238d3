"""Opens a sweep's results by the name that the user gives: a sweep in a store, or an exported archive."""

import os
import warnings
from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sentlm.report.results import archive, stored
from sentlm.report.results.stored import SweepResults
from sentlm.sweep import metrics
from sentlm.sweep.operate import freshness
from sentlm.sweep.store import results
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


def open_source(sweep: Location, store: Location | None = None, *, passing_on: bool = False) -> SweepResults:
    """The results of an archive, or of a sweep's latest launch less those that are stale."""
    path = _archive_path(sweep)
    if path:
        return archive.read(path, passing_on=passing_on)
    opened = Store(store)
    launch = freshness.checked_launch(opened, os.fspath(sweep))
    return stored.from_store(opened, launch.manifest, launch.stale, passing_on=passing_on)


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


class ResultRows:
    """What `sentlm results` prints and `load_results` returns: a sweep's finished runs, in the order of its grids.

    Each result is read as its row is asked for, and not kept.
    """

    def __init__(self, sweep: Location, store: Location | None = None) -> None:
        self._store = Store(store)
        self._finished: Container[str]
        self._read: Callable[[str], Result | None]
        self.damaged: list[str] = []
        """The result files that were left out. It is whole once the rows have been gone through."""
        self.warnings: list[str] = []
        """About stale results, which are left out too."""
        if path := _archive_path(sweep):
            source = archive.read(path, passing_on=True, with_predictions=False)
            self.manifest, self._finished, self._read = source.manifest, source.summaries, source.read
            self.damaged += source.damaged
        else:
            self.manifest, stale, self.warnings = freshness.checked_launch(self._store, os.fspath(sweep))
            finished = results.present(self._store)
            finished -= stale
            self._finished, self._read = finished, partial(results.read, self._store)

    def __iter__(self) -> Iterator[ResultRow]:
        unreadable = set()
        for block in self.manifest.blocks:
            for cell, run_id in enumerate(() if block.is_derived else block.ids):
                if run_id not in self._finished or run_id in unreadable:
                    continue
                if result := self._read(run_id):
                    facts = {key: result.get(key) for key in _FACTS}
                    yield ResultRow(run_id, block.label, block.params_of(cell), result["metrics"], facts)
                else:
                    unreadable.add(run_id)
                    self.damaged.append(self._store.result(run_id))


def load_results(sweep: Location, store: Location | None = None) -> "pd.DataFrame":
    """One row for each finished run of a sweep's experiments, with no selection and no averaging.

    `sweep` is a sweep file, a sweep's name, or an archive from `sentlm export`. `store` defaults to SENTLM_STORE, then
    ./sentlm-store. The columns are `id`, `experiment`, each parameter, each metric, `seconds`, `code`, `job` and
    `host`. A parameter or metric whose name is taken gets the prefix `param_` or `metric_`. A run that the sweep names
    twice has a row under each name, with the same `id`.
    """
    import pandas as pd

    listing = ResultRows(sweep, store)
    rows = list(listing)
    if listing.damaged:
        count = counted(len(listing.damaged), "damaged result file")
        warnings.warn(f"{count} left out: {some(listing.damaged)}", stacklevel=2)
    for warning in listing.warnings:
        warnings.warn(warning, stacklevel=2)
    names = pd.DataFrame([(row.id, row.experiment) for row in rows], columns=["id", "experiment"])
    facts = pd.DataFrame([row.facts for row in rows], columns=list(_FACTS))
    params = pd.DataFrame([row.params for row in rows])
    scores = pd.DataFrame([row.metric_columns for row in rows])
    taken = {*names.columns, *facts.columns}
    params = params.rename(columns={name: f"param_{name}" for name in taken})
    scores = scores.rename(columns={name: f"metric_{name}" for name in {*taken, *params.columns}})
    return pd.concat([names, params, scores, facts], axis=1)
